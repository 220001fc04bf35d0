"""On each store, real runs make a hundred healthy threads and some damaged ones."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, TypedDict
from uuid import UUID

import psycopg
import pymongo
import pytest
import redis
from filelock import FileLock
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.postgres import ShallowPostgresSaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES, _messages_delta_reducer
from langgraph.types import Overwrite

import redis_saver
from amnesia_check.audit import checkpoints
from amnesia_check.audit.database import open_postgres, open_sqlite
from amnesia_check.audit.progress import Progress
from amnesia_check.audit.sql_checkpoints import SqlSaver
from apart import GEMINI, installed_apart
from audit import runs
from audit.runs import SECRET, Talk, agent, audit, kinds, write_faults, write_healthy
from labsupport import LabError
from mongo_server import SAVER, MongoServer
from real_servers import start_or_skip
from repair_threads import repair

HERE = Path(__file__).parent
NODE = "@langchain/community@1.1.29", "@langchain/core@1.5.0", "@langchain/redis@1.1.2", "pg@8"


def assert_finds(url, expected, contents):
    before, report = contents(), audit(url)
    assert kinds(report) == {name: found for name, found in expected.items() if found}
    assert (report.threads, report.not_read) == (len(expected), [])
    outputs = [report]
    for name in [name for name, found in expected.items() if found][:3]:
        outputs.append(one := audit(url, name))
        assert kinds(one) == {name: expected[name]} and json.loads(one.to_json())["story"]
    assert not any(SECRET in f"{r!r} {r.to_json()} {r._repr_html_()}" for r in outputs)
    with pytest.raises(LabError, match="no thread 'zoe'"):
        audit(url, "zoe")
    assert contents() == before
    return report


def assert_reads_only_the_new(url, since, new):
    report = audit(url, since=since)
    assert (report.threads, kinds(report)) == (1, new)


def in_postgres(url):
    def contents():
        with psycopg.connect(url) as owner:
            tables = owner.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
            query = "SELECT t::text FROM {} t ORDER BY 1"
            return {t: owner.execute(query.format(t)).fetchall() for (t,) in tables.fetchall()}

    return contents


def in_redis(url):
    def contents():
        with redis.from_url(url) as client:
            pipeline, keys = client.pipeline(transaction=False), sorted(client.keys())
            for key in keys:
                pipeline.dump(key)
            return keys, pipeline.execute()

    return contents


def without_branches(expected):
    """A shallow saver keeps no dead branch."""
    found = {name: [k for k in each if k != "lost_turn"] for name, each in expected.items()}
    return found | {"double click": []}


def python_with(*folders):
    path = [*sys.path, *map(str, folders)]
    run = "import runpy, sys; sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
    return [sys.executable, "-c", f"import sys; sys.path[:] = {path!r}; {run}"]


@pytest.mark.installs
def test_deepagents(request, tmp_path):
    deep = installed_apart(request, "deepagents==0.7.32", "wcmatch==13.0", "bracex==3.2.4")
    command, file = python_with(deep, installed_apart(request, *GEMINI)), tmp_path / "deep.db"
    expected, length = json.loads(
        subprocess.check_output([*command, HERE / "on_deepagents.py", file])
    )
    report = assert_finds(file, expected, file.read_bytes)
    [largest, *_] = json.loads(report.to_json())["summary"]["largest"]
    assert largest == {"thread": "past a snapshot", "messages": length} and length == 54


class Deltas(TypedDict):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer, snapshot_frequency=4)]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_delta_channel_is_rebuilt_as_its_graph_rebuilds_it(url, saver, durability):
    graph = agent(saver, Deltas)
    talk = Talk(graph, "ana", {"durability": durability}).say("a", "track").during("b", "c")
    earlier, [first, *_] = talk.state.config, talk.state.values["messages"]
    for change in ([RemoveMessage(first.id)], AIMessage("Hi", id="1"), [AIMessage("Ho", id="1")]):
        graph.update_state(talk.config, {"messages": change}, "model")
    talk.say("d").send({"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), ("user", "e")]})
    talk.say("f").send({"messages": Overwrite([first])})
    talk.say("g").send({"messages": [("user", "h")]}, earlier)
    with open_postgres(url) if "://" in url else open_sqlite(Path(url)) as database:
        [tree] = checkpoints.trees(SqlSaver(database, database.tables()[0]), Progress())
        rebuilt = {c.id: [m.text for m in c.messages] for c in tree.each(sorted(tree.parents))}
    assert rebuilt == {
        state.config["configurable"]["checkpoint_id"]: [m.text for m in state.values["messages"]]
        for state in graph.get_state_history(talk.config)
    }


def test_a_delta_channel_that_was_pruned_is_never_clean(url, saver):
    Talk(agent(saver, Deltas), "ana", {}).say("a")
    saver.conn.execute("DELETE FROM checkpoints WHERE parent_checkpoint_id IS NULL")
    saver.conn.commit()
    [found] = audit(url).findings
    assert found.kind == "unreadable" and "DeltaChannel" in found.evidence


@pytest.mark.filterwarnings("ignore:ShallowPostgresSaver")
def test_a_shallow_saver_on_postgres(real_postgres):
    with ShallowPostgresSaver.from_conn_string(real_postgres) as saver:
        saver.setup()
        expected = write_healthy(agent(saver), durability="exit")
        since = datetime.now(UTC)
        Talk(agent(saver), "new", {}).say("broken")
        assert_reads_only_the_new(real_postgres, since, new := {"new": ["unanswered_tool_call"]})
        expected |= new | without_branches(write_faults(saver))
    report = assert_finds(real_postgres, expected, in_postgres(real_postgres))
    assert "may have left no trace" in repr(report)


def test_the_tables_of_langgraphs_server(real_postgres):
    """The server cannot be had, so PostgresSaver's rows are put in the columns that it has."""
    with runs.saver_at(real_postgres) as saver:
        expected = write_healthy(agent(saver), durability="exit")
        expected |= write_faults(saver)
        since = datetime.now(UTC)
        Talk(agent(saver), "new", {}).say("broken")
        for table, columns in {
            "checkpoints": ["checkpoint_id", "parent_checkpoint_id"],
            "checkpoint_writes": ["checkpoint_id", "task_id"],
            "checkpoint_blobs": [],
        }.items():
            changes = [f"ALTER {column} TYPE uuid USING {column}::uuid" for column in columns]
            changes.append("ALTER thread_id TYPE uuid USING md5(thread_id)::uuid")
            saver.conn.execute(f"ALTER TABLE {table} {', '.join(changes)}")
        saver.conn.execute("ALTER TABLE checkpoints DROP type, ADD run_id uuid")

    def as_uuids(threads):
        return {str(UUID(hashlib.md5(n.encode()).hexdigest())): k for n, k in threads.items()}

    new = as_uuids({"new": ["unanswered_tool_call"]})
    assert_finds(real_postgres, as_uuids(expected) | new, in_postgres(real_postgres))
    assert_reads_only_the_new(real_postgres, since, new)


