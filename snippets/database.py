"""A connection to DATABASE_URL: a SQLite file (the default) or PostgreSQL.

Without DATABASE_URL, the first process makes memory.db in its working folder, and notes the place
in memory.db.path beside this file. A process that starts in another folder opens the same database.
A URL may be written as for SQLAlchemy. A database in memory is refused.

Needs: pip install "psycopg[binary]"
"""

import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

EXPECTED = "DATABASE_URL must be sqlite:///FILE or postgresql://HOST/DATABASE."
NOTE = Path(__file__).with_name("memory.db.path")


def database_url(url: str | None = None) -> str:
    """DATABASE_URL, or `url`, as libpq takes it, or with an absolute SQLite path."""
    if not (url := url or os.environ.get("DATABASE_URL")):
        return _as_url(_default_file())
    if url.startswith(("postgresql://", "postgres://")):
        return url
    parts = urlsplit(url, allow_fragments=False)
    kind, options = parts.scheme.partition("+")[0], dict(parse_qsl(parts.query))
    if kind in ("postgresql", "postgres"):
        if "ssl" in options:  # asyncpg's name for it
            mode = options.pop("ssl").lower()
            options["sslmode"] = {"true": "require", "false": "disable"}.get(mode, mode)
        options.pop("prepared_statement_cache_size", None)
        query = f"?{urlencode(options, quote_via=quote)}" if options else ""
        return f"postgresql://{parts.netloc}{parts.path}{query}"
    if kind != "sqlite" or not url.startswith(f"{parts.scheme}:///"):
        raise ValueError(EXPECTED)
    return _as_url(_file(parts.path[1:], options))


def sqlite_path(url: str | None = None) -> str | None:
    url = database_url(url)
    return unquote(url.removeprefix("sqlite:///")) if url.startswith("sqlite:///") else None


def _as_url(file: Path) -> str:
    return "sqlite:///" + str(file).replace("%", "%25").replace("?", "%3F")


def _default_file() -> Path:
    here = Path("memory.db").resolve()
    noted = Path(os.fsdecode(NOTE.read_bytes())) if NOTE.exists() else None
    if noted and noted.is_file():
        if here.exists() and not here.samefile(noted):
            raise ValueError(f"Both {noted} and {here} exist. Name one in DATABASE_URL.")
        return noted
    with suppress(OSError):  # the code may be on a read-only disk
        NOTE.write_bytes(os.fsencode(here))
        return here
    if (
        not here.exists()
    ):  # With no note, a first start looks the same as a start in a wrong folder.
        raise ValueError(f"There is no {here}. Set DATABASE_URL to sqlite:/// and a full path.")
    return here


def _file(written: str, options: dict[str, str]) -> Path:
    """The file that SQLAlchemy opens for this URL."""
    name = unquote(written)
    if name.startswith("file:") and options.get("uri", "").lower() in ("true", "1", "yes", "on"):
        name = unquote(urlsplit(name).path)
    if name in ("", ":memory:") or options.get("mode") == "memory" or "vfs" in options:
        raise ValueError(f"{EXPECTED} A database in memory forgets at each restart.")
    meant, literal = Path(name).resolve(), Path(written).resolve()
    # The first release of this file took the name literally, and its conversations must not vanish.
    if literal != meant and literal.exists():
        if meant.exists():
            raise ValueError(f"DATABASE_URL could mean {meant} or {literal}. Move one away.")
        return literal
    if not Path(name).is_absolute() and not meant.exists():
        _say_once(f"There is no {meant} yet. A relative SQLite path starts at the working folder.")
    return meant


@cache
def _say_once(warning: str) -> None:
    logging.getLogger(__name__).warning(warning)


@contextmanager
def connect(url: str | None = None) -> Iterator[Any]:
    """A new connection to DATABASE_URL, or to `url`. It leaves nothing on a pooler's server."""
    if path := sqlite_path(url):
        with closing(sqlite3.connect(path, timeout=30, check_same_thread=False)) as connection:
            yield connection
    else:
        import psycopg

        settings: Any = {"autocommit": True, "prepare_threshold": None, "connect_timeout": 10}
        with closing(psycopg.connect(database_url(url), **settings)) as server:
            yield server


def execute(connection: Any, statement: str, *values: object) -> list[Any]:
    """Run one statement, written with ? for each value. Returns its rows.

    It is committed at once, or on PostgreSQL with the transaction of the lock that it runs under.
    """
    on_sqlite = isinstance(connection, sqlite3.Connection)
    # Under a lock this is a savepoint. An error then does not end the lock, and no snapshot stays
    # open through the model's call, which would hold up a CREATE INDEX CONCURRENTLY.
    with connection if on_sqlite else connection.transaction():
        cursor = connection.execute(
            statement if on_sqlite else statement.replace("?", "%s"), values
        )
        return cursor.fetchall() if cursor.description else []


def execute_if_allowed(connection: Any, statement: str) -> bool:
    """PostgreSQL refuses IF NOT EXISTS to a role without CREATE, even when the table is there."""
    try:
        execute(connection, statement)
    except connection.Error as error:
        if not lacks_privilege(error):
            raise
        return False
    return True


def lacks_privilege(error: Exception) -> bool:
    return getattr(error, "sqlstate", None) == "42501"  # PostgreSQL's code


def has_table(connection: Any, table: str) -> bool:
    if isinstance(connection, sqlite3.Connection):
        return bool(execute(connection, "SELECT 1 FROM sqlite_master WHERE name = ?", table))
    return execute(connection, "SELECT to_regclass(?)", table) != [(None,)]


def migrations_done(postgres: Any, table: str) -> int:
    """How many steps of a LangGraph setup() this table of migrations records."""
    if not has_table(postgres, table):
        return 0
    return int(execute(postgres, f"SELECT coalesce(max(v) + 1, 0) FROM {table}")[0][0])
