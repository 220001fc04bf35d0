"""Which threads migrate_histories.py has carried, and when each expires.

    from carried_threads import delete_expired

    print(delete_expired())

A checkpointer has no TTL, so the deadline of each Redis key is kept in a table at DATABASE_URL. A
thread that never expires is noted only by a hash, which is enough to know that it was deleted.

Needs: pip install langchain langgraph-checkpoint-sqlite langgraph-checkpoint-postgres "filelock>=3.24" "psycopg[binary]"
"""  # noqa: E501

import hashlib
import time
from contextlib import suppress
from datetime import datetime
from typing import Any

from langgraph.graph import START, MessagesState, StateGraph

import one_turn
import stock_saver
from database import connect, execute, execute_if_allowed, has_table
from turn_lock import SET_UP, turn_lock

TABLE = "carried_threads_v1"
COLUMNS = "digest TEXT PRIMARY KEY, messages INTEGER, thread_id TEXT, ttl BIGINT, expires BIGINT"


def graph() -> Any:
    """It is never run: reading and updating a thread only needs a `messages` channel."""
    builder = StateGraph(MessagesState).add_node("old", lambda _: {}).add_edge(START, "old")
    return builder.compile(stock_saver.saver())


def set_up() -> None:
    with turn_lock(SET_UP) as connection:
        execute_if_allowed(connection, f"CREATE TABLE IF NOT EXISTS {TABLE} ({COLUMNS})")
        if not has_table(connection, TABLE):
            raise PermissionError(f"The table {TABLE} is missing, and this role may not create it.")


def note(connection: Any, key: str, messages: int, ttl: int | None) -> None:
    expiry = (None, None, None) if ttl is None else (key, ttl, int(time.time()) + ttl)
    upsert = f"""INSERT INTO {TABLE} VALUES (?, ?, ?, ?, ?) ON CONFLICT (digest) DO UPDATE SET
        messages = excluded.messages, thread_id = excluded.thread_id, expires = excluded.expires,
        ttl = coalesce({TABLE}.ttl, excluded.ttl)"""
    execute(connection, upsert, _digest(key), messages, *expiry)


def was_carried(connection: Any, key: str) -> bool:
    query = f"SELECT 1 FROM {TABLE} WHERE digest = ?"
    return has_table(connection, TABLE) and bool(execute(connection, query, _digest(key)))


def delete_expired() -> int:
    """Delete the threads whose time is up, and count them. As on Redis, a turn renews the time."""
    with connect() as connection:
        if not has_table(connection, TABLE):
            return 0
        # A key shows only what is left of its TTL, so the longest one is nearest to the setting.
        longest = f"(SELECT max(ttl) FROM {TABLE})"
        execute(connection, f"UPDATE {TABLE} SET ttl = {longest} WHERE ttl < {longest}")
        due = f"SELECT thread_id, messages, ttl FROM {TABLE} WHERE expires <= ?"
        threads, deleted = graph(), 0
        for key, messages, ttl in execute(connection, due, int(time.time())):
            with suppress(one_turn.Busy), one_turn.locked(threads, key, wait=0) as held:
                deleted += _expire(connection, held, key, messages, ttl)
        return deleted


def _expire(connection: Any, held: Any, key: str, carried: int, ttl: int) -> bool:
    state = held.get_state({"configurable": {"thread_id": key}})
    change = f"UPDATE {TABLE} SET thread_id = ?, expires = ? WHERE digest = ?"
    if not state.created_at:  # someone deleted it, and it must not be carried again
        execute(connection, change, None, None, _digest(key))
        return False
    renewed = int(datetime.fromisoformat(state.created_at).timestamp()) + ttl
    if len(state.values.get("messages", [])) != carried and renewed > time.time():
        execute(connection, change, key, renewed, _digest(key))
        return False
    held.checkpointer.delete_thread(key)
    # The old bot may have renewed the key meanwhile. A later run then carries it again.
    execute(connection, f"DELETE FROM {TABLE} WHERE digest = ?", _digest(key))
    return True


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
