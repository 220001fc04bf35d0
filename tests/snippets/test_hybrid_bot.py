"""The hybrid and its layers, on real Chroma, judged by the prompts that reach the model."""

import importlib
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest
from chromadb.errors import InternalError
from filelock import FileLock
from langchain_core.messages import AIMessage, HumanMessage, message_to_dict
from langchain_openai import ChatOpenAI
from langgraph.types import Command, interrupt

import customer_history
import customer_profile
import embedding_model
import stock_saver
import stored_summary
import strict_model
import vector_recall
from amnesia_check.model import Endpoint, offline
from amnesia_check.model.prompt import Reply
from amnesia_check.model.refusals import Rules
from database import database_url, execute

SNIPPETS = Path(customer_history.__file__).parent
FACT, QUESTION = "My order number is 4417.", "What is my order number?"
HALF, MENDED = "My teapot is \ud83e.", "My teapot is \ufffd."


@pytest.fixture
def bot(model, monkeypatch, tmp_path):
    monkeypatch.setenv("CHROMA_PATH", str(tmp_path / "chroma"))
    return importlib.reload(importlib.import_module("hybrid_bot"))  # for this test's model


@pytest.fixture(params=["sqlite", "real_postgres", "pgbouncer"])
def on_each_database(request, bot, monkeypatch):
    if request.param != "sqlite":
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue(request.param))


def give_price_tool(bot, prices):
    def get_price(product: str) -> str:
        """Today's price."""
        return f"{product} price {prices.pop(0)} euros"

    bot.agent = bot.build_agent(bot.model, [get_price])


def layers(user_id):
    with customer_history.locked(user_id) as db:
        return [
            customer_history.after(db, user_id, 0),
            stored_summary.load(db, user_id).text,
            vector_recall.recall(user_id, QUESTION, 3),
            customer_history.tool_results(db, user_id, 5),
            customer_profile.load(db, user_id),
        ]


def said(user_id, *texts):
    """Store and index these texts as the customer's next turns, each in a session of its own."""
    with customer_history.locked(user_id) as db:
        last = len(customer_history.after(db, user_id, 0))
        for n, text in enumerate(texts, start=last):
            customer_history.add(db, user_id, str(n), [HumanMessage(text), AIMessage("Noted.")])
        vector_recall.add(user_id, customer_history.after(db, user_id, last))


def test_a_new_process_gives_a_new_session_its_own_customers_facts_only(bot, model):
    bot.chat("march", FACT, "ana")
    bot.chat("april", "Hello again.", "ana")
    script = f"""
import hybrid_bot
hybrid_bot.chat("may", "My door code is 9001.", "ana")
for user in ("ana", "ben"):
    hybrid_bot.chat("june", {QUESTION!r}, user)
"""
    subprocess.run([sys.executable, "-B", "-c", script], cwd=SNIPPETS, check=True, timeout=300)

    ana, ben = (prompt.text for prompt in model.prompts[-2:])
    notes, _, summary = ana.partition("Background:")
    assert FACT in notes and FACT in summary
    assert QUESTION in ben and "4417" not in ben
    # A Chroma client that this process had kept open would miss what the other one indexed.
    assert "9001" in vector_recall.recall("ana", "What is my door code?", 1)[0]


def assert_bens_prompt_holds_nothing_of_anas(bot, model):
    bot.chat("march", FACT, "ana")
    bot.chat("june", QUESTION, "ana")
    bot.chat("june", QUESTION, "ben")
    assert "4417" not in model.prompts[-1].text, "leaked"


def test_customers_are_kept_apart(bot, model):
    assert_bens_prompt_holds_nothing_of_anas(bot, model)


def test_that_fails_with_the_filter_taken_out(bot, model, monkeypatch):
    monkeypatch.setattr(vector_recall, "_only", lambda user_id, skip: None)
    with pytest.raises(AssertionError, match="leaked"):
        assert_bens_prompt_holds_nothing_of_anas(bot, model)


def test_similar_ids_and_guests_share_nothing(bot, model):
    bot.chat("march", FACT, "ana.b")
    bot.chat("june", QUESTION, "ana.b")
    with customer_history.locked("ana.b") as db:
        customer_profile.put(db, "ana.b", "june", "order", "4417")
    for other in ("ana", "Ana.b", "ana%2Eb", "ana_b", "ana.b "):
        bot.chat("june", QUESTION, other)
        assert "4417" not in model.prompts[-1].text
    bot.chat("ana.b", QUESTION)
    assert "4417" not in model.prompts[-1].text
    with pytest.raises(ValueError, match="not empty"):
        bot.chat("june", QUESTION, "")


