"""The hybrid and its layers, on real Chroma, judged by the prompts that reach the model."""

import importlib
import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest
from langchain.agents import create_agent

import customer_history
import customer_profile
import customer_tables
import embedding_model
import labsupport
import stored_summary
import tool_results
import vector_recall
from database import connect, database_url, execute

SNIPPETS = Path(customer_history.__file__).parent
FACT, QUESTION = "My order number is 4417.", "What is my order number?"


@pytest.fixture
def bot(model, monkeypatch, tmp_path):
    monkeypatch.setenv("CHROMA_PATH", str(tmp_path / "chroma"))
    return importlib.reload(importlib.import_module("hybrid_bot"))  # for this test's model


@pytest.fixture(params=["sqlite", "postgres"])
def on_each_database(request, bot, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("real_postgres"))


def give_price_tool(bot, prices):
    def get_price(product: str) -> str:
        """Today's price."""
        return f"{product} price {prices.pop(0)} euros"

    bot.agent = create_agent(bot.model, [get_price])


def layers(user_id):
    with customer_history.locked(user_id) as db:
        return [
            customer_history.after(db, user_id, 0),
            stored_summary.load(db, user_id).text,
            vector_recall.recall(user_id, QUESTION, 3),
            tool_results.newest(db, user_id, 5),
            customer_profile.load(db, user_id),
        ]


def test_it_passes_every_check():
    report = labsupport.diagnose(SNIPPETS / "hybrid_bot.py")
    assert len(report.checks) == 8
    assert [check for check in report.checks if check.status != "pass"] == []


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


def test_a_failed_turn_stores_nothing_and_the_layers_catch_up(bot, model, monkeypatch):
    bot.chat("march", FACT, "ana")
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(vector_recall, "add", lambda *_: 1 / 0)
        bot.chat("june", QUESTION, "ana")
    assert bot.stored("june", "ana") == []
    bot.chat("june", QUESTION, "ana")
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

    assert not any(layers("ana@shop.example"))
    assert layers("ana@shop.example.org") == other
    bot.chat("june", QUESTION, "ana@shop.example")
    assert "4417" not in model.prompts[-1].text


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
    customer_tables.set_up()
    with connect() as db:
        execute(db, "UPDATE customer_format SET version = 2")
    with pytest.raises(RuntimeError, match="version 2"):
        customer_tables._set_up.__wrapped__(database_url())


def test_a_bad_embedding_setting_names_its_cure(monkeypatch):
    monkeypatch.setenv("LAB_EMBEDDINGS", "minilm")
    with pytest.raises(ValueError, match="must be all-MiniLM-L6-v2"):
        embedding_model.embeddings()
    monkeypatch.setitem(sys.modules, "fastembed", None)
    with pytest.raises(ImportError, match="pip install fastembed"):
        embedding_model.MiniLM()
