"""The SQL tables of hybrid_bot.py. Each row names its customer and its session.

Needs: pip install filelock "psycopg[binary]"
"""

from functools import cache
from typing import Any

from database import database_url, execute, execute_if_allowed, has_table
from turn_lock import turn_lock

VERSION = 1
SCHEMA = [
    """CREATE TABLE IF NOT EXISTS turns (
        user_id TEXT, number INTEGER, session_id TEXT, day TEXT, messages TEXT,
        PRIMARY KEY (user_id, number))""",
    """CREATE TABLE IF NOT EXISTS summaries (
        user_id TEXT PRIMARY KEY, session_id TEXT, last_turn INTEGER, summary TEXT)""",
    """CREATE TABLE IF NOT EXISTS tool_results (
        user_id TEXT, number INTEGER, session_id TEXT, day TEXT, tool_call TEXT, result TEXT,
        PRIMARY KEY (user_id, number))""",
]


def set_up() -> None:
    _set_up(database_url())


@cache
def _set_up(url: str) -> None:
    """Once per process, and under a lock, since replicas start together."""
    with turn_lock("\0set-up") as connection:
        _create(connection, "CREATE TABLE IF NOT EXISTS customer_format (version INTEGER)")
        [(version,)] = execute(connection, "SELECT max(version) FROM customer_format")
        if version is None:
            for statement in SCHEMA:
                _create(connection, statement)
            execute(connection, "INSERT INTO customer_format VALUES (?)", VERSION)
        elif version > VERSION:
            raise RuntimeError(f"These tables have version {version}; this code reads {VERSION}.")


def _create(connection: Any, statement: str) -> None:
    table = statement.partition("(")[0].split()[-1]
    if not execute_if_allowed(connection, statement) and not has_table(connection, table):
        cure = "Call customer_tables.set_up() once as a role that may create it."
        raise PermissionError(f"The table {table} is missing. {cure}")
