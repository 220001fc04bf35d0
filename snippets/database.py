"""A connection to DATABASE_URL: a SQLite file (the default) or PostgreSQL.

Needs: pip install "psycopg[binary]"
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

EXPECTED = "DATABASE_URL must be sqlite:///FILE or postgresql://HOST/DATABASE."


def database_url(url: str | None = None) -> str:
    """DATABASE_URL, or `url`, as libpq takes it, or with an absolute SQLite path."""
    url = url or os.environ.get("DATABASE_URL") or "sqlite:///memory.db"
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
    path = str(_file(parts.path[1:], options))
    return "sqlite:///" + path.replace("%", "%25").replace("?", "%3F")


def sqlite_path(url: str | None = None) -> str | None:
    url = database_url(url)
    return unquote(url.removeprefix("sqlite:///")) if url.startswith("sqlite:///") else None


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
    return meant


@contextmanager
def connect() -> Iterator[Any]:
    """A new connection, never a pooled one: closing it is what frees a lock taken on it."""
    if path := sqlite_path():
        with closing(sqlite3.connect(path, timeout=30, check_same_thread=False)) as connection:
            yield connection
    else:
        import psycopg

        with closing(
            psycopg.connect(database_url(), autocommit=True, connect_timeout=10)
        ) as server:
            yield server


def execute(connection: Any, statement: str, *values: object) -> list[Any]:
    """Run and commit one statement, written with ? for each value. Returns its rows."""
    if not isinstance(connection, sqlite3.Connection):
        statement = statement.replace("?", "%s")
    cursor = connection.execute(statement, values)
    rows = cursor.fetchall() if cursor.description else []
    connection.commit()
    return rows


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


def has_table(postgres: Any, table: str) -> bool:
    return execute(postgres, "SELECT to_regclass(?)", table) != [(None,)]


def migrations_done(postgres: Any, table: str) -> int:
    """How many steps of a LangGraph setup() this table of migrations records."""
    if not has_table(postgres, table):
        return 0
    return int(execute(postgres, f"SELECT coalesce(max(v) + 1, 0) FROM {table}")[0][0])
