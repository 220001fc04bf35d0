"""The migration, from what the legacy classes really write, on real servers."""

import importlib
import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
import redis
from langchain_core.messages import AIMessage, HumanMessage, message_to_dict
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

import carried_threads
import legacy_histories
import migrate_histories
import one_turn
import threads
from database import connect, execute, sqlite_path
from migrate_histories import main
from releases import extract

# Run by LangChain 0.3. It prints what it wrote, as that release reads it back.
OLD_WRITER = r"""
import json, sys
import langchain
from langchain_community.chat_message_histories import (
    RedisChatMessageHistory, SQLChatMessageHistory)
from langchain_core.messages import *

assert langchain.__version__.startswith("0.3."), langchain.__version__
for url in sys.argv[1:]:
    if url.startswith("redis"):
        histories = [RedisChatMessageHistory(f"客户/{n}", url=url) for n in range(8)]
    else:
        url = url.replace("postgresql:", "postgresql+psycopg:")
        histories = [SQLChatMessageHistory(f"客户/{n}", connection=url) for n in range(8)]
    for step in range(6):  # so that the sessions' rows are interleaved
        for n, history in enumerate(histories):
            call = {"name": "track", "args": {"city": "Zürich"}, "id": f"call_{n}"}
            history.add_message([
                HumanMessage(f"My order number is {4410 + n}. 我的订单 🫖"),
                AIMessage("", tool_calls=[call], id="same"),
                ToolMessage("Ça arrive", tool_call_id=call["id"]),
                AIMessageChunk("Streamed.", id="same"),
                HumanMessage([{"type": "text", "text": "Thanks"}]),
                AIMessage("Streamed.", additional_kwargs={"note": 1}),
            ][step])
assert histories[0].messages[0].id is None  # lesson 11 says so
print(json.dumps({
    h.session_id: [[m.content, getattr(m, "tool_calls", None), getattr(m, "tool_call_id", None),
                    m.additional_kwargs] for m in h.messages]
    for h in histories}))
"""


def record(message):
    return json.dumps(message_to_dict(message))


def turn(text):
    return [record(HumanMessage(text, id=None)), record(AIMessage("Noted.", id=None))]


def texts(session_id):
    return [message.text for message in threads.stored(session_id)]


def write(url, session_id, records):
    """Append as the legacy classes do, but also what they never would."""
    if url.startswith("redis"):
        with redis.from_url(url) as client:
            client.lpush(f"message_store:{session_id}", *records)
        return
    is_sqlite = url.startswith("sqlite")
    key, mark = ("INTEGER", "?") if is_sqlite else ("SERIAL", "%s")
    with closing(open_sql(url)) as db:
        columns = f"id {key} PRIMARY KEY, session_id TEXT, message TEXT"
        db.execute(f"CREATE TABLE IF NOT EXISTS message_store ({columns})")
        insert = f"INSERT INTO message_store (session_id, message) VALUES ({mark}, {mark})"
        db.cursor().executemany(insert, [(session_id, text) for text in records])
        db.commit()


def open_sql(url):
    if url.startswith("sqlite"):
        return sqlite3.connect(url.removeprefix("sqlite:///"))
    return psycopg.connect(url, prepare_threshold=None)


def snapshot(url):
    if url.startswith("redis"):
        with redis.from_url(url) as client:
            return {key: (client.dump(key), client.ttl(key)) for key in client.scan_iter()}
    with closing(open_sql(url)) as db:
        return db.execute("SELECT * FROM message_store ORDER BY id").fetchall()


@pytest.fixture
def sqlite_source(model, tmp_path):
    return f"sqlite:///{(tmp_path / 'old #1.db').as_posix()}"


@pytest.fixture(params=["sqlite_source", "real_redis", "real_postgres"])
def source(request, model):
    return request.getfixturevalue(request.param)


