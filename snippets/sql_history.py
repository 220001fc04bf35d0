"""History per session on SQLite or PostgreSQL, one turn at a time across processes.

    with session(session_id) as history: ...
    async with in_thread(session(session_id)) as history: ...

It uses the table of SQLChatMessageHistory, and reads what that class wrote.

Needs: pip install langchain-core filelock "psycopg[binary]"
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from langchain_core.messages import BaseMessage

from database import connect, database_url, execute
from draft_history import Draft, decode, encode
from session_ids import customer_prefix, session_key
from turn_lock import turn_lock


@contextmanager
def session(session_id: str) -> Iterator[Draft]:
    """Lock and load. What the block adds is saved at its end, all of it or none."""
    _set_up(database_url())
    key = session_key(session_id)
    with turn_lock(key) as connection:
        history = Draft(_load(connection, key))
        yield history
        if history.added:
            rows = ", ".join(["(?, ?)"] * len(history.added))
            values = [value for message in history.added for value in (key, encode(message))]
            insert = f"INSERT INTO message_store (session_id, message) VALUES {rows}"
            execute(connection, insert, *values)


def stored(session_id: str) -> list[BaseMessage]:
    _set_up(database_url())
    with connect() as connection:
        return _load(connection, session_key(session_id))


def forget(session_id: str) -> None:
    _set_up(database_url())
    _delete(session_key(session_id))


def forget_customer(customer: str) -> None:
    """Delete every session whose id came from session_of(customer, ...)."""
    _set_up(database_url())
    prefix = customer_prefix(customer)
    query = "SELECT DISTINCT session_id FROM message_store WHERE substr(session_id, 1, ?) = ?"
    with connect() as connection:
        for (key,) in execute(connection, query, len(prefix), prefix):
            _delete(key)


def _delete(key: str) -> None:
    with turn_lock(key) as connection:
        execute(connection, "DELETE FROM message_store WHERE session_id = ?", key)


def _load(connection: Any, key: str) -> list[BaseMessage]:
    query = "SELECT id, message FROM message_store WHERE session_id = ? ORDER BY id"
    rows = execute(connection, query, key)
    return [decode(record, f"row {row} of message_store, session {key!r}") for row, record in rows]


@cache
def _set_up(url: str) -> None:
    """Once per process, and under a lock, since replicas start together."""
    number = "INTEGER" if url.startswith("sqlite") else "BIGSERIAL"
    columns = f"id {number} PRIMARY KEY, session_id TEXT, message TEXT"
    with turn_lock("\0set-up") as connection:
        execute(connection, f"CREATE TABLE IF NOT EXISTS message_store ({columns})")
        execute(
            connection, "CREATE INDEX IF NOT EXISTS message_session ON message_store (session_id)"
        )