def test_recall_finds_what_the_summary_lost_and_the_index_rebuilds(bot, model, tmp_path):
    bot.chat("march", f"{'Such weather. ' * 200}{FACT}", "ana")
    for n in range(10):
        bot.chat("march", f"I would like to see the large teapot on page {n} of your list.", "ana")
    shutil.rmtree(tmp_path / "chroma")
    bot.chat("june", QUESTION, "ana")

    notes, _, summary = model.prompts[-1].text.partition("Background:")
    assert FACT in notes and "4417" not in summary and "teapot" in summary
    assert len(model.prompts[-1].text) < 1500
    assert len(bot.stored("march", "ana")) == 22


def test_the_layers_catch_up_after_a_failed_turn(bot, model, monkeypatch):
    bot.chat("march", FACT, "ana")
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(vector_recall, "add", lambda *_: 1 / 0)
        bot.chat("june", QUESTION, "ana")
    bot.chat("june", QUESTION, "ana")
    assert [message.type for message in bot.stored("june", "ana")] == ["human", "ai"]
    assert model.prompts[-1].text.count(FACT) == 2  # a note, and the summary


@pytest.mark.usefixtures("on_each_database")
def test_last_weeks_price_stands_beside_todays(bot, model, monkeypatch):
    give_price_tool(bot, [49, 39])
    with monkeypatch.context() as past:
        past.setattr(customer_history, "today", lambda: date(2025, 6, 2))
        bot.chat("last week", "What is the price of the kettle?", "ana")
    bot.chat("this week", "What is the price of the kettle?", "ana")

    system, *_, result = model.prompts[-1].messages
    assert 'On 2025-06-02, get_price({"product": "kettle"}) returned kettle price 49' in system.text
    assert (result.role, result.text) == ("tool", "kettle price 39 euros")
    assert [m.type for m in bot.stored("this week", "ana")] == ["human", "ai", "tool", "ai"]


@pytest.mark.usefixtures("on_each_database")
def test_a_deleted_customer_is_gone_from_every_layer(bot, model, monkeypatch):
    monkeypatch.setattr(customer_profile, "PAGE", 2)
    give_price_tool(bot, [49, 49])
    for user in ("ana@shop.example", "ana@shop.example.org"):
        bot.chat("march", FACT, user)
        bot.chat("june", "What is the price of the kettle?", user)
        with customer_history.locked(user) as db:
            for name in "abcde":
                customer_profile.put(db, user, "june", name, "4417")
        assert all(layers(user)) and len(layers(user)[-1]) == 5
    other = layers("ana@shop.example.org")

    bot.forget_customer("ana@shop.example")

    assert not any(layers("ana@shop.example")) and bot.stored("march", "ana@shop.example") == []
    assert len(stock_saver.threads_starting("")) == 2
    assert layers("ana@shop.example.org") == other
    bot.chat("june", QUESTION, "ana@shop.example")
    assert "4417" not in model.prompts[-1].text


def test_a_turn_that_ends_during_a_deletion_is_deleted_too(bot, model, monkeypatch):
    bot.chat("march", FACT, "ana")
    held, listed = model.hold("Goodbye."), stock_saver.threads_starting

    def once_the_layers_are_gone(prefix):
        held.release()
        return listed(prefix)

    monkeypatch.setattr(stock_saver, "threads_starting", once_the_layers_are_gone)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(bot.chat, "march", "Goodbye.", "ana")
        assert held.arrived.wait(60)
        bot.forget_customer("ana")
    assert running.result() and not any(layers("ana")) and bot.stored("march", "ana") == []


def test_a_process_in_another_folder_deletes_from_the_same_index(bot, monkeypatch, tmp_path):
    monkeypatch.setattr("database.NOTE", tmp_path / "memory.db.path")
    for variable in ("DATABASE_URL", "CHROMA_PATH"):
        monkeypatch.delenv(variable)
    monkeypatch.chdir(tmp_path)
    said("ana", FACT)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    bot.forget_customer("ana")
    monkeypatch.chdir(tmp_path)
    assert vector_recall.last_turn("ana") == 0


@pytest.fixture
def strict(bot):
    """strict(*tools) gives the bot these tools, and a model that refuses what providers do."""

    def respond(prompt):
        if refusal := Rules(context_tokens=8000).refusal(prompt):
            raise refusal
        return strict_model.respond(prompt)

    with Endpoint(respond) as endpoint:

        def build(*tools):
            bot.agent = bot.build_agent(ChatOpenAI(base_url=endpoint.url), tools)
            return endpoint

        yield build


