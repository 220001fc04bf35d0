"""An audit changes nothing, runs nothing, gives nothing away, and says what it could not read."""

import json
import os
import random
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from urllib.parse import urlsplit
from uuid import uuid4

import ormsgpack
import psycopg
import pytest
import redis
from langchain_core.messages import HumanMessage, message_to_dict
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from amnesia_check.audit import checkpoints, graphs, progress, records
from audit.runs import SECRET, Talk, agent, audit, kinds, saver_at
from labsupport import LabError
from labsupport.cli import main
from small_graphs import Reversed

PASSWORD = "pw-Zq7xx"


def fill(url):
    with saver_at(url) as saver:
        Talk(agent(saver), "ana", {}).say("one").during("slow", "fast")
        Talk(agent(saver), "ben", {}).say("one", "track")
    return url


@pytest.fixture
def file(tmp_path):
    return fill(tmp_path / "a 100% #1?.db")


def change(file, statement, *values):
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute(statement, values)


def refusal(capsys, *arguments):
    assert main(list(map(str, arguments))) == 2
    out, err = capsys.readouterr()
    assert not out and err.count("\n") == 1 and PASSWORD[3:] not in err
    return err


def test_the_command(file, capsys):
    assert main(["audit", str(file), "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["version"], report["threads"]) == (1, 2)
    [finding] = report["findings"]
    assert finding.keys() >= {"thread", "kind", "evidence", "lesson", "store"}
    assert (finding["thread"], finding["lesson"]) == ("ana", "03_two_messages_at_once")
    assert (
        main(["audit", file.as_uri().replace("file://", "sqlite+aiosqlite:///"), "--thread", "ben"])
        == 0
    )
    assert SECRET not in capsys.readouterr().out
    for more in ([], ["--json"], ["--thread", "ana"]):
        assert main(["audit", str(file), "--show-text", *more]) == 1
        assert f"fast {SECRET}" in capsys.readouterr().out


def test_a_sqlite_file_and_its_folder_are_unchanged(file):
    before = file.read_bytes()
    assert not audit(file).passed and not audit(file, "ana").passed
    assert file.read_bytes() == before
    assert list(file.parent.iterdir()) == [file]


def test_a_bot_may_start_to_write_during_a_scan(file, monkeypatch):
    judge = graphs.judge
    with closing(sqlite3.connect(file, timeout=0, check_same_thread=False)) as connection:

        def write_then_judge(tree, **options):
            from langgraph.checkpoint.sqlite import SqliteSaver

            if tree.name == "ana":
                Talk(agent(SqliteSaver(connection)), "ben", {}).say("refund")
            assert connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()[0] == 0
            return judge(tree, **options)

        monkeypatch.setattr(checkpoints, "PAGE", 1)
        monkeypatch.setattr(graphs, "judge", write_then_judge)
        assert kinds(audit(file)) == {"ana": ["lost_turn"], "ben": ["paused"]}


def test_a_role_with_only_select(real_postgres, capsys, monkeypatch):
    role, parts, judge = f"reader_{uuid4().hex}", urlsplit(fill(real_postgres)), graphs.judge
    url = f"postgresql://{role}:{PASSWORD}@127.0.0.1:{parts.port}{parts.path}"
    with psycopg.connect(real_postgres, autocommit=True) as owner:
        owner.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
        owner.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
        owner.execute(f'REVOKE TEMPORARY ON DATABASE "{parts.path[1:]}" FROM PUBLIC')
        assert "permission denied" in refusal(capsys, "audit", url)
        owner.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")

        def judge_outside_a_transaction(tree, **options):
            query = "SELECT state FROM pg_stat_activity WHERE usename = %s"
            assert set(owner.execute(query, [role])) == {("idle",)}
            return judge(tree, **options)

        monkeypatch.setattr(graphs, "judge", judge_outside_a_transaction)
        assert kinds(audit(url)) == kinds(audit(url, "ana")) == {"ana": ["lost_turn"]}

        owner.execute("ALTER TABLE checkpoints ENABLE ROW LEVEL SECURITY")
        owner.execute("CREATE POLICY some_rows ON checkpoints USING (thread_id = 'ben')")
        assert "row-level security" in refusal(capsys, "audit", url)
    wrong = url.replace(PASSWORD, f"{PASSWORD}2")
    assert "password authentication failed" in refusal(capsys, "audit", wrong)


def test_a_redis_user_who_may_only_read(real_redis, capsys, monkeypatch):
    client, parts, user = redis.from_url(real_redis), urlsplit(real_redis), uuid4().hex
    client.lpush("message_store:ana", json.dumps(message_to_dict(HumanMessage("Hi"))))
    client.execute_command("ACL", "SETUSER", user, "on", f">{PASSWORD}", "~*", "+@read", "+select")
    url = f"redis://{user}:{PASSWORD}@127.0.0.1:{parts.port}{parts.path}"
    assert audit(url).threads == 1
    client.execute_command("ACL", "SETUSER", user, "-memory")
    monkeypatch.setenv("AUDIT_URL", url)
    assert main(["audit", "--json"]) == 0 and json.loads(capsys.readouterr().out)["threads"] == 1
    assert "password" in refusal(capsys, "audit", url.replace(PASSWORD, f"{PASSWORD}2"))


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("postgresql://me:{}@127.0.0.1:{}/shop", "refused"),
        ("postgresql+asyncpg://me@127.0.0.1:{1}/shop?password={0}&ssl=false", "refused"),
        ("redis://:{}@127.0.0.1:{}/0", "refused"),
        ("postgresql://me:a/{}@127.0.0.1:{}/shop", "percent-encoded"),
        ("postgresql://me:a@{}@127.0.0.1:{}/shop", "percent-encoded"),
        ("postgresql://me:{}%zz@127.0.0.1:{}/shop", "percent-encoded"),
        ("mysql://me:{}@127.0.0.1:{}/shop", "Give a SQLite file"),
        ("password={} host=127.0.0.1 port={}", "refused"),
        ("host=127.0.0.1 password=my {} port={}", "in quotes"),
        ("postgresql://me:{0}@127.0.0.1:{1},127.0.0.1:{1}/shop", "refused"),
        ("mongodb://me:{}@127.0.0.1:{}/shop?serverSelectionTimeoutMS=1", "Cannot use the server"),
        ("mongodb://me:a/{}@127.0.0.1:{}/shop", "percent-encoded"),
    ],
)
def test_a_server_that_is_down_or_a_bad_url(form, words, capsys):
    with socket.socket() as ours:  # bound, and not listening
        ours.bind(("127.0.0.1", 0))
        assert words in refusal(capsys, "audit", form.format(PASSWORD, ours.getsockname()[1]))


