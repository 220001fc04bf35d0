"""The lock of session_lock.py on DATABASE_URL, with a connection to load and save through.

    with turn_lock(session_id) as connection: ...
    async with in_thread(turn_lock(session_id)) as connection: ...

On PostgreSQL the block is one transaction. Load and save through the connection that you are given,
so that a turn that lost its lock cannot write. To make tables, take `turn_lock(SET_UP)`.

Needs: pip install "filelock>=3.24" "psycopg[binary]"
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from database import connect, database_url, sqlite_path
from session_lock import session_lock

SET_UP = "\0set-up"  # no session has this name, since session_key() lets no NUL through


def wait_seconds() -> float:
    return float(os.environ.get("TURN_WAIT_SECONDS", "30"))


@contextmanager
def turn_lock(name: str) -> Iterator[Any]:
    """Wait up to TURN_WAIT_SECONDS for the lock, and hold it for the block."""
    wait = wait_seconds()
    if path := sqlite_path():
        with connect() as connection, session_lock(name, f"{path}.locks", wait):
            yield connection
    elif name == SET_UP:  # LangGraph's setup() builds indexes, which it cannot in a transaction.
        with session_lock(name, database_url(), wait), connect() as connection:
            yield connection
    else:
        with session_lock(name, database_url(), wait) as connection:
            yield connection