@pytest.mark.installs
@pytest.mark.parametrize("kind", ["real_redis", "real_postgres"])
def test_histories_of_langchain_0_3_survive_a_kill_half_way(
    kind, request, old_python, real_postgres, model, monkeypatch
):
    source = request.getfixturevalue(kind)  # on PostgreSQL, source and target are one database
    monkeypatch.setenv("DATABASE_URL", real_postgres)
    writer = [old_python("0.3"), "-X", "utf8", "-", source]
    old = subprocess.run(writer, input=OLD_WRITER.encode(), stdout=subprocess.PIPE, check=True)
    written, before = json.loads(old.stdout), snapshot(source)
    order = [history.session_id for history in legacy_histories.read(source)]
    monkeypatch.setenv("TURN_WAIT_SECONDS", "300")

    assert threads.stored(order[0]) == []
    with one_turn.locked(carried_threads.graph(), order[4]):  # the migration gets no further
        monkeypatch.setenv("SOURCE_URL", source)
        process = subprocess.Popen([sys.executable, migrate_histories.__file__])
        try:
            deadline = time.monotonic() + 300
            while not threads.stored(order[3]):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
        finally:
            process.kill()
            process.wait()
    assert [len(texts(session_id)) for session_id in order] == [6] * 4 + [0] * 4

    assert main([source]) == 0
    assert len(written) == 8
    for session_id, expected in written.items():
        carried = threads.stored(session_id)
        assert [m.type for m in carried] == ["human", "ai", "tool", "ai", "human", "ai"]
        assert expected == [
            [m.content, getattr(m, "tool_calls", None), getattr(m, "tool_call_id", None)]
            + [m.additional_kwargs]
            for m in carried
        ]
    assert snapshot(source) == before

    agent = importlib.reload(importlib.import_module("agent"))
    assert "4417" in agent.chat("客户/7", "What is my order number?")
    assert len(model.prompts[-1].messages) == 1 + 6 + 1


def test_a_second_run_adds_only_what_the_source_gained(source, capsys):
    write(source, "ana", turn("one") + turn("one"))
    assert main([source]) == main([source]) == 0
    assert texts("ana") == ["one", "Noted."] * 2
    write(source, "ana", turn("two"))
    assert main([source]) == 0
    assert texts("ana") == ["one", "Noted.", "one", "Noted.", "two", "Noted."]
    added = [line.rpartition(" ")[2] for line in capsys.readouterr().out.splitlines()]
    assert added == ["4.", "0.", "2."]


def test_an_unreadable_record_is_named_and_the_rest_is_carried(source, capsys):
    bad = {
        "cut": '{"type": "hu',
        "unknown": '{"type": "memo", "data": {}}',
        "list": "[1]",
        "remove": '{"type": "remove", "data": {"id": "__remove_all__"}}',
    }
    for session_id, text in bad.items():
        write(source, session_id, [*turn("fine"), text])
    write(source, "", turn("whose?"))
    write(source, "zoe", turn("fine"))

    assert main([source, "--dry-run"]) == main([source]) == 1

    lines = capsys.readouterr().out.splitlines()
    for n, session_id in enumerate(bad, start=1):
        place = "index -3 of" if source.startswith("redis") else f"row {3 * n} of"
        assert sum(f"'{session_id}'" in line and place in line for line in lines) == 2
        assert texts(session_id) == []
    assert lines[-1].startswith("Sessions: 1 carried, 0 already there, 5 left behind.")
    assert texts("zoe") == ["fine", "Noted."]


def test_a_dry_run_creates_nothing(sqlite_source, real_postgres, monkeypatch, capsys):
    write(sqlite_source, "ana", turn("one"))
    folder = Path(sqlite_path()).parent
    before = {file: file.read_bytes() for file in folder.iterdir()}
    assert main([sqlite_source, "--dry-run"]) == 0
    assert {file: file.read_bytes() for file in folder.iterdir()} == before

    monkeypatch.setenv("DATABASE_URL", real_postgres)
    assert main([sqlite_source, "--dry-run"]) == 0
    with psycopg.connect(real_postgres) as db:
        assert db.execute("SELECT to_regclass('checkpoints')").fetchone() == (None,)
    assert capsys.readouterr().out.count("1 carried") == 2
    main([sqlite_source])
    main([sqlite_source, "--dry-run"])
    assert "0 carried, 1 already there" in capsys.readouterr().out


def test_a_thread_that_the_new_bot_wrote_to_is_never_overwritten(sqlite_source, capsys):
    agent = importlib.reload(importlib.import_module("agent"))
    write(sqlite_source, "ana", turn("old"))
    main([sqlite_source])
    write(sqlite_source, "ben", turn("old"))
    for session_id in ("ana", "ben"):
        agent.chat(session_id, "new")

    assert main([sqlite_source]) == 1
    assert texts("ana")[::2] == ["old", "new"] and texts("ben")[::2] == ["new"]
    assert "'ben': Its thread exists, and differs from it at message 1" in capsys.readouterr().out