def test_bad_files(file, tmp_path, capsys, real_postgres):
    assert "No such file" in refusal(capsys, "audit", f"sqlite:///{tmp_path}/gone.db")
    assert not (tmp_path / "gone.db").exists()
    assert "is a folder" in refusal(capsys, "audit", tmp_path)
    assert "not a SQLite database" in refusal(capsys, "audit", __file__)
    change(tmp_path / "shop.db", "CREATE TABLE orders (id)")
    for place in (tmp_path / "shop.db", real_postgres):
        assert "has no table of" in refusal(capsys, "audit", place)
    assert "no thread 'zoe'" in refusal(capsys, "audit", file, "--thread", "zoe")
    for place in (file, f"postgresql://me:{PASSWORD}@127.0.0.1/shop"):
        assert "labsupport audit" in refusal(capsys, "diagnose", place)
    os.truncate(file, file.stat().st_size // 2)
    assert "malformed" in refusal(capsys, "audit", file)


@pytest.mark.parametrize(
    "damage",
    [
        "checkpoint = x'c1'",
        "checkpoint = NULL",
        "checkpoint = x'90'",
        "metadata = 'x'",
        "type = NULL",
    ],
)
def test_the_scan_goes_on_past_a_damaged_record(file, damage):
    change(file, f"UPDATE checkpoints SET {damage} WHERE thread_id = 'ana'")
    assert (kinds(report := audit(file)), report.threads) == ({"ana": ["unreadable"]}, 2)


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM checkpoint_blobs",
        "UPDATE checkpoint_blobs SET blob = '\\xc1'",
        "UPDATE checkpoints SET checkpoint = '[]'",
    ],
)
def test_the_scan_goes_on_past_a_damaged_blob(real_postgres, damage):
    with psycopg.connect(fill(real_postgres), autocommit=True) as owner:
        owner.execute(f"{damage} WHERE thread_id = 'ben'")
    assert kinds(audit(real_postgres)) == {"ana": ["lost_turn"], "ben": ["unreadable"]}


