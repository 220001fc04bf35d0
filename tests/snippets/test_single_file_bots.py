"""The single files that the lessons end in cure what they say, and keep customers apart."""

import runpy
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import redis
from langchain_community.chat_message_histories import RedisChatMessageHistory

import labsupport as lab
import redis_history
from amnesia_check.checks.table import EVERY_CHECK
from amnesia_check.model import Endpoint
from amnesia_check.model.prompt import ModelError, Reply

SNIPPETS = Path(__file__).parents[2] / "snippets"
TELL, ASK = "My order number is 4417.", "What is my order number?"
each_bot = pytest.mark.parametrize("name", ["session_bot", "redis_bot", "graph_bot"])
LOCKED_AND_TRIMMED = """
import hashlib, pathlib, pickle
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI
from session_lock import session_lock
from token_budget import fit

model = ChatOpenAI(model="gpt-5.4-mini")

def chat(name, text):
    file = pathlib.Path(hashlib.sha256(name.encode()).hexdigest())
    with session_lock(name, "locks"):
        messages = [*(pickle.loads(file.read_bytes()) if file.exists() else []), HumanMessage(text)]
        reply = model.invoke(fit(messages, 400, pinned=lambda message: message is messages[0]))
        file.write_bytes(pickle.dumps([*messages, reply]))
    return reply.text
"""


@pytest.fixture
def start(model, real_redis, tmp_path, monkeypatch):
    """start(name, SETTING=value) runs a bot's file afresh."""
    monkeypatch.chdir(tmp_path)

    def run(name, **settings):
        for setting, value in ({"REDIS_URL": real_redis} | settings).items():
            monkeypatch.setenv(setting, value)
        copy = shutil.copy(SNIPPETS / f"{name}.py", tmp_path)
        return SimpleNamespace(**runpy.run_path(str(copy)))

    return run


def statuses(report):
    return {check.name: check.status for check in report.checks}


def every_check_passes(skip, fail=()):
    passes = dict.fromkeys(EVERY_CHECK, "pass")
    return passes | dict.fromkeys(skip, "skip") | dict.fromkeys(fail, "fail")


def texts(messages):
    return [message.text for message in messages]


@each_bot
def test_it_passes_every_check_but_those_that_its_docstring_gives_up(name, real_redis, tmp_path):
    bot = shutil.copy(SNIPPETS / f"{name}.py", tmp_path)
    report = lab.diagnose(bot, redis_url=real_redis, timeout=180, context_tokens=4000)
    given_up = ["overflow", *["restart", "replicas"] * (name == "session_bot")]
    given_up += ["recovery"] * (name == "graph_bot")  # it has no budget, so it keeps a huge paste
    skipped = ["tools", "effects", "stop", "summary", "users", *["forget"] * (name == "graph_bot")]
    assert statuses(report) == every_check_passes(skipped, fail=given_up)
    passes = " ".join(check.evidence for check in report.checks if check.status == "pass")
    assert "raised" not in passes and "stale read" not in passes


@each_bot
def test_a_missing_session_id_is_refused_before_the_model_is_called(name, start, model):
    bot = start(name)
    for session_id in ("", " ", None, 7):
        with pytest.raises(ValueError, match="not blank"):
            bot.chat(session_id, TELL)
        with pytest.raises(ValueError, match="not blank"):
            bot.stored(session_id)
    assert model.prompts == []


@each_bot
def test_half_an_emoji_does_not_end_the_session(name, start):
    with Endpoint(lambda prompt: Reply("Noted \ud83d")) as odd:
        bot = start(name, OPENAI_BASE_URL=odd.url, OPENAI_API_BASE=odd.url)
        assert bot.chat("ana", TELL).encode() == b"Noted ?"
        with pytest.raises(UnicodeEncodeError):
            bot.chat("ana", "Thanks \ud83d")
        bot.chat("ana", ASK)
        assert TELL in odd.prompts[-1].text


@pytest.mark.parametrize(
    "name, kept", [("session_bot", []), ("redis_bot", []), ("graph_bot", [TELL])]
)
def test_what_a_failed_model_call_leaves(name, kept, start):
    def fail(prompt):
        raise ModelError(500, "The model is down.")

    with Endpoint(fail) as down:
        bot = start(name, OPENAI_BASE_URL=down.url, OPENAI_API_BASE=down.url)
        with pytest.raises(Exception, match="The model is down"):
            bot.chat("ana", TELL)
    assert texts(bot.stored("ana")) == kept


@pytest.mark.parametrize("name", ["session_bot", "redis_bot"])
def test_forget_deletes_one_session(name, start):
    bot = start(name)
    for session_id in ("ana", "ana/2"):
        bot.chat(session_id, TELL)
    bot.forget("ana")
    assert [len(bot.stored(session_id)) for session_id in ("ana", "ana/2")] == [0, 2]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("prefix", ["message_store:", "shop:"])
def test_redis_bot_shares_a_history_with_the_stock_class_and_redis_history(
    start, model, real_redis, prefix
):
    bot = start("redis_bot", **({"HISTORY_PREFIX": prefix} if prefix == "shop:" else {}))
    stock = RedisChatMessageHistory("ana/订单", real_redis, prefix)
    stock.add_user_message(TELL)
    with redis_history.session("ana/订单") as history:
        history.add_ai_message("Noted.")
    reply = bot.chat("ana/订单", ASK)
    assert texts(model.prompts[-1].messages)[1:] == [TELL, "Noted.", ASK]
    for messages in (stock.messages, redis_history.stored("ana/订单")):
        assert texts(messages) == [TELL, "Noted.", ASK, reply]


