"""One turn at a time per session, across threads and processes, whatever stores the history.

    from session_lock import session_lock

    with session_lock("ana", "locks"):  # a folder for one machine, a postgresql:// URL for several
        print("Load the history, call the model and save, all inside this block.")

The lock has no lease: it lasts as long as its holder, and dies with it. It blocks, so async code
calls its whole turn with asyncio.to_thread(). It does not stop a retry from being stored twice.

On PostgreSQL each turn holds a connection, which the block is given. Save through it, so that a
turn that lost its lock cannot write. A pooler in transaction mode breaks the lock.

Needs: pip install filelock "psycopg[binary]"
"""

import hashlib
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

# So that PostgreSQL notices within a minute when the holder's whole machine is gone.
KEEPALIVE = "SET tcp_keepalives_idle=20; SET tcp_keepalives_interval=10; SET tcp_keepalives_count=3"
# An advisory lock spans the database, and two applications in it may use the same names.
TRY_LOCK = "SELECT pg_try_advisory_lock(hashtextextended(concat(current_schema(), %s::text), 0))"
# With an older filelock, a waiter could lock a deleted file while another turn locks the new one.
MAY_DELETE = [int(part) for part in filelock.__version__.split(".")[:2]] >= [3, 24]


@contextmanager
def session_lock(session_id: str, where: str | Path, wait: float = 30) -> Iterator[Any]:
    """Hold the session's lock for the block. Raises TimeoutError after `wait` seconds."""
    if not session_id:
        raise ValueError("A session id must not be empty.")
    busy = TimeoutError(f"Session {session_id!r} is still busy with another turn after {wait:g} s.")
    digest = hashlib.sha256(session_id.encode("utf-8", "surrogatepass")).hexdigest()
    if str(where).startswith(("postgresql://", "postgres://")):
        import psycopg

        with closing(psycopg.connect(str(where), autocommit=True, connect_timeout=10)) as server:
            server.execute(KEEPALIVE)
            deadline = time.monotonic() + wait
            # Polled: a blocked pg_advisory_lock deadlocks with PostgresSaver.setup().
            while server.execute(TRY_LOCK, [digest]).fetchone() != (True,):
                if time.monotonic() > deadline:
                    raise busy
                time.sleep(0.05)
            yield server
    elif "://" in str(where):  # taken for a folder, it would lock this machine alone
        raise ValueError("The lock's place must be a folder or a postgresql:// URL.")
    else:
        Path(where).mkdir(exist_ok=True)
        file = Path(where, digest).resolve()
        try:
            held = filelock.FileLock(file).acquire(timeout=wait)
        except filelock.Timeout:
            raise busy from None
        with held:
            try:
                yield None
            finally:
                if MAY_DELETE:
                    with suppress(OSError):  # Windows does not delete a file that is open
                        file.unlink()