def test_a_paused_thread_is_left_behind_unless_it_has_everything(sqlite_source, capsys):
    def ask(state):
        return {"messages": [AIMessage(interrupt("Sure?"))]}

    write(sqlite_source, "ana", turn("Refund"))
    write(sqlite_source, "ben", turn("Refund")[:1])
    write(sqlite_source, "zoe", turn("Hello"))
    with SqliteSaver.from_conn_string(sqlite_path()) as saver:
        graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile(saver)
        ana, ben = ({"configurable": {"thread_id": name}} for name in ("ana", "ben"))
        for thread in (ana, ben):
            graph.invoke({"messages": ["Refund"]}, thread)

        for options in (["--dry-run"], []):
            assert main([sqlite_source, *options]) == 1
            named, total = capsys.readouterr().out.splitlines()
            assert named.startswith("Left behind 'ana'") and "paused" in named
            assert "1 carried, 1 already there, 1 left behind" in total

        graph.invoke(Command(resume="Done."), ana)
    assert texts("ana") == ["Refund", "Done."]


def test_source_and_target_may_be_one_sqlite_file(model):
    source = f"sqlite:///{sqlite_path()}"
    for session_id in ("ana", "ben", "zoe"):
        write(source, session_id, turn(session_id))
    before = snapshot(source)
    assert main([source]) == 0
    assert texts("zoe") == ["zoe", "Noted."] and snapshot(source) == before


def test_a_prefix_is_no_pattern_and_a_stray_key_is_named(real_redis, model, capsys):
    with redis.from_url(real_redis) as client:
        client.lpush("shop[1]:ana", *turn("ours"))
        client.lpush("shop1:ben", *turn("another app's"))
        client.set("shop[1]:count", 7)
    assert main([real_redis, "--prefix", "shop[1]:"]) == 1
    assert "Cannot read Redis key 'shop[1]:count'" in capsys.readouterr().out
    assert texts("ana") == ["ours", "Noted."] and texts("ben") == []
    assert main([real_redis]) == 2
    assert "holds no history" in capsys.readouterr().err


def test_a_source_that_cannot_be_read_stops_it_with_the_cause(sqlite_source, capsys):
    def error_of(*arguments):
        assert main(arguments) == 2
        return capsys.readouterr().err

    assert "no SQLite file" in error_of(sqlite_source)
    assert "must start with" in error_of("old.db")
    write(sqlite_source, "ana", turn("one"))
    assert "no such table" in error_of(sqlite_source, "--table", "chats")
    assert "letters, digits" in error_of(sqlite_source, "--table", 'a"; DROP TABLE b')


def test_a_session_is_carried_before_the_next_is_read(model):
    def histories():
        yield legacy_histories.History("ana", [("row 1", record(HumanMessage("one")))])
        assert texts("ana") == ["one"]

    assert [outcome.added for outcome in migrate_histories.migrate(histories())] == [1]


def test_half_a_character_does_not_hold_a_session_back(source):
    write(source, "ana", turn("cut off \ud83d"))
    assert main([source]) == main([source]) == 0
    assert texts("ana") == ["cut off \ufffd", "Noted."]


@pytest.mark.parametrize(
    "name, url",
    [
        ("café.db", "sqlite:///caf%C3%A9.db"),
        ("x.db", "sqlite:///file:x.db?uri=true"),
        ("x.db", "sqlite+aiosqlite:///x.db?timeout=5"),
    ],
)
def test_the_source_is_the_file_that_sqlalchemy_opens(name, url, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(f"sqlite:///{name}", "ana", turn("one"))
    assert main([url]) == 0
    assert texts("ana") == ["one", "Noted."]


def test_the_source_may_be_written_for_asyncpg(real_postgres, model):
    write(real_postgres, "ana", turn("one"))
    assert main([real_postgres.replace(":", "+asyncpg:", 1) + "?ssl=disable"]) == 0
    assert texts("ana") == ["one", "Noted."]


@pytest.fixture(params=["sqlite", "pgbouncer"])
def target(request, model, monkeypatch):
    if request.param == "pgbouncer":
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("pgbouncer"))