def test_redis_bot_raises_when_it_can_load_and_cannot_save(start, real_redis):
    bot, server = start("redis_bot"), redis.Redis.from_url(real_redis)
    bot.chat("ana", TELL)
    server.config_set("min-replicas-to-write", 1)
    try:
        with pytest.raises(redis.ResponseError, match="replicas"):
            bot.chat("ana", ASK)
        assert len(bot.stored("ana")) == 2
    finally:
        server.config_set("min-replicas-to-write", 0)


def test_redis_bot_sets_a_ttl_and_renews_it_without_the_setting(start, real_redis):
    server = redis.Redis.from_url(real_redis)
    start("redis_bot", HISTORY_TTL_SECONDS="3600").chat("ana", TELL)
    assert 0 < server.ttl("message_store:ana") <= 3600
    server.expire("message_store:ana", 600)  # as if 50 minutes had passed
    start("redis_bot", HISTORY_TTL_SECONDS="0").chat("ana", ASK)
    assert 3000 < server.ttl("message_store:ana") <= 3600


@each_bot
def test_a_retry_gets_the_first_reply_and_a_reused_id_is_refused(name, start, model):
    bot = start(name)
    first = bot.chat("ana", TELL, "request-1")
    bot.chat("ana", "Yes."), bot.chat("ana", "Yes.")
    assert bot.chat("ana", TELL, "request-1") == first
    with pytest.raises(ValueError, match="other text"):
        bot.chat("ana", ASK, "request-1")
    assert texts(bot.stored("ana"))[::2] == [TELL, "Yes.", "Yes."] and len(model.prompts) == 3


@each_bot
@pytest.mark.parametrize("request_id, between", [((), []), (("1",), []), (("1",), ["Hello?"])])
def test_the_retry_of_a_failed_turn_does_not_double_its_question(name, request_id, between, start):
    outages = [ModelError(400, "The model is down.")]

    def respond(prompt):
        if outages:
            raise outages.pop()
        return Reply("Noted.")

    with Endpoint(respond) as flaky:
        bot = start(name, OPENAI_BASE_URL=flaky.url, OPENAI_API_BASE=flaky.url)
        with pytest.raises(Exception, match="The model is down"):
            bot.chat("ana", TELL, *request_id)
        for text in between:
            bot.chat("ana", text)
        assert bot.chat("ana", TELL, *request_id) == bot.chat("ana", "Thanks.")
    assert texts(bot.stored("ana"))[::2] == [*between, TELL, "Thanks."]


@pytest.mark.parametrize("name", ["redis_bot", "graph_bot"])
def test_each_of_many_overlapping_turns_sees_all_earlier_ones(name, start, model):
    replicas = [start(name), start(name)]
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda n: replicas[n % 2].chat("ana", f"Turn {n}"), range(6)))
    assert [len(prompt.messages) for prompt in model.prompts] == [2, 4, 6, 8, 10, 12]


def test_redis_bot_saves_no_turn_that_lost_its_lease(start, model, real_redis):
    bot, hold = start("redis_bot"), model.hold("4417")
    with ThreadPoolExecutor(1) as thread:
        late = thread.submit(bot.chat, "ana", TELL)
        assert hold.arrived.wait(180)
        redis.Redis.from_url(real_redis).delete("lease/message_store:ana")
        bot.chat("ana", "Hello?")
        hold.release()
        with pytest.raises(TimeoutError, match="not saved"):
            late.result()
    assert texts(bot.stored("ana"))[::2] == ["Hello?"]


def test_a_diagnosis_keeps_out_of_graph_bots_real_file(start, tmp_path):
    bot = start("graph_bot")
    bot.chat("ana", TELL)
    assert lab.diagnose(tmp_path / "graph_bot.py", only="recall", timeout=180).passed
    assert {saved.config["configurable"]["thread_id"] for saved in bot.saver.list(None)} == {"ana"}


def test_graph_bot_finds_its_threads_from_another_folder(start, tmp_path, monkeypatch):
    start("graph_bot").chat("ana", TELL)
    (tmp_path / "cron").mkdir()
    monkeypatch.chdir(tmp_path / "cron")
    assert "4417" in start("graph_bot").chat("ana", ASK)


@pytest.mark.parametrize("prefix", ["", "shop", "shop:eu:"])
def test_redis_bot_refuses_a_prefix_that_could_reach_anothers_keys(start, prefix):
    with pytest.raises(ValueError, match="HISTORY_PREFIX"):
        start("redis_bot", HISTORY_PREFIX=prefix)


def test_a_bot_on_the_files_of_lessons_03_and_04_keeps_what_they_promise(tmp_path):
    """Without the lock it loses a turn, and without the pin it loses the opening fact."""
    for name in ("session_lock.py", "token_budget.py"):
        shutil.copy(SNIPPETS / name, tmp_path)
    for name, source in {
        "whole": LOCKED_AND_TRIMMED,
        "concurrency": LOCKED_AND_TRIMMED.replace('with session_lock(name, "locks")', "if True"),
        "retention": LOCKED_AND_TRIMMED.replace("message is messages[0]", "False"),
    }.items():
        (tmp_path / f"{name}.py").write_text(source, "utf-8")
    report = lab.diagnose(tmp_path / "whole.py", timeout=180, context_tokens=4000)
    assert statuses(report) == every_check_passes(
        skip=["tools", "effects", "stop", "summary", "users", "forget"]
    )
    for check in ("concurrency", "retention"):
        assert lab.diagnose(tmp_path / f"{check}.py", only=[check], timeout=180).failed == [check]
