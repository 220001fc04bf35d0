"""Peak memory of snippets/migrate_histories.py at 1,000 and at 10,000 sessions, as a ratio.

    python tools/measure_migration.py [sqlite] [redis] [postgres]

Each session has 10 messages of 1,000 characters. The target is a new SQLite file. As a control,
the source is also read into one list, which shows that the measure can tell growth. POSIX only.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import psycopg
import redis

from amnesia_check.stores import PostgresServer, RedisServer

SNIPPETS = Path(__file__).resolve().parent.parent / "snippets"
SIZES, MESSAGES, CHARACTERS = (1_000, 10_000), 10, 1_000
CONTROL = (
    "import os, migrate_histories as m; list(m.legacy_histories.read(os.getenv('SOURCE_URL')))"
)


def rows(sessions: int) -> Iterator[tuple[str, str]]:
    for n in range(sessions * MESSAGES):
        data = {"content": f"Message {n}.".ljust(CHARACTERS, "x")}
        yield f"session-{n // MESSAGES}", json.dumps({"type": ("human", "ai")[n % 2], "data": data})


@contextmanager
def source(kind: str, sessions: int, folder: Path) -> Iterator[str]:
    with ExitStack() as stack:
        if kind == "redis":
            url = stack.enter_context(RedisServer()).new_url()
            client = stack.enter_context(redis.Redis.from_url(url))
            for session_id, record in rows(sessions):
                client.lpush(f"message_store:{session_id}", record)
        else:
            database: Any
            if kind == "sqlite":
                url, key, mark = f"sqlite:///{folder / 'old.db'}", "INTEGER", "?"
                database = sqlite3.connect(folder / "old.db")
            else:
                url, key, mark = stack.enter_context(PostgresServer()).new_url(), "SERIAL", "%s"
                database = psycopg.connect(url)
            with closing(database):
                columns = f"id {key} PRIMARY KEY, session_id TEXT, message TEXT"
                database.execute(f"CREATE TABLE message_store ({columns})")
                insert = f"INSERT INTO message_store (session_id, message) VALUES ({mark}, {mark})"
                database.cursor().executemany(insert, rows(sessions))
                database.commit()
        yield url


def run(arguments: list[str], url: str, folder: Path) -> tuple[float, str]:
    """The peak resident memory of a Python process in MB, and what it printed."""
    environment = os.environ | {"DATABASE_URL": f"sqlite:///{folder / 'new.db'}", "SOURCE_URL": url}
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, cwd=SNIPPETS, env=environment, stdout=subprocess.PIPE) as child:
        assert child.stdout
        output = child.stdout.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments[0]} failed. {output}")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output


def measure(kind: str, sessions: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as name, source(kind, sessions, Path(name)) as url:
        peak, output = run(["migrate_histories.py"], url, Path(name))
        if f"Messages added: {sessions * MESSAGES}." not in output:
            raise SystemExit(f"Not everything was carried. {output}")
        return peak, run(["-c", CONTROL], url, Path(name))[0]


def main() -> None:
    kinds = ["sqlite", "redis", "postgres"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", nargs="*", help=f"any of {', '.join(kinds)}; default: all")
    chosen = parser.parse_args().sources or kinds
    if unknown := set(chosen) - set(kinds):
        parser.error(f"no such source: {', '.join(sorted(unknown))}")
    for kind in chosen:
        small, large = (measure(kind, sessions) for sessions in SIZES)
        for name, a, b in zip(("migration", "control"), small, large, strict=True):
            print(f"{kind:9}{name:10}{a:5.0f} MB -> {b:4.0f} MB, ratio {b / a:.2f}", flush=True)


if __name__ == "__main__":
    main()
