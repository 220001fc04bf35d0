"""An audit against the saver's own list(None), on SQLite and on PostgreSQL if it is installed."""

import sqlite3
import sys
import tempfile
import time
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import labsupport as lab
from amnesia_check.stores import PostgresServer

THREADS, TURNS, REAL = 10_000, 10, 10  # REAL threads are made by runs, and the rest are copies
Pairs = list[tuple[float, float]]


@contextmanager
def saver_at(url: str) -> Iterator[Any]:
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.checkpoint.sqlite import SqliteSaver

    with (PostgresSaver if "://" in url else SqliteSaver).from_conn_string(url) as saver:
        saver.setup()
        yield saver


def run_threads(saver: Any) -> None:
    """At LangGraph's default durability. In thread 0, one turn is overtaken by another."""
    from concurrent.futures import ThreadPoolExecutor

    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph

    def model(state: MessagesState) -> dict[str, Any]:
        if state["messages"][-1].text == "Note 5 on order 0.":
            with ThreadPoolExecutor() as pool:
                pool.submit(say, 0, "And another thing.").result()
        return {"messages": [AIMessage("Thanks, I have made a note of that.")]}

    def say(thread: int, text: str) -> None:
        graph.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": str(thread)}})

    graph: Any = StateGraph(MessagesState).add_node(model).add_edge(START, "model").compile(saver)
    for thread in range(REAL):
        for turn in range(TURNS):
            say(thread, f"Note {turn} on order {thread}.")


def copy_threads(connection: Any, copies: range) -> None:
    on_sqlite = isinstance(connection, sqlite3.Connection)
    others = ["writes"] if on_sqlite else ["checkpoint_writes", "checkpoint_blobs"]
    real = ", ".join(f"'{thread}'" for thread in range(REAL))
    for table in ["checkpoints", *others]:
        cursor = connection.execute(f"SELECT * FROM {table} LIMIT 0")
        rest = ", ".join(column[0] for column in cursor.description[1:])
        for copy in copies:
            rows = f"SELECT '{copy}-' || thread_id, {rest} FROM {table} WHERE thread_id IN ({real})"
            connection.execute(f"INSERT INTO {table} {rows}")
    connection.commit()
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)" if on_sqlite else "ANALYZE")


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def peak_megabytes(url: str) -> float:
    """What Python allocates in a scan, without the libraries, whose size would hide growth."""
    tracemalloc.start()
    lab.audit(url)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure(url: str, small_url: str, rounds: int) -> Iterator[tuple[str, float, Pairs, str]]:
    with saver_at(url) as saver, saver_at(small_url) as small:
        for each, threads in ((small, THREADS // 10), (saver, THREADS)):
            run_threads(each)
            copy_threads(each.conn, range(1, threads // REAL))
        report = lab.audit(url)
        if (report.threads, len(report.findings)) != (THREADS, THREADS // REAL):
            sys.exit(f"The audit is wrong, so its speed means nothing:\n{report}")
        # In turns, since a story takes milliseconds and the machine's speed drifts.
        large_story, small_story = (partial(lab.audit, each, "0") for each in (url, small_url))
        stories = [(seconds(large_story), seconds(small_story)) for _ in range(3 * rounds)]
        yield "story at 10x the threads", 1.5, stories, "s"
        few_peak = peak_megabytes(small_url)
        yield "memory at 10x the threads", 1.5, [(peak_megabytes(url), few_peak)], "MB"
        listing = seconds(lambda: deque(saver.list(None), maxlen=0))  # once, as it takes minutes
        scans = [(seconds(lambda: lab.audit(url)), listing) for _ in range(rounds)]
        yield "scan against list(None)", 0.25, scans, "s"


def figures(rounds: int) -> Iterator[tuple[str, float, Pairs, str]]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stores = {"SQLite": (str(folder / "large.db"), str(folder / "small.db"))}
        if PostgresServer.available():
            server = stack.enter_context(PostgresServer())
            stores["PostgreSQL"] = server.new_url(), server.new_url()
        for name, urls in stores.items():
            for what, target, pairs, unit in measure(*urls, rounds):
                yield f"{name}: {what}", target, pairs, unit