def test_no_changed_byte_ends_the_scan(file):
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA synchronous = off")
        rows = connection.execute("SELECT rowid, checkpoint FROM checkpoints").fetchall()
        update, chance = "UPDATE checkpoints SET checkpoint = ? WHERE rowid = ?", random.Random(17)
        for _ in range(40):
            for row, record in rows:
                changed = bytearray(record)
                changed[chance.randrange(len(changed))] = chance.randrange(256)
                connection.execute(update, (changed, row))
            connection.commit()
            assert json.loads(audit(file).to_json())["threads"] == 2
            assert audit(file, "ana", show_text=True)._repr_html_()


def test_encrypted_records_are_named(url, saver):
    plain, saver.serde = saver.serde, EncryptedSerializer(Reversed())
    Talk(agent(saver), "ana", {}).say("one")
    with pytest.raises(LabError, match="is encrypted"):
        audit(url)
    saver.serde = plain
    Talk(agent(saver), "ben", {}).say("one")
    assert kinds(audit(url)) == {"ana": ["unreadable"]}


@pytest.mark.installs
def test_the_key_of_our_snippets_opens_them(url, saver, tmp_path, monkeypatch):
    install = ["-m", "uv", "--quiet", "pip", "install", "-p", sys.executable, "pycryptodome"]
    subprocess.run([sys.executable, *install, "--target", tmp_path / "more"], check=True)
    monkeypatch.syspath_prepend(tmp_path / "more")
    monkeypatch.setenv("LANGGRAPH_AES_KEY", "k" * 16)
    saver.serde = EncryptedSerializer.from_pycryptodome_aes()
    Talk(agent(saver), "ana", {}).say("broken")
    assert kinds(audit(url)) == {"ana": ["unanswered_tool_call"]}
    monkeypatch.setenv("LANGGRAPH_AES_KEY", "another key")
    with pytest.raises(LabError, match="does not open it"):
        audit(url)


def test_nothing_that_a_record_names_is_called(tmp_path):
    made = tmp_path / "made"
    named = ormsgpack.packb(ormsgpack.Ext(0, ormsgpack.packb(["os", "mkdir", str(made)])))
    as_json = {"lc": 2, "type": "constructor", "id": ["os", "mkdir"], "args": [str(made)]}
    records.load("msgpack", named)
    records.load("json", json.dumps(as_json).encode())
    with pytest.raises(records.Unsupported, match="never unpickles"):
        records.load("pickle", b"N.")
    assert not made.exists()
    JsonPlusSerializer(allowed_msgpack_modules=[("os", "mkdir")]).loads_typed(("msgpack", named))
    assert made.exists()  # so the record was a live one


def test_stored_text_stays_text(tmp_path):
    text = "<img src=x>\x1b[2J\r\nforged\u202e"
    with saver_at(tmp_path / "bot.db") as saver:
        Talk(agent(saver), text, {}).say("one").during("slow", text)
    for thread in (None, text):
        report = audit(tmp_path / "bot.db", thread, show_text=True)
        assert "<img" not in report._repr_html_() and "&lt;img" in report._repr_html_()
        assert not {"\x1b", "\r", "\u202e"} & set(repr(report)) and "\nforged" not in repr(report)
        assert json.loads(report.to_json())["findings"][0]["lost"][0]["text"].startswith(text)


def test_a_long_scan_shows_progress(file, monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS", 0)
    main(["audit", str(file)])
    assert not capsys.readouterr().err
    monkeypatch.setattr(progress, "LEAST", 1)
    main(["audit", str(file), "--json"])
    out, err = capsys.readouterr()
    assert "Read 2 threads" in err and json.loads(out)
    main(["audit", str(file), "--thread", "ben"])
    assert "checkpoints of thread 1" in capsys.readouterr().err


def test_drivers_are_imported_only_when_needed(file):
    program = f"""import sys, labsupport, labsupport.cli
assert callable(labsupport.audit) and not {{"langgraph", "psycopg", "redis"}} & set(sys.modules)
sys.modules["langgraph"] = None
sys.exit(labsupport.cli.main(["audit", {str(file)!r}]))"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 2 and "pip install -U langgraph-checkpoint" in done.stderr
