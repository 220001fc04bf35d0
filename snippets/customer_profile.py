"""Facts with a known name, such as a delivery address, in LangGraph's store.

A checkpointer keeps one thread. The store is shared by all threads, so the namespace is all
that keeps customers apart. Call these inside customer_history.locked().

Needs: pip install langgraph-checkpoint-sqlite langgraph-checkpoint-postgres "filelock>=3.24" "psycopg[binary]"
"""  # noqa: E501

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import count
from typing import Any

from langgraph.store.sqlite import SqliteStore

from database import database_url, lacks_privilege, migrations_done
from draft_history import mend
from session_ids import customer_namespace, session_key
from turn_lock import SET_UP, turn_lock

VERSION = 1
PAGE = 100


def put(connection: Any, user_id: str, session_id: str, name: str, value: str) -> None:
    """A new value replaces the old one, which neither a summary nor a search can promise."""
    record = {"value": mend(value), "session_id": session_key(session_id), "version": VERSION}
    with _store(connection) as store:
        store.put(customer_namespace(user_id), mend(name), record)


def load(connection: Any, user_id: str) -> dict[str, str]:
    facts: dict[str, str] = {}
    with _store(connection) as store:
        # search() returns ten items unless it is told otherwise.
        for offset in count(0, PAGE):
            page = store.search(customer_namespace(user_id), limit=PAGE, offset=offset)
            facts |= {item.key: item.value["value"] for item in page}
            if len(page) < PAGE:
                break
    return dict(sorted(facts.items()))


def forget(connection: Any, user_id: str) -> None:
    with _store(connection) as store:
        while page := store.search(customer_namespace(user_id), limit=PAGE):
            for item in page:
                store.delete(item.namespace, item.key)


@contextmanager
def _store(connection: Any) -> Iterator[Any]:
    _set_up(database_url())
    # Without this savepoint a search leaves its snapshot open, and a setup() waits for that.
    with nullcontext() if isinstance(connection, sqlite3.Connection) else connection.transaction():
        yield _open(connection, is_setup=True)


def _open(connection: Any, is_setup: bool) -> Any:
    if isinstance(connection, sqlite3.Connection):
        store = SqliteStore(connection)
        store.is_setup = is_setup
        return store
    from langgraph.store.postgres import PostgresStore

    return PostgresStore(connection)


@cache
def _set_up(url: str) -> None:
    """Once per process, and under a lock, since replicas start together and setup() takes none."""
    with turn_lock(SET_UP) as connection:
        store = _open(connection, is_setup=False)
        try:
            store.setup()
        except connection.Error as error:
            # PostgreSQL refuses setup() to a role without CREATE, even when it has nothing to do.
            if not lacks_privilege(error):
                raise
            if migrations_done(connection, "store_migrations") < len(store.MIGRATIONS):
                cure = "Call customer_profile.load() once as a role that may create and alter it."
                raise PermissionError(f"The table store is missing or too old. {cure}") from error
        connection.commit()
