"""One turn at a time per session, across threads and processes, whatever stores the history.

    from session_lock import session_lock

    with session_lock("ana", "locks"):  # a folder for one machine, a postgresql:// URL for several
        print("Load the history, call the model and save, all inside this block.")

The lock has no lease: it lasts as long as its holder, and dies with it. It blocks, so async code
calls its whole turn with asyncio.to_thread(). Give every replica the same folder, by its full path.

On PostgreSQL the lock belongs to a transaction, so it also works through a pooler. The block is
given that connection. Load and save through it: a turn that lost its lock then cannot write, and
none waits for a second connection. Its writes are committed if the block ends without an error.

Needs: pip install "filelock>=3.24" "psycopg[binary]"
"""

import hashlib
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

# An advisory lock spans the database, and two applications in it may use the same names.
TRY_LOCK = """SELECT pg_try_advisory_xact_lock(
    hashtextextended(concat(current_schema(), %s::text), 0))"""
# The transaction is idle while the model answers. With the keepalives, PostgreSQL still notices
# within a minute when the holder's whole machine is gone.
WHILE_HELD = """SET LOCAL idle_in_transaction_session_timeout = 0;
    SET LOCAL tcp_keepalives_idle = 20; SET LOCAL tcp_keepalives_interval = 10;
    SET LOCAL tcp_keepalives_count = 3"""


@contextmanager
def session_lock(session_id: str, where: str | Path, wait: float = 30) -> Iterator[Any]:
    """Hold the session's lock for the block. Raises TimeoutError after `wait` seconds."""
    if not session_id:
        raise ValueError("A session id must not be empty.")
    busy = TimeoutError(f"Session {session_id!r} is still busy with another turn after {wait:g} s.")
    digest = hashlib.sha256(session_id.encode("utf-8", "surrogatepass")).hexdigest()
    if str(where).startswith(("postgresql://", "postgres://")):
        yield from _on_postgres(digest, str(where), wait, busy)
    elif "://" in str(where):  # taken for a folder, it would lock this machine alone
        raise ValueError("The lock's place must be a folder or a postgresql:// URL.")
    else:
        yield from _in_folder(digest, Path(where), wait, busy)


def _on_postgres(name: str, url: str, wait: float, busy: Exception) -> Iterator[Any]:
    import psycopg

    # A prepared statement would stay on a connection that a pooler gives to someone else.
    server = psycopg.connect(url, autocommit=True, prepare_threshold=None, connect_timeout=10)
    with closing(server):
        # At a higher level, the block could miss what the last holder has just saved.
        server.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        deadline = time.monotonic() + wait
        while True:  # Polled, so that a turn that waits keeps none of a pooler's connections.
            with server.transaction():
                if server.execute(TRY_LOCK, [name]).fetchone() == (True,):
                    server.execute(WHILE_HELD)
                    yield server
                    # After an error that the block has caught, COMMIT rolls back in silence.
                    server.execute("SELECT 1")
                    return
            if time.monotonic() > deadline:
                raise busy
            time.sleep(0.05)


def _in_folder(name: str, folder: Path, wait: float, busy: Exception) -> Iterator[None]:
    folder.mkdir(exist_ok=True)
    file = (folder / name).resolve()
    try:
        held = filelock.FileLock(file).acquire(timeout=wait)
    except filelock.Timeout:
        raise busy from None
    with held:
        try:
            yield None
        finally:
            # From filelock 3.24, a waiter notices that the file which it has locked was deleted.
            with suppress(OSError):  # Windows does not delete a file that is open
                file.unlink()