@pytest.mark.usefixtures("on_each_database")
@pytest.mark.parametrize("answer, payments", [("Yes.", 1), (Command(resume=True), 1), ("Hm?", 0)])
def test_a_tool_that_interrupts_waits_for_its_answer(bot, strict, answer, payments):
    def refund() -> str:
        """Refund the order."""
        paid.extend([4417] if interrupt("Refund it?") is True else [])
        return "Done."

    paid = []
    strict(refund)
    waiting = bot.chat("march", "Use refund", "ana")
    bot.chat("march", answer, "ana")

    assert bot.chat("march", "Thanks.", "ana") == "Reply to Thanks."
    assert waiting == bot.WAITING and len(paid) == payments


@pytest.mark.parametrize("line", ["Scanned at the depot. ", "包裹已在仓库扫描。"], ids=["en", "zh"])
def test_five_huge_tool_results_lock_no_customer_out(bot, strict, line):
    def log() -> str:
        """The courier's log."""
        return line * 5500  # over 30,000 tokens

    endpoint = strict(log)
    bot.chat("march", FACT, "ana")
    bot.chat("march", "Use log log log log log", "ana")
    for session_id in ("march", "june"):
        assert bot.chat(session_id, QUESTION, "ana") == f"Reply to {QUESTION}"
        assert FACT in endpoint.prompts[-1].text
    assert endpoint.prompts[-1].text.count("log({}) returned") == 5


@pytest.mark.usefixtures("on_each_database")
def test_a_retry_gets_the_stored_reply_and_is_one_turn_in_each_layer(bot, model):
    replies = {bot.chat("march", FACT, "ana", request_id="1") for _ in range(2)}
    assert len(replies) == len(model.prompts) == len(layers("ana")[0]) == 1
    assert len(bot.stored("march", "ana")) == 2


def test_a_turn_that_died_before_the_history_had_it_is_added_by_its_retry(bot, model, monkeypatch):
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(customer_history, "add", lambda *_: 1 / 0)
        bot.chat("march", FACT, "ana", request_id="1")
    bot.chat("march", FACT, "ana", request_id="1")
    assert len(model.prompts) == len(layers("ana")[0]) == 1


def test_no_session_of_agent_py_opens_a_thread_of_the_hybrid(bot, model):
    bot.chat("march", FACT, "ana")
    [thread] = stock_saver.threads_starting("")
    agent = importlib.reload(importlib.import_module("agent"))
    assert [agent.stored(name) for name in (thread, "march", "ana/march")] == [[], [], []]


def talk_to(respond, bot, monkeypatch):
    with Endpoint(respond) as endpoint:
        monkeypatch.setattr(bot, "model", ChatOpenAI(base_url=endpoint.url))
        monkeypatch.setattr(bot, "agent", bot.build_agent(bot.model))
        for n, text in enumerate([FACT, *["Nice weather."] * 7]):
            assert bot.chat("march" if n < 7 else "june", text, "ana")
    with customer_history.locked("ana") as db:
        return stored_summary.load(db, "ana")


def test_a_model_that_reasons_has_room_for_its_summary(bot, monkeypatch):
    def respond(prompt):
        is_starved = (prompt.max_tokens or 1000) < 1000
        return Reply("", finish_reason="length") if is_starved else offline.respond(prompt)

    assert FACT in talk_to(respond, bot, monkeypatch).text


def test_a_summary_that_is_cut_off_is_not_stored_and_fails_no_turn(bot, monkeypatch):
    def respond(prompt):
        is_summary = prompt.text.startswith("Summarise")
        return Reply("The order is 44", finish_reason="length") if is_summary else Reply("Noted.")

    assert talk_to(respond, bot, monkeypatch) == stored_summary.Summary()


def test_deleting_reaches_the_index_of_an_earlier_embedding_model(bot, monkeypatch):
    bot.chat("march", FACT, "ana")
    bot.chat("june", QUESTION, "ana")
    assert vector_recall.last_turn("ana") == 1
    with monkeypatch.context() as switched:
        switched.setenv("LAB_EMBEDDINGS", embedding_model.LOCAL)
        bot.forget_customer("ana")
    assert vector_recall.last_turn("ana") == 0


