"""A connection to DATABASE_URL: a SQLite file (the default) or PostgreSQL.

Needs: pip install "psycopg[binary]"
"""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any


def database_url() -> str:
    """DATABASE_URL without SQLAlchemy's driver name, and with a SQLite path made absolute."""
    url = re.sub(r"^(\w+)\+\w+:", r"\1:", os.environ.get("DATABASE_URL") or "sqlite:///memory.db")
    if url.startswith(("postgresql://", "postgres://")):
        return url
    path = url.removeprefix("sqlite:///").partition("?")[0]
    if not url.startswith("sqlite:///") or path in ("", ":memory:"):
        raise ValueError("DATABASE_URL must be sqlite:///FILE or postgresql://HOST/DATABASE.")
    return f"sqlite:///{Path(path).resolve()}"


def sqlite_path() -> str | None:
    url = database_url()
    return url.removeprefix("sqlite:///") if url.startswith("sqlite:///") else None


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
