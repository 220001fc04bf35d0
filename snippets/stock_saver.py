"""LangGraph's own checkpointer on DATABASE_URL, with its tables made and one for each process.

With LANGGRAPH_AES_KEY set, it encrypts what it stores. That needs `pip install pycryptodome`.

Needs: pip install langgraph-checkpoint-sqlite langgraph-checkpoint-postgres filelock "psycopg[binary]"
"""  # noqa: E501

import asyncio
import atexit
import os
import sqlite3
import threading
from functools import cache
from typing import Any

from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from database import database_url, execute, migrations_done, sqlite_path
from turn_lock import turn_lock

CONNECTIONS = 3  # one for all turns, and two for threads_starting() and your own queries

_guard = threading.Lock()
_savers: dict[tuple[object, ...], Any] = {}


def saver() -> Any:
    with _guard:
        if _key() not in _savers:
            set_up()
            _savers[_key()] = _open()
    return _savers[_key()]


async def asaver() -> Any:
    """The same one. Its first use waits for the database, so that is kept off the event loop."""
    return _savers.get(_key()) or await asyncio.to_thread(saver)


def serializer() -> Any:
    return EncryptedSerializer.from_pycryptodome_aes() if os.getenv("LANGGRAPH_AES_KEY") else None


def set_up() -> None:
    _set_up(database_url())


def threads_starting(prefix: str) -> list[str]:
    query = "SELECT DISTINCT thread_id FROM checkpoints WHERE substr(thread_id, 1, ?) = ?"
    with saver().lock if sqlite_path() else saver().conn.connection() as pooled:
        connection = saver().conn if sqlite_path() else pooled
        return [key for (key,) in execute(connection, query, len(prefix), prefix)]


def _key() -> tuple[object, ...]:
    """A forked worker must not share its parent's connection."""
    return database_url(), os.getenv("LANGGRAPH_AES_KEY"), os.getpid()


def _open() -> Any:
    if path := sqlite_path():
        file = sqlite3.connect(path, timeout=30, check_same_thread=False)
        atexit.register(file.close)
        on_file = SqliteSaver(file, serde=serializer())
        on_file.is_setup = True
        return on_file
    from langgraph.checkpoint.postgres import PostgresSaver
    from psycopg_pool import NullConnectionPool

    # It keeps no idle connection, so none is stale after the server has restarted.
    settings = {"autocommit": True, "connect_timeout": 10}
    pool: Any = NullConnectionPool(database_url(), kwargs=settings, max_size=CONNECTIONS, open=True)
    atexit.register(pool.close)
    return PostgresSaver(pool, serde=serializer())


@cache
def _set_up(url: str) -> None:
    """Once per process, and under a lock, since replicas start together and setup() takes none."""
    with turn_lock("\0set-up") as connection:
        if isinstance(connection, sqlite3.Connection):
            return SqliteSaver(connection).setup()
        from langgraph.checkpoint.postgres import PostgresSaver

        # setup() needs the right to create tables, even when it has nothing to do.
        if migrations_done(connection, "checkpoint_migrations") < len(PostgresSaver.MIGRATIONS):
            PostgresSaver(connection).setup()
