"""The database behind a stock LangGraph checkpointer, sync or async, for one_turn.py.

Work on it is written once, as coroutines. An async checkpointer runs them on its event loop, and
a sync one on a thread of its own, so a caller that is cancelled never breaks off a statement.
Behind a pooler, nothing is kept in a PostgreSQL session, not even a prepared statement.

Needs: pip install langgraph
"""

import asyncio
import copy
import inspect
import os
import threading
import weakref
from collections.abc import AsyncIterator, Coroutine, Sequence
from concurrent import futures
from contextlib import asynccontextmanager, nullcontext
from typing import Any

Statement = tuple[str, Sequence[Any]]  # with %s for each value
Work = Coroutine[Any, Any, Any]


class Unsupported(ValueError):
    """This graph or checkpointer would lose something here."""


class LeaseLost(RuntimeError):
    """The thread is no longer this turn's, so its write was refused."""


def drive(work: Work) -> Any:
    """Run a coroutine whose calls all block. It never suspends, so it needs no event loop."""
    try:
        work.send(None)
    except StopIteration as end:
        return end.value
    raise Unsupported("A sync call has reached async code.")


async def done(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


async def either(is_async: bool, owner: Any, name: str, *args: Any, **kw: Any) -> Any:
    """Call a method, or await its twin, whose name starts with an "a"."""
    result = getattr(owner, f"a{name}" if is_async else name)(*args, **kw)
    return await result if is_async else result


@asynccontextmanager
async def entered(manager: Any) -> AsyncIterator[Any]:
    if hasattr(manager, "__aenter__"):
        async with manager as value:
            yield value
    else:
        with manager as value:
            yield value


class Database:
    """As it stands, it serves InMemorySaver, which has no SQL."""

    has_sql = False
    now = writes = blob = ""  # what the dialects call the time, a table and its column of values

    def __init__(self, saver: Any) -> None:
        self.saver = copy.copy(saver)  # with no cycle, the worker ends as soon as the saver goes
        self.loop, self.owner = getattr(saver, "loop", None), _owner(saver)
        self.worker = futures.ThreadPoolExecutor(1, "one_turn")

    def submit(self, work: Work) -> Any:
        """A future, of asyncio's kind on the checkpointer's own loop."""
        if self.is_on_its_loop():
            return asyncio.create_task(work)
        if self.loop:
            return asyncio.run_coroutine_threadsafe(work, self.loop)
        return self.worker.submit(drive, work)

    def is_on_its_loop(self) -> bool:
        return self.loop is not None and self.loop is asyncio._get_running_loop()

    def refuse_to_block_its_loop(self) -> None:
        if self.is_on_its_loop():
            raise Unsupported("An async checkpointer needs the async calls, such as ainvoke().")

    async def ask(self, statement: str, *values: object) -> list[list[Any]]:
        rows = await self.send([(statement, values)])
        return [list(row.values() if isinstance(row, dict) else row) for row in rows]

    async def send(self, statements: list[Statement], fence: Statement | None = None) -> list[Any]:
        """One transaction, which gives the rows of its last statement. `fence` is a query, and
        nothing is written unless it finds a row."""
        raise NotImplementedError

    async def call(
        self, saver: Any, fence: Statement | None, name: str, *args: Any, **kw: Any
    ) -> Any:
        """Call a method of the checkpointer by its sync name. What it writes passes the fence."""
        result = getattr(saver, f"a{name}" if self.loop else name)(*args, **kw)
        if inspect.isasyncgen(result):
            return [item async for item in result]
        return list(result) if inspect.isgenerator(result) else await done(result)

    def metadata(self, key: str) -> str:
        """SQL for a value in a checkpoint's metadata."""
        raise NotImplementedError

    def deletion(self, thread_id: str, which: str) -> list[Statement]:
        """Statements that delete the thread's checkpoints `c` that meet a condition."""
        raise NotImplementedError


class Sqlite(Database):
    has_sql = True
    now, writes, blob = "((julianday('now') - 2440587.5) * 86400)", "writes", "value"
    file: str | None = None

    @asynccontextmanager
    async def transaction(self, fence: Statement | None) -> AsyncIterator[None]:
        saver, connection = self.saver, self.saver.conn
        if not saver.is_setup:
            async with entered(nullcontext() if self.loop else saver.lock):
                await done(saver.setup())
        async with entered(saver.lock):
            if self.file is None:
                self.file = (await self._rows("PRAGMA database_list", ()))[0][2]
            if self.file:
                os.stat(self.file)  # SQLite would go on writing to a file that was deleted
            try:
                if fence and not connection.in_transaction:
                    await self._rows("BEGIN IMMEDIATE", ())
                if fence and not await self._rows(*fence):
                    raise LeaseLost(LOST)
                yield
                if connection.in_transaction:
                    await done(connection.commit())
            except BaseException:
                await done(connection.rollback())
                raise

    async def send(self, statements: list[Statement], fence: Statement | None = None) -> list[Any]:
        async with self.transaction(fence):
            return [await self._rows(*statement) for statement in statements][-1]

    async def call(
        self, saver: Any, fence: Statement | None, name: str, *args: Any, **kw: Any
    ) -> Any:
        async with self.transaction(fence):
            saver = copy.copy(saver)
            saver.lock, saver.is_setup = nullcontext(), True  # the transaction has seen to both
            return await super().call(saver, fence, name, *args, **kw)

    def metadata(self, key: str) -> str:
        return f"json_extract(CAST(metadata AS TEXT), '$.{key}')"

    def deletion(self, thread_id: str, which: str) -> list[Statement]:
        gone = f"""thread_id = %s AND (checkpoint_ns, checkpoint_id) IN (
            SELECT checkpoint_ns, checkpoint_id FROM checkpoints c
            WHERE thread_id = %s AND {which})"""
        tables = "writes", "checkpoints"
        return [(f"DELETE FROM {table} WHERE {gone}", [thread_id] * 2) for table in tables]

    async def _rows(self, statement: str, values: Sequence[Any]) -> list[Any]:
        marked = statement % (("?",) * len(values))
        return list(await done((await done(self.saver.conn.execute(marked, values))).fetchall()))


class Postgres(Database):
    has_sql = True
    now, writes, blob = "extract(epoch FROM clock_timestamp())", "checkpoint_writes", "blob"

    def __init__(self, saver: Any) -> None:
        super().__init__(saver)
        if saver.pipe:
            raise Unsupported("Make the checkpointer without pipeline=True.")
        self.source, self.is_pool = saver.conn, hasattr(saver.conn, "getconn")
        # One statement at a time, also on a pool, so a crowd of turns takes one connection.
        own_lock = asyncio.Lock() if self.loop else threading.Lock()
        self.lock = own_lock if self.is_pool else saver.lock
        self.settings: dict[str, str] | None = None  # to give a connection's successor
        self.is_direct = False

    async def send(self, statements: list[Statement], fence: Statement | None = None) -> list[Any]:
        if fence:  # dividing by zero ends the transaction on the server, with no round trip
            query = f"SELECT 1 / count(*) FROM ({fence[0]} FOR KEY SHARE) AS found"
            statements = [(query, fence[1]), *statements]
        # Each connection may have died while it was idle. All our statements can be sent twice.
        tries = self.source.max_size + 1 if self.is_pool else 2
        async with entered(self.lock):
            while True:
                connection = await (done(self.source.getconn()) if self.is_pool else self._single())
                try:
                    if self.settings is None:
                        await self._learn_about(connection)
                    return await self._rows(connection, statements)
                except connection.Error as error:
                    if error.sqlstate == "22012":
                        raise LeaseLost(LOST) from None
                    if self.is_direct and error.sqlstate in ("26000", "42P05"):
                        self.is_direct = False  # something else changes this session's statements
                    elif not connection.broken or not (tries := tries - 1):
                        raise
                finally:
                    if self.is_pool:
                        await done(self.source.putconn(connection))

    async def call(
        self, saver: Any, fence: Statement | None, name: str, *args: Any, **kw: Any
    ) -> Any:
        saver, writes = copy.copy(saver), list[Statement]()
        saver._cursor = lambda pipeline=False: nullcontext(_Cursor(self, writes, pipeline))
        result = await super().call(saver, fence, name, *args, **kw)
        if writes:
            await self.send(writes, fence)
        return result

    def metadata(self, key: str) -> str:
        return f"metadata->>'{key}'"

    def deletion(self, thread_id: str, which: str) -> list[Statement]:
        statement = f"""
        WITH gone AS (DELETE FROM checkpoints c WHERE thread_id = %s AND {which} RETURNING *),
        writes AS (DELETE FROM checkpoint_writes w USING gone g WHERE w.thread_id = %s
            AND (w.checkpoint_ns, w.checkpoint_id) = (g.checkpoint_ns, g.checkpoint_id))
        DELETE FROM checkpoint_blobs b USING gone g WHERE b.thread_id = %s
            AND b.checkpoint_ns = g.checkpoint_ns
            AND b.version = g.checkpoint->'channel_versions'->>b.channel
            AND NOT EXISTS (SELECT FROM checkpoints c
                WHERE (c.thread_id, c.checkpoint_ns) = (b.thread_id, b.checkpoint_ns)
                AND b.version = c.checkpoint->'channel_versions'->>b.channel
                AND c.checkpoint_id NOT IN (SELECT checkpoint_id FROM gone))"""
        return [(statement, [thread_id] * 3)]

    async def _single(self) -> Any:
        old = self.source
        if old.broken:
            login = {"password": old.info.password, "autocommit": True}
            new = await done(type(old).connect(old.info.dsn, **login))
            weakref.finalize(self, new.pgconn.finish)
            restore = "SELECT set_config(%s, %s, false) WHERE current_setting(%s) <> %s"
            for setting in (self.settings or {}).items():
                await self._rows(new, [(restore, setting * 2)])
            self.source = new
        return self.source

    async def _learn_about(self, connection: Any) -> None:
        query = """SELECT pg_backend_pid() AS pid,
            current_setting('search_path') AS search_path, current_setting('role') AS role"""
        [found] = await self._rows(connection, [(query, ())])
        # A pooler makes up the process id that it tells its client.
        self.is_direct, self.settings = found.pop("pid") == connection.info.backend_pid, found

    async def _rows(self, connection: Any, statements: list[Statement]) -> list[Any]:
        from psycopg.rows import dict_row

        if not connection.autocommit:
            raise Unsupported("Open the checkpointer's connections with autocommit=True.")
        cursor = connection.cursor(binary=True, row_factory=dict_row)
        own, connection.prepare_threshold = (
            connection.prepare_threshold,
            2 if self.is_direct else None,
        )
        try:
            # The statements of a pipeline are one transaction.
            async with entered(connection.pipeline() if statements[1:] else nullcontext()):
                for statement, values in statements:
                    await done(cursor.execute(statement, values))
        finally:
            connection.prepare_threshold = own
        return list(await done(cursor.fetchall())) if cursor.description else []


class _Cursor:
    """What a PostgreSQL saver takes for its cursor. Reads go at once, and writes are collected."""

    def __init__(self, database: Postgres, writes: list[Statement], collects: bool) -> None:
        self.database, self.writes, self.collects = database, writes, collects
        self.rows: list[Any] = []

    def executemany(self, statement: str, rows: Any) -> Any:
        return self._given(self._execute([(statement, values) for values in rows]))

    def execute(self, statement: str, values: Any = None, **_: Any) -> Any:
        return self.executemany(statement, [values])

    def fetchone(self) -> Any:
        return self._given(done(self.rows.pop(0) if self.rows else None))

    def fetchall(self) -> Any:
        return self._given(done(self.rows))

    def __iter__(self) -> Any:
        return iter(self.rows)

    async def __aiter__(self) -> Any:
        for row in self.rows:
            yield row

    async def _execute(self, statements: list[Statement]) -> None:
        if self.collects:
            self.writes += statements
        else:
            self.rows = await self.database.send(statements)

    def _given(self, work: Work) -> Any:
        return work if self.database.loop else drive(work)


LOST = "This turn no longer holds its thread, so it may not write. Send the message again."
KINDS = {"PostgresSaver": Postgres, "SqliteSaver": Sqlite, "InMemorySaver": Database}
_making = threading.Lock()


def _owner(saver: Any) -> tuple[int, int]:
    return os.getpid(), id(getattr(saver, "conn", None))


def database_of(saver: Any) -> Database:
    """The same one for as long as the checkpointer lives, but for a fork or a new connection."""
    names = [kind.__name__.removeprefix("Async") for kind in type(saver).__mro__]
    if not (kinds := [KINDS[name] for name in names if name in KINDS]):
        name = type(saver).__name__
        raise Unsupported(f"The graph needs a SQLite or PostgreSQL checkpointer, not {name}.")
    with _making:
        database = vars(saver).get(f"_{__name__}")
        if database is None or database.owner != _owner(saver):
            database = vars(saver)[f"_{__name__}"] = kinds[0](saver)
    return database
