"""SQLite and PostgreSQL, opened to read. Each `read` is one short transaction."""

import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from amnesia_check.errors import LabError
from amnesia_check.postgres_urls import for_libpq
from amnesia_check.scratch_folder import scratch_folder
from amnesia_check.server_urls import explained

T = TypeVar("T")
Tables = dict[str, dict[str, str]]  # the type of each column of each table


class Refused(Exception):
    """One statement failed, and other tables can still be read."""


class Database:
    is_postgres = False
    name: str
    _columns: str  # the query for a table, a column, its type, and any schema that must be named
    _is_reading = False

    def _transaction(self, work: Callable[[], T]) -> T:
        raise NotImplementedError

    def _query(self, statement: str, values: tuple[object, ...]) -> list[Any]:
        raise NotImplementedError

    def read(self, work: Callable[[], T]) -> T:
        """All that the work reads is of one moment. It may be done again."""
        if self._is_reading:
            return work()
        self._is_reading = True
        try:
            return self._transaction(work)
        finally:
            self._is_reading = False

    def rows(self, statement: str, *values: object) -> list[Any]:
        """The statement has a ? for each value."""
        return self.read(partial(self._query, statement, values))

    def tables(self) -> tuple[Tables, Tables]:
        """Those that a statement finds by their names alone, and the others."""
        own: Tables = {}
        elsewhere: Tables = {}
        for table, column, kind, schema in self.rows(self._columns):
            group, name = (elsewhere, f"{schema}.{table}") if schema else (own, table)
            group.setdefault(name, {})[column] = kind
        return own, elsewhere


class _Sqlite(Database):
    """Even a reader makes a -wal and a -shm file, which the bot's user may be unable to write.

    So a file at rest is read without them, for as long as it stays at rest.
    """

    _columns = """SELECT t.name, c.name, '', NULL FROM sqlite_master t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND t.rootpage > 0 ORDER BY 1"""

    def __init__(self, file: Path, cleanup: ExitStack) -> None:
        self.file, self.name = file, file.name
        self._at_first: object = self._stamp()
        if self._has("-journal") or (self._has("-wal") and self._has("-shm")):
            self._open(file, "&readonly_shm=1")
        elif self._has("-wal"):  # a copy. SQLite cannot read its log without making a -shm file.
            folder = cleanup.enter_context(scratch_folder())
            for end in ("", "-wal"):
                shutil.copyfile(f"{file}{end}", folder / f"copy{end}")
            self._open(folder / "copy")
        else:
            self._open(file, "&immutable=1")

    def _has(self, end: str) -> bool:
        return Path(f"{self.file}{end}").exists()

    def _stamp(self) -> object:
        """What changes when a program opens or closes the file, or writes to it unseen."""
        beside = [end for end in ("-wal", "-shm", "-journal") if self._has(end)]
        if len(beside) > 1:  # SQLite's own locks are at work
            return beside
        status = self.file.stat()
        return beside, status.st_mtime_ns, status.st_size

    def _open(self, file: Path, options: str = "") -> None:
        uri = f"{file.as_uri()}?mode=ro{options}"
        self._connection = sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None)

    def _transaction(self, work: Callable[[], T]) -> T:
        try:
            with closing(self._connection.execute("BEGIN")), self._connection:
                result = work()
            if not self._was_written():
                return result
        except (sqlite3.DatabaseError, Refused):
            if not self._was_written():
                raise
        self.close()
        self._at_first = None
        self._open(self.file)
        return self._transaction(work)

    def _query(self, statement: str, values: tuple[object, ...]) -> list[Any]:
        try:
            return self._connection.execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            if str(error).startswith("no such "):
                raise Refused(error) from None
            raise

    def _was_written(self) -> bool:
        return self._at_first is not None and self._at_first != self._stamp()

    def close(self) -> None:
        self._connection.close()


class _Postgres(Database):
    is_postgres, name = True, "The database"
    _columns = """SELECT relname::text, attname::text, atttypid::regtype::text,
        CASE WHEN NOT pg_table_is_visible(oid) THEN relnamespace::regnamespace::text END
        FROM pg_class JOIN pg_attribute ON attrelid = oid
        WHERE relkind IN ('r', 'p') AND NOT relispartition AND attnum > 0 ORDER BY 1"""

    def __init__(self, connection: Any, refusals: tuple[type[Exception], ...]) -> None:
        self._connection, self._refusals = connection, refusals
        connection.read_only = True  # a SET would outlive us on a pooler's connection

    def _transaction(self, work: Callable[[], T]) -> T:
        with self._connection.transaction():
            # With row_security off, a policy that would hide rows raises.
            self._connection.execute(
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL row_security = off; "
                "SET LOCAL lock_timeout = '10s'; SET LOCAL jit = off"
            )
            return work()

    def _query(self, statement: str, values: tuple[object, ...]) -> list[Any]:
        statement = statement.replace("%", "%%").replace("?", "%s")
        try:
            return self._connection.execute(statement, values, binary=True).fetchall()
        except self._refusals as error:
            raise Refused(str(error).partition("\n")[0]) from None


@contextmanager
def open_sqlite(file: Path) -> Iterator[Database]:
    try:
        if not file.is_file():
            raise LabError(f"{file} is a folder." if file.is_dir() else f"No such file: {file}")
        with ExitStack() as cleanup, closing(_Sqlite(file.resolve(), cleanup)) as database:
            yield database
    except (sqlite3.Error, OSError, UnicodeError, Refused) as error:
        if getattr(error, "sqlite_errorname", "") == "SQLITE_NOTADB":
            raise LabError(f"{file} is not a SQLite database.") from None
        cause = str(error).partition(" with text ")[0]
        raise LabError(f"Cannot read {file}: {cause}.") from None


@contextmanager
def open_postgres(url: str) -> Iterator[Database]:
    import psycopg

    with explained("the URL", url, ("postgresql", "dsn"), psycopg.Error, Refused):
        keywords = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
        options = {"connect_timeout": "10", "application_name": "labsupport audit"}
        address = psycopg.conninfo.make_conninfo(**options | for_libpq(url, keywords))
        with psycopg.connect(address, autocommit=True, prepare_threshold=None) as connection:
            refusals = psycopg.ProgrammingError, psycopg.errors.LockNotAvailable
            yield _Postgres(connection, refusals)