@pytest.mark.installs
def test_mongodb(request, monkeypatch):
    monkeypatch.syspath_prepend(installed_apart(request, SAVER))
    from langgraph.checkpoint.mongodb import MongoDBSaver

    def add_user(client, name, **rights):
        client.admin.command("createUser", name, pwd="word", **rights)
        return server.url.replace("//", f"//{name}:word@")

    with start_or_skip(MongoServer, auth=True) as server, ExitStack() as stack:
        with pymongo.MongoClient(server.url) as first:
            client = pymongo.MongoClient(add_user(first, "owner", roles=["root"]))
        stack.enter_context(client)
        url = add_user(client, "reader", roles=[{"role": "read", "db": "checkpointing_db"}])
        with pytest.raises(LabError, match="no collection of"):
            audit(url)
        saver = MongoDBSaver(client)
        expected = write_healthy(agent(saver), durability="exit") | write_faults(saver)
        own_names = MongoDBSaver(client, "checkpointing_db", "deltas", "deltas_written")
        saver.writes_collection.rename("checkpoint_writes_aio")
        saver.checkpoint_collection.rename("checkpoints_aio")
        since = datetime.now(UTC)
        Talk(agent(own_names, Deltas), "new", {}).say("a", "b", "c").during("d", "e")
        expected["new"] = ["lost_turn"]

        assert_finds(url, expected, lambda: saver.db.command("dbHash")["md5"])
        assert_reads_only_the_new(url, since, {"new": ["lost_turn"]})
        repair(agent(own_names, Deltas), audit(url, "new").to_json(), write=True, lock=nullcontext)
        assert audit(url, "new").passed
        saver.db["chats"].insert_one({"SessionId": "ana", "History": "{}"})
        assert [each.name for each in audit(url).not_read] == ["checkpointing_db.chats"]
        with pytest.raises(LabError, match="Authentication failed") as refusal:
            audit(url.replace("word", "wrong-word"))
        assert "wrong-word" not in str(refusal.value)


def test_the_driver_that_mongodb_needs_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymongo", None)
    with pytest.raises(LabError, match="pip install pymongo"):
        audit("mongodb://127.0.0.1")


@pytest.mark.installs
def test_the_savers_of_redis(request):
    command = [*python_with(installed_apart(request, *redis_saver.PINS)), HERE / "on_redis.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        url, expected = json.loads(writer.stdout.readline())
        assert_finds(url, expected, in_redis(url))
        assert audit(url, since="0s").threads == 0
        url, expected = json.loads(writer.stdout.readline())
        report = assert_finds(url, without_branches(expected), in_redis(url))
        assert {finding.store for finding in report.findings} == {"shop:cp"}


@pytest.mark.installs
def test_the_histories_of_langchain_js(request, real_postgres, real_redis):
    if not (npm := shutil.which("npm")):
        pytest.skip("needs Node.js and npm")
    folder = request.config.cache.mkdir("-".join(NODE).replace("/", "-"))
    with FileLock(f"{folder}.lock"):
        if not (folder / "complete").exists():
            options = "--ignore-scripts --legacy-peer-deps --no-audit --no-fund --loglevel=error"
            subprocess.run(
                [npm, "install", "--prefix", folder, *options.split(), *NODE], check=True
            )
            (folder / "complete").touch()
        script = shutil.copy(HERE / "on_node.mjs", folder)
    settings = os.environ | {"DATABASE_URL": real_postgres, "REDIS_URL": real_redis}
    subprocess.run(["node", script], env=settings, check=True)

    expected = {f"healthy {number}": [] for number in range(100)} | {
        "overlap": ["out_of_order"],
        "tool failed": ["unanswered_tool_call"],
        "asked for twice": ["tool_ran_twice"],
        "saved again": ["doubled"],
    }
    assert_finds(real_postgres, expected, in_postgres(real_postgres))
    assert_finds(real_redis, expected, in_redis(real_redis))
