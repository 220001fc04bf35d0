"""Read what LangChain's Redis, SQL and PostgreSQL chat histories stored, a session at a time.

The Redis class is that of langchain-community, on a server or a cluster. A session of the class in
langchain-redis comes with a problem and no records. Nothing here writes to the source, and only
one session is in memory at once.

Needs: pip install langchain-core redis "psycopg[binary]"
"""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from database import database_url, sqlite_path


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
    if not re.match(r"(sqlite|postgres|postgresql)(\+\w+)?://", url):
        raise ValueError("The source must start with redis://, sqlite:/// or postgresql://.")
    try:
        path = sqlite_path(url)
    except ValueError as error:
        raise ValueError(str(error).replace("DATABASE_URL", "The source")) from None
    rows = _sqlite_rows(path, table) if path else _postgres_rows(database_url(url), table)
    return _sessions(rows, table)


def _from_redis(url: str, prefix: str) -> Iterator[History]:
    import redis

    from redis_history import connect, document_prefixes, document_session, read_list, starting

    with connect(url, socket_timeout=30) as client:
        named = set()
        for start in document_prefixes(prefix):
            for key in client.scan_iter(starting(start), count=500):
                if (session := document_session(client, start, key)) and session not in named:
                    named.add(session)
                    yield _history(
                        session, [], "langchain-redis stored it, in a format of its own."
                    )
        for key in client.scan_iter(starting(prefix.encode()), count=500):
            if document_session(client, prefix.encode(), key):
                continue
            session_id = key[len(prefix.encode()) :]
            name = f"Redis key {key.decode(errors='backslashreplace')!r}"
            try:
                oldest_first = read_list(client, key)
            except redis.ResponseError as error:
                yield _history(session_id, [], f"Cannot read {name}: {error}")
                continue
            numbered = enumerate(oldest_first, start=1)
            if records := [(f"index -{n} of {name}", record) for n, record in numbered]:
                yield _history(session_id, records)


# The stock table has no index on session_id, so a query for each session would read it all each
# time. These two have the database sort it once, and then hold no lock on it.
def _sqlite_rows(path: str, table: str) -> Iterator[Any]:
    file = Path(path)
    if not file.is_file():
        raise FileNotFoundError(f"There is no SQLite file at {file}.")
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, timeout=30)) as connection:
        connection.text_factory = bytes  # or one row of bad UTF-8 would end the whole query
        connection.execute('CREATE TEMP TABLE "sorted rows" AS ' + _query(table, "message"))
        yield from connection.execute('SELECT * FROM "sorted rows" ORDER BY rowid')


def _postgres_rows(url: str, table: str) -> Iterator[Any]:
    import psycopg

    with psycopg.connect(url, autocommit=True, connect_timeout=10) as connection:
        connection.execute("SET default_transaction_read_only = on")
        with connection.cursor("histories", withhold=True) as cursor:
            yield from cursor.execute(_query(table, "message::text"))  # it may be JSONB


def _query(table: str, message: str) -> str:
    return f'SELECT session_id, id, {message} FROM "{table}" ORDER BY session_id, id'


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
