"""An audit against the saver's own list(None), on each store whose server is installed."""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import bench_stores
import labsupport as lab
import redis_saver
from amnesia_check.stores import PostgresServer
from bench_stores import REAL, on_sql
from mongo_server import SAVER, MongoServer

THREADS, LONG, SCANS = 10_000, 1000, 3
Figures = Iterator[tuple[str, float, list[tuple[float, float]], str]]


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def peak_megabytes(url: str, threads: int, findings: int) -> float:
    """What Python allocates in a scan, without the libraries, whose size would hide growth."""
    tracemalloc.start()
    report = lab.audit(url)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    if (report.threads, len(report.findings)) != (threads, findings):
        sys.exit(f"The audit is wrong, so its speed means nothing:\n{report}")
    return peak / 1e6


def memory(name: str, url: str, small_url: str, has_losses: bool) -> Figures:
    lab.audit(small_url)  # it loads the libraries
    sizes = (url, THREADS), (small_url, THREADS // 10)
    many, few = (peak_megabytes(each, size, has_losses * size // REAL) for each, size in sizes)
    yield f"{name}: memory at 10x the threads", 1.5, [(many, few)], "MB"


def measure(name: str, fill: Callable[..., Any], url: str, small_url: str, rounds: int) -> Figures:
    with fill(url, THREADS) as saver, fill(small_url, THREADS // 10):
        yield from memory(name, url, small_url, bool(saver) and "Shallow" not in name)
        if saver:
            listing = seconds(lambda: deque(saver.list(None), maxlen=0))  # once: it takes minutes
            scans = [(seconds(lambda: lab.audit(url)), listing) for _ in range(SCANS)]
            yield f"{name}: scan against list(None)", 0.25, scans, "s"
        if name in ("SQLite", "PostgreSQL"):
            # In turns, since a story takes milliseconds and the machine's speed drifts.
            large, small = (partial(lab.audit, each, "t0") for each in (url, small_url))
            stories = [(seconds(large), seconds(small)) for _ in range(3 * rounds)]
            yield f"{name}: story at 10x the threads", 1.5, stories, "s"


def long_story(file: str) -> Figures:
    with bench_stores.sql_saver(file) as saver:
        graph = bench_stores.graph_on(saver)
        for turn in range(LONG):
            bench_stores.say(graph, 1, f"Note {turn}.")
        listing = seconds(lambda: deque(saver.list(None), maxlen=0))
        stories = [(seconds(lambda: lab.audit(file, "t1")), listing) for _ in range(SCANS)]
        yield f"SQLite: story of {LONG:,} turns against list()", 0.25, stories, "s"


def figures(rounds: int) -> Figures:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        install = [sys.executable, "-m", "uv", "--quiet", "pip", "install", "-p", sys.executable]
        packages = ["--no-deps", "--target", str(folder / "site"), SAVER, *redis_saver.PINS]
        subprocess.run([*install, *packages], check=True)
        sys.path.append(str(folder / "site"))
        deltas = partial(on_sql, layout="deltas")
        for name, fill in {"SQLite": on_sql, "DeltaChannel on SQLite": deltas}.items():
            files = [str(folder / f"{name} {size}.db") for size in ("large", "small")]
            yield from measure(name, fill, files[0], files[1], rounds)  # type: ignore[arg-type]
        if PostgresServer.available():
            server = stack.enter_context(PostgresServer())
            fills: dict[str, Any] = {
                "PostgreSQL": on_sql,
                "DeltaChannel on PostgreSQL": deltas,
                "The server's tables": partial(on_sql, layout="server"),
                "ShallowPostgresSaver": partial(on_sql, layout="shallow"),
                "LangChain.js": bench_stores.in_a_table_of_javascript,
            }
            for name, fill in fills.items():
                yield from measure(name, fill, server.new_url(), server.new_url(), rounds)
        if MongoServer.available():
            with MongoServer() as mongo:
                urls = f"{mongo.url}/large", f"{mongo.url}/small"
                yield from measure("MongoDB", bench_stores.on_mongodb, *urls, rounds)
        serve = partial(bench_stores.on_fakeredis, folder / "site")
        with serve(THREADS) as url, serve(THREADS // 10) as small_url:
            yield from memory("RedisSaver on fakeredis", url, small_url, True)
        yield from long_story(str(folder / "long.db"))
