"""Stops or kills a replica at a chosen point of its turn."""

import sqlite3
import threading
from contextlib import contextmanager
from multiprocessing.connection import Connection
from signal import raise_signal
from typing import Any

BEFORE_MODEL, AFTER_MODEL, AFTER_SAVE = "before the model", "after the model", "after the save"
AT_THE_END = "after the save, and say how many commands that took"


class Tripwire:
    """Sends this process a signal at one point of a turn.

    A point is a name, or a number n: just before the nth command to the store after the model,
    or after start_counting().
    """

    def __init__(self, point: str | int, signal: int, parent: Connection) -> None:
        import psycopg
        import redis
        from langchain_openai import ChatOpenAI
        from langgraph.checkpoint.sqlite import SqliteSaver

        self._point, self._signal, self._parent = point, signal, parent
        self._commands: int | None = None
        self._tripped = False
        self._between_writes = threading.RLock()
        model: Any = ChatOpenAI
        generate, agenerate, connect = model._generate, model._agenerate, sqlite3.connect

        def watched(*args: Any, **kwargs: Any) -> Any:
            self.reach(BEFORE_MODEL)
            return self._answered(generate(*args, **kwargs))

        async def awatched(*args: Any, **kwargs: Any) -> Any:
            self.reach(BEFORE_MODEL)
            return self._answered(await agenerate(*args, **kwargs))

        def traced(*args: Any, **kwargs: Any) -> Any:
            connection = connect(*args, **kwargs)
            connection.set_trace_callback(lambda statement: self._count())
            return connection

        @contextmanager
        def whole_write(*args: Any, cursor: Any = SqliteSaver.cursor, **kwargs: Any) -> Any:
            with self._between_writes, cursor(*args, **kwargs) as opened:
                yield opened

        model._generate, model._agenerate = watched, awatched
        setattr(SqliteSaver, "cursor", whole_write)  # noqa: B010
        vars(sqlite3)["connect"] = vars(sqlite3.dbapi2)["connect"] = traced
        self._count_calls(redis.connection.AbstractConnection, "send_packed_command")
        self._count_calls(psycopg.Cursor, "execute", "executemany")
        self._count_calls(psycopg.AsyncCursor, "execute", "executemany")
        self._count_calls(psycopg.Connection, "commit")
        self._count_calls(psycopg.Transaction, "__exit__")

    def reach(self, point: str | int) -> None:
        if point in (self._point, AFTER_SAVE) and not self._tripped:
            self._tripped = True
            self._parent.send(("tripped", self._commands if self._point == AT_THE_END else point))
            raise_signal(self._signal)  # to this thread, which os.kill would let run on

    def start_counting(self) -> None:
        self._commands = self._commands or 0

    def _answered(self, result: Any) -> Any:
        # A stock saver writes in the background, and a pause inside a write locks the whole file.
        with self._between_writes:
            self.reach(AFTER_MODEL)
        self.start_counting()
        return result

    def _count(self) -> None:
        if self._commands is not None:
            self._commands += 1
            self.reach(self._commands)

    def _count_calls(self, owner: type, *names: str) -> None:
        def counted(method: Any) -> Any:
            def call(*args: Any, **kwargs: Any) -> Any:
                self._count()
                return method(*args, **kwargs)

            return call

        for name in names:
            setattr(owner, name, counted(getattr(owner, name)))
