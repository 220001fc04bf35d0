"""Large stores for the audit's benchmark. A few threads are made by runs, and then copied."""

import json
import re
import sqlite3
import subprocess
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, TypedDict

from redis_saver import redis_saver

TURNS, REAL = 10, 10


def graph_on(saver: Any, has_deltas: bool = False) -> Any:
    """In thread 0, one turn is overtaken by another."""
    from langchain_core.messages import AIMessage
    from langgraph.channels import DeltaChannel
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.graph.message import _messages_delta_reducer

    def model(state):  # type: ignore[no-untyped-def]  # LangGraph would take a type for its schema
        if state["messages"][-1].text == "Note 0 on order 0.":
            with ThreadPoolExecutor() as pool:
                pool.submit(say, graph, 0, "And another thing.").result()
        return {"messages": [AIMessage("Thanks, I have made a note of that.")]}

    class Deltas(TypedDict):
        messages: Annotated[list, DeltaChannel(_messages_delta_reducer, snapshot_frequency=50)]

    builder: Any = StateGraph(Deltas if has_deltas else MessagesState)
    graph = builder.add_node(model).add_edge(START, "model").compile(saver)
    return graph


def say(graph: Any, thread: int, text: str) -> None:
    graph.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": f"t{thread}"}})


def run_threads(saver: Any, has_deltas: bool = False, turns: int = TURNS) -> None:
    """At LangGraph's default durability."""
    graph = graph_on(saver, has_deltas)
    for thread in range(REAL):
        for turn in range(turns):
            say(graph, thread, f"Note {turn} on order {thread}.")


@contextmanager
def sql_saver(url: str, is_shallow: bool = False) -> Iterator[Any]:
    from langgraph.checkpoint.postgres import PostgresSaver, ShallowPostgresSaver
    from langgraph.checkpoint.sqlite import SqliteSaver

    warnings.filterwarnings("ignore", "ShallowPostgresSaver")
    kind: Any = ShallowPostgresSaver if is_shallow else PostgresSaver
    with (kind if "://" in url else SqliteSaver).from_conn_string(url) as saver:
        saver.setup()
        yield saver


@contextmanager
def on_sql(url: str, threads: int, layout: str = "") -> Iterator[Any]:
    with sql_saver(url, layout == "shallow") as saver:
        run_threads(saver, layout == "deltas")
        connection = saver.conn
        on_sqlite = isinstance(connection, sqlite3.Connection)
        others = ["writes"] if on_sqlite else ["checkpoint_writes", "checkpoint_blobs"]
        real = ", ".join(f"'t{thread}'" for thread in range(REAL))
        for table in ["checkpoints", *others]:
            cursor = connection.execute(f"SELECT * FROM {table} LIMIT 0")
            columns = [column[0] for column in cursor.description]
            for copy in range(1, threads // REAL):
                rows = f"SELECT '{copy}-' || {', '.join(columns)} FROM {table}"
                connection.execute(f"INSERT INTO {table} {rows} WHERE thread_id IN ({real})")
            if layout == "server":
                ids = (f"ALTER {c} TYPE uuid USING {c}::uuid" for c in columns[1:] if "_id" in c)
                changes = ", ".join(["ALTER thread_id TYPE uuid USING md5(thread_id)::uuid", *ids])
                connection.execute(f"ALTER TABLE {table} {changes}")
        connection.commit()
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)" if on_sqlite else "ANALYZE")
        yield saver


@contextmanager
def on_mongodb(url: str, threads: int) -> Iterator[Any]:
    kind = import_module("langgraph.checkpoint.mongodb").MongoDBSaver
    with kind.from_conn_string(url, url.rpartition("/")[2]) as saver:
        run_threads(saver)
        for collection in (saver.checkpoint_collection, saver.writes_collection):
            real = list(collection.find({}, {"_id": False}))
            for copy in range(1, threads // REAL):
                collection.insert_many(d | {"thread_id": f"{copy}-{d['thread_id']}"} for d in real)
        yield saver


@contextmanager
def in_a_table_of_javascript(url: str, threads: int) -> Iterator[None]:
    """The rows of LangChain.js, with the sessions' turns mixed."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"""CREATE TABLE n8n_chat_histories (
                id SERIAL PRIMARY KEY, session_id VARCHAR(255), message JSONB);
            INSERT INTO n8n_chat_histories (session_id, message)
            SELECT thread, jsonb_build_object(
                'type', (ARRAY['human', 'ai'])[number % 2 + 1], 'content', 'Note ' || number,
                'additional_kwargs', '{{}}'::jsonb, 'response_metadata', '{{}}'::jsonb)
            FROM generate_series(0, {2 * TURNS - 1}) number, generate_series(1, {threads}) thread
            ORDER BY number, thread""")
    yield


@contextmanager
def on_fakeredis(packages: Path, threads: int) -> Iterator[str]:
    """Its URL. It runs in another process, whose memory is not the audit's."""
    command = [sys.executable, __file__, str(packages), str(threads)]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as server:
        yield server.stdout.readline().strip() if server.stdout else ""


def _serve_fakeredis(threads: int) -> None:
    from amnesia_check.stores.embedded import EmbeddedRedis

    saver = redis_saver("RedisSaver", url := EmbeddedRedis().url)
    run_threads(saver, turns=1)
    client, commands = saver._redis, []
    for key in map(bytes.decode, client.keys()):
        if (kind := client.type(key)) == b"string":
            commands.append(["SET", key, client.get(key).decode()])
        elif kind == b"zset":
            commands += [["ZADD", key, "0", each.decode()] for each in client.zrange(key, 0, -1)]
        else:
            commands.append(["JSON.SET", key, "$", json.dumps(client.json().get(key))])
    for copy in range(1, threads // REAL):
        pipeline = client.pipeline(transaction=False)
        for command in commands:
            renamed = (re.sub(r'(?<=[:"])t(?=\d[:"])', f"{copy}-t", part) for part in command)
            pipeline.execute_command(*renamed)
        pipeline.execute()
    print(url, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    _serve_fakeredis(int(sys.argv[2]))
