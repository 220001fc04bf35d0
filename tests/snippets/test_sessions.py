"""The three stores of sessions, in one process: ids, deletion, async turns, stock records."""

import asyncio
import importlib
import json
import sqlite3
import threading
from contextlib import aclosing, closing
from uuid import uuid4

import psycopg
import pytest
import redis
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI

import carried_threads
import one_turn
import redis_history
from database import connect, database_url, execute
from draft_history import UnreadableRecord
from in_thread import in_thread
from session_ids import session_key, session_of

GRAPHS = ["agent-sqlite", "agent-postgres"]
HISTORIES = ["sql_history-sqlite", "sql_history-postgres", "redis_history-redis"]


def on(*stores):
    return pytest.mark.parametrize("store", stores, indirect=True)


everywhere = on(*GRAPHS, *HISTORIES)


@pytest.fixture
def store(request, model, monkeypatch):
    name, server = request.param.split("-")
    if server != "sqlite":
        variable = "REDIS_URL" if server == "redis" else "DATABASE_URL"
        monkeypatch.setenv(variable, request.getfixturevalue(f"real_{server}"))
    monkeypatch.setenv("HISTORY_STORE", "redis" if server == "redis" else "sql")
    monkeypatch.setenv("TURN_WAIT_SECONDS", "180")
    return importlib.import_module(name)


@pytest.fixture
def bot(store, monkeypatch):
    """The bot on that store, on this test's model."""
    import agent
    import history_bot

    monkeypatch.setattr(agent, "agent", agent.build_agent(ChatOpenAI()))
    monkeypatch.setattr(history_bot, "model", ChatOpenAI())
    return agent if is_graph(store) else history_bot


def is_graph(store):
    return store.__name__ == "agent"


def write(store, session_id, text):
    if is_graph(store):
        one_turn.invoke(carried_threads.graph(), session_key(session_id), text)
    else:
        with store.session(session_id) as history:
            history.add_user_message(text)


def texts(store, session_id):
    return [message.text for message in store.stored(session_id)]


odd_text = st.text(
    st.sampled_from("aA:/*?[]%_'\"\\ ;é\u0301ß订😀\x00\ud800"), min_size=1, max_size=6
)
odd_ids = st.builds(str.__add__, st.sampled_from(["", "订" * 499, "x" * 20_000]), odd_text)
LOOK_ALIKES = ["ana", "Ana", "ana ", "ana:", "an*", "an?", "an_", "an%", "é", "e\u0301", "1", "01"]
LOOK_ALIKES += ["a\x00", "a\x00b", "a?", "a\ud800", session_key("a\x00"), "\0set-up", "' OR ''='"]
LOOK_ALIKES += ["x" * 20_000 + "a", "x" * 20_000 + "b", "lease/message_store:ana", "../ana"]


@everywhere
@settings(
    max_examples=10,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(ids=st.lists(odd_ids, min_size=2, max_size=3, unique=True))
@example(ids=LOOK_ALIKES)
def test_no_two_ids_share_a_history(store, ids):
    marks = {session_id: str(uuid4()) for session_id in ids}
    for session_id, mark in marks.items():
        write(store, session_id, mark)
    for session_id, mark in marks.items():
        assert texts(store, session_id) == [mark]
        store.forget(session_id)


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.lists(odd_ids, max_size=8, unique=True))
def test_no_two_ids_share_a_key(ids):
    assert len({session_key(session_id) for session_id in ids}) == len(ids)


@pytest.mark.parametrize("missing", ["", None])
def test_there_is_no_default_session(missing):
    with pytest.raises(ValueError, match="session id"):
        session_key(missing)


@everywhere
def test_deleting_a_customer_deletes_all_of_theirs_and_no_one_elses(store):
    theirs = [session_of("a*", "1"), session_of("a*", "x" * 900)]
    others = [session_of(customer, "1") for customer in ("ab", "A*", "a*/1", "a%2A", "a")]
    for session_id in theirs + others:
        write(store, session_id, "hello")
    store.forget_customer("a*")
    assert [len(store.stored(session_id)) for session_id in theirs + others] == [0] * 2 + [1] * 5


@on("agent-sqlite", "sql_history-sqlite")
def test_forgotten_sessions_leave_no_lock_files(store, bot, tmp_path):
    for number in range(50):
        bot.chat(session_of("ana", str(number)), "Hello")
    store.forget_customer("ana")
    assert bot.stored(session_of("ana", "49")) == []
    assert list((tmp_path / "lab.db.locks").iterdir()) == []


@everywhere
def test_a_client_that_leaves_in_mid_reply_may_retry(store, bot, model):
    async def leave_and_retry():
        hold = model.hold("4471")
        request = asyncio.create_task(bot.achat("ana", "My order is 4471", "request-1"))
        assert await asyncio.to_thread(hold.arrived.wait, 180)
        waiting = asyncio.create_task(bot.achat("ana", "Never mind"))
        await bot.achat("ben", "Hello")  # neither turn holds up the loop or another session
        waiting.cancel()
        request.cancel()
        await asyncio.wait([request, waiting])
        hold.release()
        assert texts(bot, "ana") == (["My order is 4471"] if is_graph(store) else [])
        return [await bot.achat("ana", "My order is 4471", "request-1") for _ in range(2)]

    first, again = asyncio.run(leave_and_retry())
    assert texts(bot, "ana") == ["My order is 4471", first]
    assert again == first
    assert len(model.prompts) == 3


