"""SQLite and PostgreSQL, opened to read. Each `read` is one short transaction."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from amnesia_check.errors import LabError
from amnesia_check.server_urls import explained

T = TypeVar("T")
Query = Callable[..., list[Any]]  # a statement with a ? for each value, then the values


class Database:
    is_postgres = False
    name: str
    columns: str  # the query for each table's columns

    def read(self, work: Callable[[Query], T]) -> T:
        raise NotImplementedError

    def rows(self, statement: str, *values: object) -> list[Any]:
        return self.read(lambda query: query(statement, *values))

    def tables(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for table, column in self.rows(self.columns):
            found.setdefault(table, set()).add(column)
        return found


class _Sqlite(Database):
    columns = """SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND t.rootpage > 0 ORDER BY 1"""

    def __init__(self, file: Path) -> None:
        self.file, self.name = file, file.name
        # Even a reader leaves a -wal and a -shm file, which the bot's user may be unable to write.
        # So a file at rest is read without them, for as long as it stays at rest.
        self._open(self._stamp())

    def _stamp(self) -> tuple[int, int] | None:
        """None while a program has the file open, or has left changes beside it."""
        if any(Path(f"{self.file}-{end}").exists() for end in ("wal", "journal")):
            return None
        status = self.file.stat()
        return status.st_mtime_ns, status.st_size

    def _open(self, stamp: tuple[int, int] | None) -> None:
        self._at_rest = stamp
        uri = f"{self.file.as_uri()}?mode=ro{'&immutable=1' * bool(self._at_rest)}"
        self._connection = sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None)

    def read(self, work: Callable[[Query], T]) -> T:
        try:
            self._connection.execute("BEGIN")
            result = work(lambda sql, *values: self._connection.execute(sql, values).fetchall())
            self._connection.rollback()
            if not self._was_written():
                return result
        except sqlite3.DatabaseError:
            if not self._was_written():
                raise
        self.close()
        self._open(None)
        return self.read(work)

    def _was_written(self) -> bool:
        return self._at_rest is not None and self._at_rest != self._stamp()

    def close(self) -> None:
        self._connection.close()


class _Postgres(Database):
    is_postgres, name = True, "The database"
    columns = """SELECT relname::text, attname::text
        FROM pg_class JOIN pg_attribute ON attrelid = oid WHERE relkind IN ('r', 'p')
        AND NOT relispartition AND pg_table_is_visible(oid) ORDER BY 1"""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        connection.read_only = True  # a SET would outlive us on a pooler's connection

    def read(self, work: Callable[[Query], T]) -> T:
        with self._connection.transaction():
            # With row_security off, a policy that would hide rows raises.
            self._connection.execute(
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL row_security = off; "
                "SET LOCAL lock_timeout = '10s'; SET LOCAL jit = off"
            )
            return work(self._query)

    def _query(self, statement: str, *values: object) -> list[Any]:
        statement = statement.replace("%", "%%").replace("?", "%s")
        return self._connection.execute(statement, values, binary=True).fetchall()


@contextmanager
def open_sqlite(file: Path) -> Iterator[Database]:
    try:
        if not file.is_file():
            raise LabError(f"{file} is a folder." if file.is_dir() else f"No such file: {file}")
        with closing(_Sqlite(file.resolve())) as database:
            yield database
    except (sqlite3.Error, OSError, UnicodeError) as error:
        if getattr(error, "sqlite_errorname", "") == "SQLITE_NOTADB":
            raise LabError(f"{file} is not a SQLite database.") from None
        cause = str(error).partition(" with text ")[0]
        raise LabError(f"Cannot read {file}: {cause}.") from None


@contextmanager
def open_postgres(url: str) -> Iterator[Database]:
    import psycopg

    with explained("the URL", url, ("postgresql", "postgres"), psycopg.Error):
        parts = urlsplit(url)
        options = {"connect_timeout": "10", "application_name": "labsupport audit"}
        options |= parse_qsl(parts.query.replace("+", "%2B"))
        if ssl := options.pop("ssl", "").lower():  # asyncpg's name for it
            options["sslmode"] = {"true": "require", "false": "disable"}.get(ssl, ssl)
        plain = f"postgresql://{parts.netloc}{parts.path}?{urlencode(options, quote_via=quote)}"
        with psycopg.connect(plain, autocommit=True, prepare_threshold=None) as connection:
            yield _Postgres(connection)
