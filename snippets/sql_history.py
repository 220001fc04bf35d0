"""History per session on SQLite or PostgreSQL, one turn at a time across processes.

    from sql_history import session

    with session("ana") as history:
        history.add_user_message("My order number is 4417.")
        print(history.messages)

From async code, use `async with in_thread(session("ana"))`. The table is HISTORY_TABLE (default:
message_store) at DATABASE_URL. It may be one that SQLChatMessageHistory made, or either
PostgresChatMessageHistory: that of langchain-community, or of langchain-postgres.

Nothing expires. A JSONB table refuses text with a NUL. A table of UUIDs takes only UUIDs as session
ids, and refuses forget_customer(). The layout of langchain-postgres was taken from its source, and
the tests rebuild it.

Needs: pip install langchain-core "filelock>=3.24" "psycopg[binary]"
"""

import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any
from uuid import UUID

from langchain_core.messages import BaseMessage

from database import connect, database_url, execute, execute_if_allowed
from draft_history import Draft, decode, encode
from session_ids import customer_prefix, session_key
from turn_lock import SET_UP, turn_lock

TYPES = "SELECT attname, atttypid::regtype::text FROM pg_attribute WHERE attrelid = to_regclass(?)"
INDEXED = """SELECT 1 FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
    WHERE indrelid = to_regclass(?) AND attname = 'session_id'"""


@dataclass(frozen=True)
class Table:
    name: str  # quoted
    id_type: str = "text"
    message_type: str = "text"

    def key(self, session_id: str) -> str:
        key = session_key(session_id)
        try:
            # All spellings of a UUID find the same rows, so they must take the same lock.
            return str(UUID(key)) if self.id_type == "uuid" else key
        except ValueError:
            raise ValueError(f"A session id in {self.name} must be a UUID, not {key!r}.") from None

    def record(self, message: BaseMessage) -> str:
        record = encode(message)
        if self.message_type == "jsonb" and r"\u0000" in record.replace("\\\\", ""):
            raise ValueError(f"The JSONB of {self.name} cannot hold a NUL. The turn was not saved.")
        return record


@contextmanager
def session(session_id: str) -> Iterator[Draft]:
    """Lock and load. What the block adds is saved at its end, all of it or none."""
    table = _table()
    key = table.key(session_id)
    with turn_lock(key) as connection:
        history = Draft(_load(connection, table, key))
        yield history
        if history.added:
            rows = ", ".join(["(?, ?)"] * len(history.added))
            values = [value for message in history.added for value in (key, table.record(message))]
            insert = f"INSERT INTO {table.name} (session_id, message) VALUES {rows}"
            execute(connection, insert, *values)


def stored(session_id: str) -> list[BaseMessage]:
    table = _table()
    with connect() as connection:
        return _load(connection, table, table.key(session_id))


def forget(session_id: str) -> None:
    table = _table()
    _delete(table, table.key(session_id))


def forget_customer(customer: str) -> None:
    """Delete every session whose id came from session_of(customer, ...)."""
    table, prefix = _table(), customer_prefix(customer)
    if table.id_type == "uuid":
        raise ValueError(f"The UUIDs in {table.name} name no customer. Call forget() for each.")
    query = f"SELECT DISTINCT session_id FROM {table.name} WHERE substr(session_id, 1, ?) = ?"
    with connect() as connection:
        keys = execute(connection, query, len(prefix), prefix)
    for (key,) in keys:
        _delete(table, key)


def _delete(table: Table, key: str) -> None:
    with turn_lock(key) as connection:
        execute(connection, f"DELETE FROM {table.name} WHERE session_id = ?", key)


def _load(connection: Any, table: Table, key: str) -> list[BaseMessage]:
    message = "message::text" if table.message_type in ("json", "jsonb") else "message"
    query = f"SELECT id, {message} FROM {table.name} WHERE session_id = ? ORDER BY id"
    place = f"of {table.name[1:-1]}, session {key!r}"
    return [decode(record, f"row {row} {place}") for row, record in execute(connection, query, key)]


def _table() -> Table:
    name = os.environ.get("HISTORY_TABLE", "message_store")
    if not re.fullmatch(r"\w+", name):
        raise ValueError(f"HISTORY_TABLE must be letters, digits and underscores, not {name!r}.")
    return _set_up(database_url(), name)


@cache
def _set_up(url: str, name: str) -> Table:
    """Once per process, and under a lock, since replicas start together."""
    table, number = f'"{name}"', "INTEGER" if url.startswith("sqlite") else "BIGSERIAL"
    columns = f"id {number} PRIMARY KEY, session_id TEXT, message TEXT"
    index_name = "message_session" if name == "message_store" else f'"{name}_session"'
    index = f"CREATE INDEX IF NOT EXISTS {index_name} ON {table} (session_id)"
    with turn_lock(SET_UP) as connection:
        execute_if_allowed(connection, f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
        if isinstance(connection, sqlite3.Connection):
            execute(connection, index)
            return Table(table)
        if not (types := dict(execute(connection, TYPES, table))):
            cure = "Call sql_history.stored() once as a role that may create it."
            raise PermissionError(f"The table {name} is missing. {cure}")
        if not execute(connection, INDEXED, table) and not execute_if_allowed(connection, index):
            advice = "With no index, each turn reads all of %s. Have its owner run: %s"
            logging.getLogger(__name__).warning(advice, name, index)
        return Table(table, types.get("session_id", ""), types.get("message", ""))
