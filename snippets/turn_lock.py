"""One turn at a time per session, across threads and processes.

    with turn_lock(session_id) as connection: ...
    async with in_thread(turn_lock(session_id)) as connection: ...

The lock has no lease: it lasts as long as its holder and dies with it. On PostgreSQL, save
through the connection that you are given, so that a turn that lost its lock cannot write.

Needs: pip install filelock "psycopg[binary]"
"""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from database import connect, execute, sqlite_path

# So that PostgreSQL notices within a minute when the holder's whole machine is gone.
KEEPALIVE = "SET tcp_keepalives_idle=20; SET tcp_keepalives_interval=10; SET tcp_keepalives_count=3"
# An advisory lock spans the database, and two applications in it may use the same names.
TRY_LOCK = "SELECT pg_try_advisory_lock(hashtextextended(concat(current_schema(), ?::text), 0))"


@contextmanager
def turn_lock(name: str) -> Iterator[Any]:
    """Wait up to TURN_WAIT_SECONDS for the lock, and hold it for the block."""
    wait = float(os.environ.get("TURN_WAIT_SECONDS", "30"))
    busy = TimeoutError(f"Session {name!r} is still busy with another turn after {wait:g} s.")
    digest = hashlib.sha256(name.encode("utf-8", "surrogatepass")).hexdigest()
    with ExitStack() as held:
        connection = held.enter_context(connect())
        if path := sqlite_path():
            folder = Path(f"{path}.locks")
            folder.mkdir(exist_ok=True)
            try:
                held.enter_context(FileLock(folder / digest, timeout=wait))
            except Timeout:
                raise busy from None
        else:
            connection.execute(KEEPALIVE)
            deadline = time.monotonic() + wait
            # Polled: a blocked pg_advisory_lock deadlocks with PostgresSaver.setup().
            while not execute(connection, TRY_LOCK, digest)[0][0]:
                if time.monotonic() > deadline:
                    raise busy
                time.sleep(0.05)
        yield connection