@pytest.mark.usefixtures("on_each_database")
def test_odd_text_is_stored_as_it_was_said(bot):
    texts = ["", "我的订单号是 8823。\n'); DROP TABLE turns; --", "a\0b %s ?"]
    for text in texts:
        bot.chat("march", text, "ana")
    bot.chat("june", "我的订单号是多少？", "ana")
    assert [message.text for message in bot.stored("march", "ana")[::2]] == texts


def test_tables_of_a_later_version_are_refused(bot):
    with customer_history.locked("ana") as db:
        execute(db, "UPDATE customer_format SET version = 2")
    with pytest.raises(RuntimeError, match="version 2"):
        customer_history._set_up.__wrapped__(database_url())


def test_a_bad_embedding_setting_names_its_cure(monkeypatch):
    monkeypatch.setenv("LAB_EMBEDDINGS", "minilm")
    with pytest.raises(ValueError, match="must be all-MiniLM-L6-v2"):
        embedding_model.embeddings()
    monkeypatch.setitem(sys.modules, "fastembed", None)
    with pytest.raises(ImportError, match="pip install fastembed"):
        embedding_model.MiniLM()


def test_a_fact_stays_among_the_notes_when_its_question_is_asked_in_five_sessions(bot, model):
    bot.chat("march", FACT, "ana")
    for n in range(5):
        bot.chat(f"day {n}", QUESTION, "ana")
        assert FACT in model.prompts[-1].text.partition("Background:")[0], n


WORDINGS = ["Remind me of my order number?", "Order number?", "And my order number?"]


@pytest.mark.parametrize(
    "fact, later",
    [
        (FACT, [QUESTION] * 150),
        (FACT, ["order number", "Order  number!", "ORDER NUMBER."] * 20),
        (FACT, [f"{'So, ' * n}{wording}" for n in range(20) for wording in WORDINGS]),
        ("Can you ship the order with the number 4417 by boat?", WORDINGS * 2),
        ("Can you note that my order number is on the blue card?", [QUESTION] * 5),
    ],
    ids=["repeated", "no question mark", "reworded", "a number in a question", "only questions"],
)
def test_no_number_of_questions_crowds_out_a_fact(bot, fact, later, monkeypatch):
    monkeypatch.setattr(vector_recall, "BATCH", 70)  # so that 150 notes fill several pages
    said("ben", *later[:70])
    said("ana", fact, *later)
    notes = vector_recall.recall("ana", QUESTION, 3)
    assert len(notes) <= 3 and notes[0].startswith(fact)


@pytest.mark.parametrize(
    "filler",
    [lambda n: f"The order of teapot {n} is fine.", lambda n: f"Order {'jug ' * (n // 2)}{n}"],
    ids=["equally far", "at many distances"],
)
def test_a_search_of_many_notes_finds_the_fact_and_keeps_to_its_customer(bot, filler):
    said("ben", "My order number is 9001.")
    said("ana", FACT, *map(filler, range(150)))
    notes = vector_recall.recall("ana", QUESTION, 3)
    assert notes[0].startswith(FACT) and "9001" not in str(notes)


def test_notes_that_differ_by_little_are_all_recalled(bot):
    texts = ["My balance is 5.", "My balance is -5.", "My balance is not 5."]
    said("ana", *texts)
    notes = vector_recall.recall("ana", "What is my balance?", 3)
    assert [note.rpartition(" (")[0] for note in notes] == texts


@pytest.mark.usefixtures("on_each_database")
def test_half_a_character_in_a_question_a_reply_or_a_summary_breaks_no_turn(bot, monkeypatch):
    with Endpoint(lambda prompt: Reply(HALF)) as model:
        monkeypatch.setattr(bot, "model", ChatOpenAI(base_url=model.url))
        monkeypatch.setattr(bot, "agent", bot.build_agent(bot.model))
        assert bot.chat("march", "Hello.", "ana") == bot.chat("march", HALF, "ana") == MENDED
        with customer_history.locked("ana") as db:
            customer_profile.put(db, "ana", "march", "pot", HALF)
        bot.chat("june", "What is my teapot?", "ana")
        layers, _, summary = model.prompts[-1].text.partition("Background:")
        assert layers.count(MENDED) == 2 and "My teapot is ?." in summary


