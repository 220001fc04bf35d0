"""agent.py, with the tools and middleware that a team adds to it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    PIIDetectionError,
    PIIMiddleware,
    SummarizationMiddleware,
)
from langchain_openai import ChatOpenAI
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore
from langgraph.types import Command, interrupt

from database import database_url, sqlite_path

REFUND = "Can you refund order 4417?"


@pytest.fixture
def paid():
    return []


@pytest.fixture
def bot(model, monkeypatch, paid):
    import agent

    def refund(order_id: int) -> str:
        """Refund an order."""
        if bot.asks and not interrupt("Refund it?"):
            return "Declined."
        paid.append(order_id)
        if bot.fails:
            raise TimeoutError("The bank has paid, and gives no answer.")
        return "Refunded."

    class bot:
        asks = fails = False

        def build(**options):
            monkeypatch.setattr(agent, "agent", create_agent(ChatOpenAI(), [refund], **options))
            return agent

    monkeypatch.setattr(agent, "agent", agent.build_agent(ChatOpenAI()))
    bot.plain = agent
    return bot


def test_a_name_is_known_after_8000_tokens_of_talk(bot, model):
    bot.plain.chat("ana", "My name is Marguerite.")
    for number in range(30):
        bot.plain.chat("ana", "the kettle hums along " * (100 + number))
    assert "Marguerite" in bot.plain.chat("ana", "What is my name?")
    assert model.prompts[-1].tokens <= 8000 and len(bot.plain.stored("ana")) == 64


def test_a_tool_that_pays_and_raises_is_not_run_by_the_retry(bot, paid):
    agent, bot.fails = bot.build(), True
    with pytest.raises(TimeoutError):
        agent.chat("ana", REFUND, "1")
    bot.fails = False
    agent.chat("ana", REFUND, "1")
    assert paid == [4417]


@pytest.mark.parametrize("typed, expected", [("Yes.", [4417]), ("No.", [])])
def test_a_typed_yes_or_no_answers_the_approval(bot, paid, typed, expected):
    agent, bot.asks = bot.build(), True
    assert agent.chat("ana", REFUND) == agent.WAITING
    agent.chat("ana", typed)
    assert paid == expected and agent.stored("ana")[2].text in ("Refunded.", "Declined.")


def test_an_invalid_decision_does_not_spoil_the_approval(bot, paid):
    agent = bot.build(middleware=[HumanInTheLoopMiddleware({"refund": True})])
    agent.chat("ana", REFUND)
    with pytest.raises(ValueError, match="approved"):
        agent.turn("ana", Command(resume={"decisions": [{"type": "approved"}]}))
    agent.turn("ana", Command(resume={"decisions": [{"type": "approve"}]}))
    assert paid == [4417]


def test_a_blocked_message_blocks_no_later_one(bot):
    agent = bot.build(middleware=[PIIMiddleware("email", strategy="block")])
    with pytest.raises(PIIDetectionError):
        agent.chat("ana", "Write to ana@example.com.")
    agent.chat("ana", "Sorry.")
    assert [message.text for message in agent.stored("ana")][::2] == ["Sorry."]


def test_a_retry_after_a_summary_gets_the_stored_reply(bot, model):
    summaries = SummarizationMiddleware(ChatOpenAI(), trigger=("messages", 3), keep=("messages", 1))
    agent = bot.build(middleware=[summaries])
    first, *_ = [agent.chat("ana", f"My order is 441{n}.", str(n)) for n in range(3)]
    calls = len(model.prompts)
    assert agent.chat("ana", "My order is 4410.", "0") == first and len(model.prompts) == calls


def test_turns_go_through_a_pooler(bot, pgbouncer, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", pgbouncer)
    monkeypatch.setenv("TURN_WAIT_SECONDS", "5")
    with ThreadPoolExecutor(8) as threads:
        for _ in range(3):  # a connection that is opened anew meets the last one's statements
            list(threads.map(lambda n: bot.plain.chat(f"s{n}", "Hello."), range(8)))
    assert [len(bot.plain.stored(f"s{n}")) for n in range(8)] == [6] * 8


def test_forgetting_reaches_a_session_that_is_named_after_its_customer(bot):
    agent, sessions = bot.plain, ["ana", "ana/1", "anabel", "anabel/1", "ben", "ben/1"]
    for session in sessions:
        agent.chat(session, "Hello.")
    assert agent.forget_customer("ana") == 2 and agent.forget_customer("ben/1") == 0
    agent.forget("ben")
    assert [session for session in sessions if agent.stored(session)] == sessions[2:4] + ["ben/1"]


@pytest.fixture(params=["the agent's", "sqlite", "postgres"])
def store(request, model, monkeypatch):
    if request.param == "the agent's":
        yield InMemoryStore()
        return
    if request.param == "postgres":
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("real_postgres"))
    kind = SqliteStore if sqlite_path() else PostgresStore
    with kind.from_conn_string(sqlite_path() or database_url()) as opened:
        opened.setup()
        yield opened


def test_forgetting_reaches_the_store_and_names_what_it_may_not_judge(bot, store):
    agent = bot.build(store=store if isinstance(store, InMemoryStore) else None)
    for namespace in [("customers", "ana"), ("customers", "ana", "notes"), ("customers", "anabel")]:
        for number in range(12):
            store.put(namespace, str(number), {"fact": number})
    assert agent.forget_customer("ana") == 24
    assert {item.namespace for item in store.search(("customers",), limit=99)} == {
        ("customers", "anabel")
    }
    store.put(("memories", "ana"), "1", {})
    with pytest.raises(RuntimeError, match="'memories', 'ana'"):
        agent.forget_customer("ana")
