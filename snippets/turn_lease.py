"""The lock of one_turn.py: a row with a token and an expiry, in the checkpointer's database.

Each write checks the token in its own transaction, so a holder that was frozen cannot overwrite
the turn that took its place. The row needs no session, so it holds through a pooler.

Needs: pip install langgraph
"""

import asyncio
import hashlib
import logging
import os
import sqlite3
import threading
import time
from collections import deque
from concurrent import futures
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

from saver_sql import Database, Postgres, Statement, Unsupported, Work

POLL_SECONDS = 0.05  # for a holder in another process: a blocked query would hold up every thread
STORE_SECONDS = 30  # beyond the wait, for a database that does not answer
TABLE = "one_turn_leases (name TEXT PRIMARY KEY, token TEXT NOT NULL, expires FLOAT8 NOT NULL)"
log = logging.getLogger(__name__)

_guard = threading.Lock()
_queues: WeakKeyDictionary[Database, dict[str, deque["Lease"]]] = WeakKeyDictionary()
_renewing: set[Database] = set()


class Busy(TimeoutError):
    """The thread has another turn, and this one may wait no longer. Nothing was written."""


class Lease:
    """One turn's place in this process's queue, and then its row."""

    def __init__(self, database: Database, thread_id: str) -> None:
        self.database, self.thread_id = database, thread_id
        self.name = hashlib.sha256(thread_id.encode("utf-8", "surrogatepass")).hexdigest()
        self.token = f"{_machine()}:{os.getpid()}:{uuid4().hex}"
        self.seconds = float(os.environ.get("TURN_LEASE_SECONDS", "10"))
        self.is_first: futures.Future[None] = futures.Future()
        self.is_held = self.is_async = False
        self.under_way: set[futures.Future[Any]] = set()

    @property
    def fence(self) -> Statement:
        query = "SELECT 1 FROM one_turn_leases WHERE name = %s AND token = %s"
        return query, [self.name, self.token]

    def submit(self, work: Work) -> futures.Future[Any]:
        """Start work on the database, which the lease then outlasts."""
        future = self.database.submit(work)
        self.under_way.add(future)
        future.add_done_callback(self.under_way.discard)
        return future

    async def take(self, wait: float, queue: int | None, is_async: bool) -> None:
        """Whatever happens, call leave() next. Without `is_async` both block, for drive()."""
        self.is_async = is_async
        deadline, session = time.monotonic() + wait, f"Session {self.thread_id!r}"
        with _guard:
            ahead = _queues.setdefault(self.database, {}).setdefault(self.name, deque())
            if ahead and (wait <= 0 or (queue is not None and len(ahead) > queue)):
                raise Busy(f"{session} is busy, with {len(ahead)} turns ahead.")
            ahead.append(self)
            if len(ahead) == 1:
                self.is_first.set_result(None)
        while await self._ends(self.is_first, wait):
            attempt = self.submit(self._try())
            if not await self._ends(attempt, wait + STORE_SECONDS):
                raise TimeoutError("The checkpointer's database does not answer.")
            if attempt.result():
                return
            if time.monotonic() >= deadline:
                break
            await self.pause(POLL_SECONDS)
        raise Busy(f"{session} is still busy with another turn after {wait:g} s.")

    async def leave(self, last: list[Statement]) -> None:
        """`last` is tidying, to be done while the lease still holds."""
        if self.under_way or self.is_held:
            seconds = STORE_SECONDS if self.is_held else 1
            leaving = self.database.submit(self._release(last))
            leaving.add_done_callback(lambda _: self._leave_the_queue())
            if not await self._ends(leaving, seconds):
                return
        self._leave_the_queue()  # that callback may run only after the caller's next turn

    async def pause(self, seconds: float) -> None:
        await self._ends(futures.Future(), seconds)

    async def _ends(self, future: futures.Future[Any], seconds: float) -> bool:
        if not future.done() and self.is_async:
            awaited = asyncio.wrap_future(future)
            awaited.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
            await asyncio.wait([awaited], timeout=seconds)
        elif not future.done():
            futures.wait([future], min(seconds, threading.TIMEOUT_MAX))
        return future.done()

    async def _try(self) -> bool:
        try:
            self.is_held = not self.database.has_sql or await self._insert()
        except sqlite3.OperationalError as error:
            if "locked" not in str(error):  # replicas start together, and setup() does not wait
                raise
        if self.is_held and self.database.has_sql:
            with _guard:
                if self.database not in _renewing:
                    _renewing.add(self.database)
                    arguments = self.database, self.seconds
                    threading.Thread(target=_renew, args=arguments, daemon=True).start()
        return self.is_held

    async def _insert(self) -> bool:
        ask, now = self.database.ask, self.database.now
        insert = f"""INSERT INTO one_turn_leases VALUES (%s, %s, {now} + %s)
            ON CONFLICT DO NOTHING RETURNING 1"""
        try:
            if await ask(insert, self.name, self.token, self.seconds):
                return True
        except Exception as error:
            if getattr(error, "sqlstate", "") != "42P01" and "no such table" not in str(error):
                raise
            await _create_table(self.database)
        holder = f"SELECT token, expires < {now} FROM one_turn_leases WHERE name = %s"
        for token, has_expired in await ask(holder, self.name):
            if token == self.token:  # the insert was sent twice
                return True
            if not has_expired and not _has_died(token):
                return False
            # A holder that is inside a write keeps the row until that write ends.
            skip = "FOR UPDATE SKIP LOCKED" if isinstance(self.database, Postgres) else ""
            row = f"SELECT name FROM one_turn_leases WHERE name = %s AND token = %s {skip}"
            await ask(f"DELETE FROM one_turn_leases WHERE name IN ({row})", self.name, token)
        return bool(await ask(insert, self.name, self.token, self.seconds))

    async def _release(self, last: list[Statement]) -> None:
        if self.database.loop and self.under_way:  # a sync checkpointer's one thread keeps order
            waited_for = map(asyncio.wrap_future, self.under_way.copy())
            await asyncio.gather(*waited_for, return_exceptions=True)
        was_held, self.is_held = self.is_held, False
        if not (was_held and self.database.has_sql):
            return
        release = self.fence[0].replace("SELECT 1", "DELETE"), self.fence[1]
        # The turn is saved by now, so an error here must not make the client send it again.
        try:
            await self.database.send([*last, release], self.fence if last else None)
        except Exception as error:
            log.warning("Thread %r was not tidied after its turn: %s", self.thread_id, error)
            with suppress(Exception):  # the lease then runs out
                await self.database.send([release])

    def _leave_the_queue(self) -> None:
        with _guard:
            queues = _queues.get(self.database, {})
            if self not in (queue := queues.get(self.name, deque())):
                return
            queue.remove(self)
            if not queue:
                del queues[self.name]
            elif not queue[0].is_first.done():
                queue[0].is_first.set_result(None)


