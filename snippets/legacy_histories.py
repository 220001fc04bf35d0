"""Read what LangChain's Redis, SQL and PostgreSQL chat histories stored, a session at a time.

The Redis class is that of langchain-community, on a server or a cluster. A session of the class in
langchain-redis comes with a problem and no records. Nothing here writes to the source, and only
one session's records are in memory at once.

Needs: pip install langchain-core redis "psycopg[binary]"
"""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import database

PAGE = 500  # rows


@dataclass
class History:
    session_id: str
    records: list[tuple[str, Any]]  # oldest first: where each one is, and its JSON
    problem: str = ""
    ttl: int | None = None  # the seconds that its Redis key has left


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
        path = database.sqlite_path(url)
    except ValueError as error:
        raise ValueError(str(error).replace("DATABASE_URL", "The source")) from None
    if path and not Path(path).is_file():
        raise FileNotFoundError(f"There is no SQLite file at {path}.")
    return _from_table(_read_only(path) if path else database.connect(url), table)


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
                ttl, oldest_first = client.ttl(key), read_list(client, key)
            except redis.ResponseError as error:
                yield _history(session_id, [], f"Cannot read {name}: {error}")
                continue
            numbered = enumerate(oldest_first, start=1)
            if records := [(f"index -{n} of {name}", record) for n, record in numbered]:
                yield replace(_history(session_id, records), ttl=ttl if ttl >= 0 else None)


def _read_only(path: str) -> AbstractContextManager[Any]:
    connection = sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True, timeout=30)
    connection.text_factory = bytes  # or one row of bad UTF-8 would end the whole query
    return closing(connection)


def _from_table(opened: AbstractContextManager[Any], table: str) -> Iterator[History]:
    """In short statements, which hold no lock and keep nothing on a pooler's connection."""
    with opened as connection:

        def select(columns: str, condition: str, *values: object) -> list[Any]:
            query = f'SELECT id, {columns} FROM "{table}" {condition} ORDER BY id LIMIT {PAGE}'
            return database.execute(connection, query, *values)

        # The stock table has no index on session_id, so one pass by id finds each session's rows.
        sessions = defaultdict(list)
        page = select("session_id", "")
        while page:
            for row, session_id in page:
                sessions[session_id].append(row)
            page = select("session_id", "WHERE id > ?", page[-1][0])
        for session_id, ids in sessions.items():
            rows = []
            for start in range(0, len(ids), PAGE):
                some = ids[start : start + PAGE]
                among = f"WHERE id IN ({', '.join('?' * len(some))})"
                rows += select("CAST(message AS TEXT)", among, *some)  # it may be JSONB
            if rows:
                yield _history(session_id, [(f"row {row} of {table}", text) for row, text in rows])


def _history(session_id: Any, records: list[tuple[str, Any]], problem: str = "") -> History:
    try:
        text = session_id.decode() if isinstance(session_id, bytes) else str(session_id or "")
    except UnicodeDecodeError:
        return History(repr(session_id), records, "Its session id is not UTF-8.")
    if not text and not problem:
        problem = f"Cannot place {records[0][0]}: it has no session id."
    return History(text, records, problem)
