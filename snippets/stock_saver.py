"""LangGraph's own checkpointer on DATABASE_URL, with its tables made and one for each process.

With LANGGRAPH_AES_KEY set, it encrypts what it stores. That needs `pip install pycryptodome`.

Needs: pip install langchain langgraph-checkpoint-sqlite langgraph-checkpoint-postgres "filelock>=3.24" "psycopg[binary]"
"""  # noqa: E501

import asyncio
import atexit
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.sqlite import SqliteStore

import one_turn
from database import connect, database_url, execute, has_table, migrations_done
from turn_lock import SET_UP, turn_lock, wait_seconds
from turn_run import with_saver

_guard = threading.Lock()
_savers: dict[tuple[object, ...], Any] = {}
_open_until_exit = ExitStack()
atexit.register(_open_until_exit.close)


def saver() -> Any:
    with _guard:
        if _key() not in _savers:
            _set_up()
            _savers[_key()] = _open()
    return _savers[_key()]


async def asaver() -> Any:
    """The same one. Its first use waits for the database, so that is kept off the event loop."""
    return _savers.get(_key()) or await asyncio.to_thread(saver)


def attached(graph: Any) -> Any:
    """A copy of the graph that has this checkpointer."""
    return with_saver(graph, saver())


def delete_thread(graph: Any, thread_id: str) -> None:
    """It waits for a turn that is under way, which would otherwise save the thread again."""
    with one_turn.locked(attached(graph), thread_id, wait_seconds()) as held:
        held.checkpointer.delete_thread(thread_id)


def serializer() -> Any:
    return EncryptedSerializer.from_pycryptodome_aes() if os.getenv("LANGGRAPH_AES_KEY") else None


def threads_starting(prefix: str) -> list[str]:
    saver()
    query = "SELECT DISTINCT thread_id FROM checkpoints WHERE substr(thread_id, 1, ?) = ?"
    with connect() as connection:
        return [key for (key,) in execute(connection, query, len(prefix), prefix)]


@contextmanager
def existing_store() -> Iterator[Any]:
    """LangGraph's store in the same database, or None if it has none."""
    with connect() as connection:
        if not has_table(connection, "store"):
            yield None
        elif isinstance(connection, sqlite3.Connection):
            connection.isolation_level = None  # the store begins its own transactions
            yield SqliteStore(connection)
        else:
            from langgraph.store.postgres import PostgresStore

            yield PostgresStore(connection)


def _key() -> tuple[object, ...]:
    """A forked worker must not share its parent's connection."""
    return database_url(), os.getenv("LANGGRAPH_AES_KEY"), os.getpid()


def _open() -> Any:
    """One connection, which one_turn.py replaces if it is lost."""
    connection = _open_until_exit.enter_context(connect())
    if isinstance(connection, sqlite3.Connection):
        on_file = SqliteSaver(connection, serde=serializer())
        on_file.is_setup = True
        return on_file
    from langgraph.checkpoint.postgres import PostgresSaver

    return PostgresSaver(connection, serde=serializer())


def _set_up() -> None:
    """Under a lock, since replicas start together and setup() takes none."""
    with turn_lock(SET_UP) as connection:
        if isinstance(connection, sqlite3.Connection):
            return SqliteSaver(connection).setup()
        from langgraph.checkpoint.postgres import PostgresSaver

        # setup() needs the right to create tables, even when it has nothing to do.
        if migrations_done(connection, "checkpoint_migrations") < len(PostgresSaver.MIGRATIONS):
            PostgresSaver(connection).setup()