@pytest.mark.usefixtures("on_each_database")
def test_half_a_character_in_a_tool_call_or_its_result_breaks_no_turn(bot, monkeypatch):
    def get_price(product: str) -> str:
        """Today's price."""
        return HALF

    def respond(prompt):
        reply = offline.respond(prompt)
        calls = [
            replace(call, arguments=json.dumps({"product": HALF})) for call in reply.tool_calls
        ]
        return replace(reply, tool_calls=tuple(calls))

    with Endpoint(respond) as model:
        monkeypatch.setattr(
            bot, "agent", bot.build_agent(ChatOpenAI(base_url=model.url), [get_price])
        )
        bot.chat("march", "What is the price of the kettle?", "ana")
        assert model.prompts[-1].messages[-1].text == MENDED
        bot.chat("june", "Hello.", "ana")
        assert f'{{"product": "{MENDED}"}}) returned {MENDED}' in model.prompts[-1].text


def test_half_a_character_that_is_already_stored_breaks_no_turn(bot, model):
    lines = "\n".join(json.dumps(message_to_dict(kind(HALF))) for kind in (HumanMessage, AIMessage))
    with customer_history.locked("ana") as db:
        execute(db, "INSERT INTO turns VALUES ('ana', 1, 'march', '2025-03-01', ?)", lines)
    for session_id in ("march", "june"):
        bot.chat(session_id, "What is my teapot?", "ana")
        assert MENDED in model.prompts[-1].text


def test_a_process_on_its_own_opens_chroma_and_the_embeddings_once(bot, monkeypatch):
    bot.chat("march", FACT, "ana")
    monkeypatch.setattr(vector_recall.chromadb, "PersistentClient", None)
    monkeypatch.setattr(embedding_model, "OpenAIEmbeddings", None)
    assert "4417" in bot.chat("june", QUESTION, "ana")


REPLICA = """
import sys
from langchain_core.messages import HumanMessage
import vector_recall
from customer_history import Turn

for line in sys.stdin:
    user, number, text = line.strip().split(" ", 2)
    vector_recall.add(user, [Turn(int(number), "march", "today", [HumanMessage(text)])])
    print(flush=True)
"""


def replica():
    """A process that indexes each line that it is sent, and answers with an empty one."""
    command, pipe = [sys.executable, "-B", "-c", REPLICA], subprocess.PIPE
    return subprocess.Popen(command, cwd=SNIPPETS, stdin=pipe, stdout=pipe, text=True, bufsize=1)


def assert_two_replicas_find_each_others_notes():
    with replica() as other:
        for n in range(1, 25, 2):  # past the point at which Chroma writes its index to the folder
            turn = customer_history.Turn(n, "march", "today", [HumanMessage(f"Locker {7000 + n}")])
            vector_recall.add("ana", [turn])
            print(f"ana {n + 1} Parcel {8000 + n}", file=other.stdin)
            assert other.stdout.readline()
            for text in (f"Locker {7000 + n}", f"Parcel {8000 + n}"):
                assert vector_recall.recall("ana", text, 1) == [f"{text} (today)"], "stale"


def test_replicas_that_take_turns_find_each_others_notes(bot):
    assert_two_replicas_find_each_others_notes()


def test_that_fails_if_a_replica_keeps_its_client_regardless(bot, monkeypatch):
    monkeypatch.setattr(vector_recall, "_last_use", lambda folder: "unchanged")
    with pytest.raises((AssertionError, InternalError), match="stale|Error finding id"):
        assert_two_replicas_find_each_others_notes()


def test_replicas_that_write_at_once_lose_no_note(bot, monkeypatch):
    monkeypatch.setenv("TURN_WAIT_SECONDS", "180")
    users, numbers = ["ana", "ben", "zoe"], range(1, 9)
    with replica() as ana, replica() as ben, replica() as zoe:
        processes = dict(zip(users, (ana, ben, zoe), strict=True))
        for n in numbers:
            for user, process in processes.items():
                print(f"{user} {n} Locker {7000 + n}", file=process.stdin)
            assert all(process.stdout.readline() for process in processes.values())
        zoe.kill()  # with its client still open
    for user in users:
        notes = vector_recall.recall(user, "Locker", 20)
        assert notes == [f"Locker {7000 + n} (today)" for n in numbers]


def test_a_replica_gives_way_to_one_that_waits_once_its_share_is_over(bot, monkeypatch, tmp_path):
    monkeypatch.setenv("TURN_WAIT_SECONDS", "0")
    said("ana", FACT)
    with FileLock(tmp_path / "chroma/queue"):
        monkeypatch.setattr(vector_recall._kept, "share_ends", float("inf"))
        assert vector_recall.last_turn("ana") == 1
        monkeypatch.setattr(vector_recall._kept, "share_ends", 0)
        with pytest.raises(TimeoutError):
            vector_recall.last_turn("ana")
    vector_recall.close()
    assert vector_recall.last_turn("ana") == 1