@pytest.mark.usefixtures("target")
def test_a_deleted_customer_does_not_come_back(sqlite_source, capsys):
    for session_id in ("ana@shop.example", "ben"):
        write(sqlite_source, session_id, turn("one"))
    assert main([sqlite_source]) == 0
    threads.forget("ana@shop.example")
    assert main([sqlite_source, "--dry-run"]) == main([sqlite_source]) == 0
    assert (texts("ana@shop.example"), texts("ben")) == ([], ["one", "Noted."])
    assert capsys.readouterr().out.count("1 already there, 0 left behind, 1 deleted since") == 2
    with connect() as connection:
        assert "ana" not in repr(execute(connection, f"SELECT * FROM {carried_threads.TABLE}"))


@pytest.fixture
def after(monkeypatch):
    """after(seconds) runs --expire that much later."""

    def expire(seconds):
        clock = SimpleNamespace(time=lambda: time.time() + seconds)
        with monkeypatch.context() as later:
            later.setattr(carried_threads, "time", clock)
            assert main(["--expire"]) == 0

    return expire


@pytest.mark.usefixtures("target")
def test_a_thread_expires_when_its_key_would_have(real_redis, after, capsys):
    ttls = {"soon": 1000, "late": 9000, "comes back": 1000, "never": None}
    for session_id, ttl in ttls.items():
        write(real_redis, session_id, turn("one"))
        if ttl:
            redis.from_url(real_redis).expire(f"message_store:{session_id}", ttl)
    assert main([real_redis]) == 0
    assert "3 of them expire" in capsys.readouterr().out
    one_turn.invoke(carried_threads.graph(), "comes back", "I am back.")

    left = []
    for seconds in (500, 1500, 8500, 9500):
        after(seconds)
        left.append([session_id for session_id in ttls if texts(session_id)])
    assert left == [[*ttls], [*ttls][1:], [*ttls][1:], ["never"]]


def test_a_key_that_was_renewed_is_carried_again_unless_it_was_deleted(real_redis, model, after):
    for session_id in ("ana", "ben"):
        write(real_redis, session_id, turn("one"))
        redis.from_url(real_redis).expire(f"message_store:{session_id}", 1000)
    main([real_redis])
    threads.forget("ben")
    after(1500)
    assert texts("ana") == [] and main([real_redis]) == 0
    assert (texts("ana"), texts("ben")) == (["one", "Noted."], [])


def test_a_password_is_taken_from_the_environment_and_not_from_the_command_line(
    real_postgres, model, monkeypatch, capsys
):
    write(real_postgres, "ana", turn("one"))
    login = real_postgres[len("postgresql://") : real_postgres.index("@") + 1]
    for url in (real_postgres, f"{real_postgres.replace(login, '')}?password=s3cret"):
        monkeypatch.setattr(sys, "argv", ["migrate_histories.py", url])
        with pytest.raises(SystemExit, match="2"):
            main()
        assert "SOURCE_URL" in (error := capsys.readouterr().err) and url not in error
    monkeypatch.setattr(sys, "argv", ["migrate_histories.py"])
    monkeypatch.setenv("SOURCE_URL", real_postgres)
    assert main() == 0 and texts("ana") == ["one", "Noted."]


def test_a_source_behind_a_pooler_is_read_whole_and_stays_writable(pgbouncer, model):
    said = [f"Turn {number}" for number in range(300)]
    write(pgbouncer, "ana", [record for text in said for record in turn(text)])
    assert main([pgbouncer]) == 0 and texts("ana")[::2] == said
    for _ in range(5):
        write(pgbouncer, "ben", turn("one"))


@pytest.mark.parametrize("release", ["e225be8", "cffee4a"])
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_what_a_release_carried_is_read_whole_and_goes_on(
    release, database, sqlite_source, model, request, tmp_path, monkeypatch, capsys
):
    if database == "postgres":
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("real_postgres"))
    extract(release, tmp_path / "release")
    write(sqlite_source, "ana", turn("My order number is 4417."))
    command = [sys.executable, tmp_path / "release/snippets/migrate_histories.py", sqlite_source]
    subprocess.run(command, check=True)

    write(sqlite_source, "ana", turn("two"))
    assert main([sqlite_source]) == 0 and "Messages added: 2." in capsys.readouterr().out
    agent = importlib.reload(importlib.import_module("agent"))
    assert "4417" in agent.chat("ana", "What is my order number?")
    assert texts("ana")[::2] == ["My order number is 4417.", "two", "What is my order number?"]