@on(*GRAPHS)
def test_an_abandoned_stream_keeps_its_question_and_may_be_retried(bot):
    async def leave_and_retry():
        async with aclosing(bot.astream("ana", "My order is 4471", "request-1")) as pieces:
            await anext(pieces)
        assert texts(bot, "ana")[0] == "My order is 4471"
        return "".join(
            [piece async for piece in bot.astream("ana", "My order is 4471", "request-1")]
        )

    reply = asyncio.run(leave_and_retry())
    assert texts(bot, "ana") == ["My order is 4471", reply]


@on("redis_history-redis")
def test_the_prompt_is_trimmed_and_the_record_is_whole(bot, model, monkeypatch):
    monkeypatch.setenv("TOKEN_BUDGET", "120")
    for text in ["My order is 4471", *(f"Question {n} about the kettle" for n in range(6))]:
        bot.chat("ana", text)
    assert "4471" in model.prompts[-1].text
    assert "Question 0" not in model.prompts[-1].text
    assert len(bot.stored("ana")) == 14


@on("sql_history-sqlite")
def test_more_waiting_turns_than_a_thread_pool_has_threads(store):
    async def turn(number):
        async with in_thread(store.session("ana")) as history:
            await asyncio.to_thread(history.add_user_message, str(len(history.messages)))

    async def crowd():
        await asyncio.gather(*map(turn, range(40)))

    asyncio.run(crowd())
    assert texts(store, "ana") == [str(number) for number in range(40)]


@on("sql_history-postgres")
def test_a_turn_that_lost_its_connection_cannot_write_over_a_later_one(store):
    with pytest.raises(psycopg.OperationalError), store.session("ana") as history:
        history.add_user_message("late")
        with connect() as other:
            holder = "SELECT pid FROM pg_locks JOIN pg_database ON database = oid"
            mine = "WHERE locktype = 'advisory' AND datname = current_database()"
            execute(other, f"SELECT pg_terminate_backend(({holder} {mine}))")
        write(store, "ana", "later")
    assert texts(store, "ana") == ["later"]


@on("redis_history-redis")
def test_a_live_holder_renews_its_lease(store, real_redis, monkeypatch):
    monkeypatch.setenv("TURN_LEASE_SECONDS", "4")
    client = redis.Redis.from_url(real_redis)
    with store.session("ana"):
        first_end = client.pexpiretime("lease/message_store:ana")
        while (end := client.pexpiretime("lease/message_store:ana")) == first_end:
            threading.Event().wait(0.05)
    assert end > first_end


@on("redis_history-redis")
def test_the_prefix_keeps_applications_apart_and_a_write_renews_the_ttl(
    store, real_redis, monkeypatch
):
    client = redis.Redis.from_url(real_redis)
    write(store, "ana", "for good")
    monkeypatch.setenv("HISTORY_PREFIX", "shop:")
    monkeypatch.setenv("HISTORY_TTL_SECONDS", "90000")
    write(store, "ana", "one")
    client.expire("shop:ana", 1000)
    assert texts(store, "ana") == ["one"] and client.ttl("shop:ana") <= 1000
    write(store, "ana", "two")
    assert client.ttl("shop:ana") > 1000 and client.ttl("message_store:ana") == -1
    monkeypatch.setenv("HISTORY_PREFIX", "shop:eu:")
    with pytest.raises(ValueError, match="HISTORY_PREFIX"):
        store.stored("ana")


@on(*HISTORIES)
@pytest.mark.filterwarnings("ignore")
def test_the_stock_history_classes_share_their_records(store, request):
    from langchain_community import chat_message_histories as stock

    if store is redis_history:
        history = stock.RedisChatMessageHistory("ana", request.getfixturevalue("real_redis"))
    else:
        history = stock.SQLChatMessageHistory("ana", connection=database_url())
    history.add_messages([HumanMessage("one"), AIMessage("two")])
    write(store, "ana", "three")
    assert texts(store, "ana") == [m.text for m in history.messages] == ["one", "two", "three"]


@on("agent-postgres")
def test_a_missing_blob_is_not_taken_for_an_empty_history(store):
    write(store, "ana", "one")
    with connect() as connection:
        execute(connection, "DELETE FROM checkpoint_blobs WHERE channel = 'messages'")
    with pytest.raises(one_turn.UnreadableRecord, match="'ana'"):
        write(store, "ana", "two")


@on("sql_history-sqlite")
def test_a_record_of_a_later_version_is_refused(store, tmp_path):
    write(store, "ana", "one")
    with closing(sqlite3.connect(tmp_path / "lab.db")) as connection:
        execute(connection, "UPDATE message_store SET message = ?", json.dumps({"version": 2}))
    with pytest.raises(UnreadableRecord, match="version 2"):
        store.stored("ana")
