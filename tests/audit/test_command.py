"""The command's addresses, its page and its JSON, and a store that it can read only in part."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from urllib.parse import urlsplit
from uuid import uuid4

import psycopg
import pytest
import redis
from langchain_core.messages import message_to_dict
from langgraph.store.sqlite import SqliteStore

from amnesia_check.checks.plan import Plan
from audit.runs import SECRET, Talk, agent, kinds, saver_at
from audit.test_histories import messages, push
from audit.test_safety import PASSWORD, fill
from labsupport import LabError, audit
from labsupport.cli import main
from real_servers import logged_in

HIT = {"ana": ["lost_turn"]}


@pytest.fixture
def file(tmp_path):
    return fill(tmp_path / "shop.db")


def add_history(connection, table, ids, mark="?"):
    for row, message in zip(ids, messages("a()AbB"), strict=False):
        record = json.dumps(message_to_dict(message))
        connection.execute(f"INSERT INTO {table} VALUES ({mark}, 'cho', {mark})", (row, record))


def test_a_history_whose_ids_are_uuids_is_refused(url, saver):
    saver.conn.execute("CREATE TABLE chats (id TEXT PRIMARY KEY, session_id TEXT, message TEXT)")
    ids = sorted((str(uuid4()) for _ in range(6)), reverse=True)
    add_history(saver.conn, "chats", ids, "%s" if "://" in url else "?")
    saver.conn.commit()
    with pytest.raises(LabError, match="chats. .* order is unknown"):
        audit(url, "cho")
    Talk(agent(saver), "ana", {}).say("one")
    report = audit(url)
    assert (report.threads, report.findings, report.passed) == (1, [], False)
    assert "Not read: chats" in repr(report) and main(["audit", url]) == 2


def test_the_rest_is_read_beside_a_table_that_cannot_be(real_postgres):
    role, parts = f"reader_{uuid4().hex}", urlsplit(fill(real_postgres))
    url = f"postgresql://{role}:{PASSWORD}@127.0.0.1:{parts.port}{parts.path}"
    with psycopg.connect(real_postgres, autocommit=True) as owner:
        owner.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA other")
        for table in ("message_store", "log", "private", "other.chats"):
            owner.execute(f"CREATE TABLE {table} (id INT, session_id TEXT, message TEXT)")
        add_history(owner, "message_store", range(6), "%s")
        owner.execute("INSERT INTO log VALUES (1, 'ana', 'started')")
        owner.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
        owner.execute(f"REVOKE SELECT ON private FROM {role}")
        report = audit(url)
        assert (kinds(report), report.threads) == (HIT, 3)
        unread = json.loads(report.to_json())["summary"]["not_read"]
        assert [each["name"] for each in unread] == ["other.chats", "log", "private"]
        assert "permission denied" in unread[2]["reason"] and audit(url, "ben").passed

        owner.execute(f"REVOKE SELECT ON checkpoint_writes FROM {role}")
        report = audit(url)
        assert (report.threads, report.findings, report.passed) == (1, [], False)


def test_keys_that_cannot_be_read_are_named(real_redis):
    client, user = redis.from_url(real_redis), uuid4().hex
    for key in ("message_store:ana", "shop:ben"):
        push(client, key, "aA")
    client.hset("checkpoint$ana$$1", "checkpoint", "of a saver of the bot's own")
    rights = ["~message_store:*", "~checkpoint*", "+@read", "+select"]
    client.execute_command("ACL", "SETUSER", user, "on", ">word", *rights)
    report = audit(logged_in(real_redis, user))
    assert {each.name for each in report.not_read} == {"shop:*", "checkpoint$*"}
    assert (report.threads, report.passed) == (1, False)


FORMS = [
    "postgresql://lab:{word}@127.0.0.1:{down},127.0.0.1:{up}/{name}?target_session_attrs=any",
    "postgresql+psycopg://lab:{word}@/{name}?host=127.0.0.1:{down}&host=127.0.0.1:{up}",
    "postgresql+asyncpg://lab:{word}@127.0.0.1:{up}/{name}?ssl=false&timeout=5"
    "&prepared_statement_cache_size=0&statement_cache_size=0&search_path=public, other",
    "host=127.0.0.1,127.0.0.1 port={down},{up} dbname = {name} user=lab password='{word}'",
]


def test_an_address_is_read_as_its_driver_reads_it(real_postgres):
    parts = urlsplit(fill(real_postgres))
    with socket.socket() as ours:  # bound, and not listening
        ours.bind(("127.0.0.1", 0))
        ports = {"down": ours.getsockname()[1], "up": parts.port}
        for form in FORMS:
            address = form.format(word=parts.password, name=parts.path[1:], **ports)
            assert kinds(audit(address)) == HIT
            named = [("127.0.0.1", port) for name, port in ports.items() if name in form]
            assert Plan("bot.py", database_url=address).allowed() == named
    with pytest.raises(LabError, match="public.checkpoints. Its schema is not on the search path"):
        audit(f"{real_postgres}?search_path=other")
    with pytest.raises(LabError, match='unrecognized configuration parameter "sslmod"'):
        audit(f"{real_postgres}?sslmod=disable")


@pytest.mark.parametrize("ends", [["-wal"], ["-wal", "-shm"]])
def test_nothing_is_written_beside_a_copy_with_its_log(file, tmp_path, ends):
    (folder := tmp_path / "evidence").mkdir()
    with saver_at(file) as saver:
        Talk(agent(saver), "only in the log", {}).say("broken")
        for end in ["", *ends]:
            shutil.copy(f"{file}{end}", folder)

    def contents():
        return {each: (each.read_bytes(), each.stat().st_mtime_ns) for each in folder.iterdir()}

    before = contents()
    assert kinds(audit(folder / file.name)) == HIT | {"only in the log": ["unanswered_tool_call"]}
    assert contents() == before


def test_a_reader_who_has_left_causes_no_traceback(file):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "labsupport", "audit", file]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_store_beside_the_threads_is_mentioned(file):
    assert "LangGraph store" not in repr(audit(file))
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        SqliteStore(connection).setup()
    report = audit(file)
    assert (
        "LangGraph store" in repr(report) and json.loads(report.to_json())["summary"]["has_store"]
    )


def test_the_page_draws_the_damaged_threads(file, tmp_path, capsys):
    with saver_at(file) as saver:
        Talk(agent(saver), "<script>", {}).say("broken")
    assert main(["audit", str(file), "--html", str(page := tmp_path / "report.html")]) == 1
    html = page.read_text("utf-8")
    assert "Thread ana" in html and "Dead branches" in html and "Thread ben" not in html
    assert SECRET not in html and "<script" not in html and "lost_turn" in capsys.readouterr().out
    before = file.read_bytes()
    assert main(["audit", str(file), "--html", str(file)]) == 2 and file.read_bytes() == before
