"""Read what RedisChatMessageHistory or SQLChatMessageHistory stored, a session at a time.

Nothing here writes to the source, and only one session is in memory at once.

Needs: pip install langchain-core redis psycopg[binary]
"""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any


@dataclass
class History:
    session_id: str
    records: list[tuple[str, Any]]  # oldest first: where each one is, and its JSON
    problem: str = ""


def read(
    url: str, prefix: str = "message_store:", table: str = "message_store"
) -> Iterator[History]:
    if url.startswith(("redis://", "rediss://", "unix://")):
        return _from_redis(url, prefix)
    if not re.fullmatch(r"\w+", table):
        raise ValueError(f"A table's name is letters, digits and underscores, not {table!r}.")
    url = re.sub(r"^(\w+)\+\w+:", r"\1:", url)  # SQLAlchemy's driver name
    if url.startswith("sqlite:///"):
        return _sessions(_sqlite_rows(url.removeprefix("sqlite:///"), table), table)
    if url.startswith(("postgresql://", "postgres://")):
        return _sessions(_postgres_rows(url, table), table)
    raise ValueError("The source must start with redis://, sqlite:/// or postgresql://.")


def _from_redis(url: str, prefix: str) -> Iterator[History]:
    import redis

    pattern = re.sub(r"([*?\[\]\\])", r"\\\1", prefix) + "*"
    with redis.Redis.from_url(url, socket_timeout=30) as client:
        for key in client.scan_iter(pattern, count=500):
            session_id = key[len(prefix.encode()) :]
            name = f"Redis key {key.decode(errors='backslashreplace')!r}"
            try:
                newest_first: Any = client.lrange(key, 0, -1)
            except redis.ResponseError as error:
                yield _history(session_id, [], f"Cannot read {name}: {error}")
                continue
            numbered = enumerate(reversed(newest_first), start=1)
            if records := [(f"index -{n} of {name}", record) for n, record in numbered]:
                yield _history(session_id, records)


# The stock table has no index on session_id, so a query for each session would read it all each
# time. These two have the database sort it once, and then hold no lock on it.
def _sqlite_rows(path: str, table: str) -> Iterator[Any]:
    file = Path(path.partition("?")[0]).resolve()
    if not file.is_file():
        raise FileNotFoundError(f"There is no SQLite file at {file}.")
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, timeout=30)) as connection:
        connection.text_factory = bytes  # or one row of bad UTF-8 would end the whole query
        connection.execute(f'CREATE TEMP TABLE "sorted rows" AS {_query(table)}')
        yield from connection.execute('SELECT * FROM "sorted rows" ORDER BY rowid')


def _postgres_rows(url: str, table: str) -> Iterator[Any]:
    import psycopg

    with psycopg.connect(url, autocommit=True, connect_timeout=10) as connection:
        connection.execute("SET default_transaction_read_only = on")
        with connection.cursor("histories", withhold=True) as cursor:
            yield from cursor.execute(_query(table))


def _query(table: str) -> str:
    return f'SELECT session_id, id, message FROM "{table}" ORDER BY session_id, id'


def _sessions(rows: Iterable[Any], table: str) -> Iterator[History]:
    for session_id, group in groupby(rows, key=lambda row: row[0]):
        yield _history(session_id, [(f"row {row} of {table}", text) for _, row, text in group])


def _history(session_id: Any, records: list[tuple[str, Any]], problem: str = "") -> History:
    try:
        text = session_id.decode() if isinstance(session_id, bytes) else str(session_id or "")
    except UnicodeDecodeError:
        return History(repr(session_id), records, "Its session id is not UTF-8.")
    if not text and not problem:
        problem = f"Cannot place {records[0][0]}: it has no session id."
    return History(text, records, problem)