def _renew(database: Database, seconds: float) -> None:
    """One statement renews all of this process's leases, for as long as it has any."""
    while True:
        time.sleep(seconds / 4)
        with _guard:
            tokens = [queue[0].token for queue in _queues[database].values() if queue[0].is_held]
            if not tokens:
                return _renewing.remove(database)
        marks = ", ".join(["%s"] * len(tokens))
        update = (
            f"UPDATE one_turn_leases SET expires = {database.now} + %s WHERE token IN ({marks})"
        )
        with suppress(Exception):  # a turn whose lease runs out is stopped by the fence
            database.submit(database.ask(update, seconds, *tokens)).result(seconds)


async def _create_table(database: Database) -> None:
    create = f"CREATE TABLE IF NOT EXISTS {TABLE}"
    if isinstance(database, Postgres):
        # Beside the checkpoints, since two roles may have different search paths.
        [[schema]] = await database.ask("""SELECT relnamespace::regnamespace::text FROM pg_class
            WHERE oid = 'checkpoints'::regclass""")
        create = f"CREATE UNLOGGED TABLE IF NOT EXISTS {schema}.{TABLE}"
    try:
        await database.ask(create.replace("%", "%%"))
    except Exception as error:
        code = getattr(error, "sqlstate", "")
        if code == "42501":
            raise Unsupported(f"This role may not create tables. Run this once: {create}") from None
        if code not in ("23505", "42P07", "42710"):  # another replica has just made it
            raise


@cache
def _machine() -> str:
    """Names the set of processes whose ids this one can look up. Only Linux tells."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}-{Path('/proc/self/ns/pid').stat().st_ino}"
    return ""


def _has_died(token: str) -> bool:
    """A holder on this machine that was killed need not be waited for."""
    machine, pid, _ = token.split(":")
    if machine and machine == _machine():
        try:
            os.kill(int(pid), 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
    return False
