"""One checkpoint per thread, in the tables of the stock savers. Used by checkpoints.py.

Needs: pip install langgraph-checkpoint-sqlite langgraph-checkpoint-postgres filelock "psycopg[binary]"
"""  # noqa: E501

import sqlite3
from functools import cache
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.sqlite import SqliteSaver

from database import connect, database_url, execute
from turn_lock import turn_lock

VERSION = 1


class UnreadableRecord(RuntimeError):
    pass


def set_up() -> None:
    _set_up(database_url())


def load(connection: Any, key: str) -> CheckpointTuple | None:
    try:
        if saved := _saver(connection).get_tuple({"configurable": {"thread_id": key}}):
            if (version := saved.metadata.get("format_version", VERSION)) > VERSION:
                raise ValueError(f"it has version {version}, and this code reads {VERSION}")
            # The savers pass over a missing blob, and over a message that they cannot rebuild.
            if "messages" in saved.checkpoint["channel_versions"]:
                messages = saved.checkpoint["channel_values"].get("messages", [None])
                if not all(isinstance(message, BaseMessage) for message in messages):
                    raise ValueError("its messages are missing or damaged")
        return saved
    except connection.Error:
        raise
    except Exception as error:
        name = f"the newest checkpoint of thread {key!r}"
        raise UnreadableRecord(f"Cannot read {name}: {error}. Nothing was changed.") from error


def replace(connection: Any, key: str, new: CheckpointTuple) -> None:
    """Write `new` and drop the thread's other checkpoints. A crash leaves the old or the new.

    Call it under turn_lock(key): on PostgreSQL, two calls at once delete each other's messages.
    """
    saver, config = _saver(connection), {"configurable": {"thread_id": key, "checkpoint_ns": ""}}
    metadata = {**new.metadata, "format_version": VERSION}
    row = config, new.checkpoint, metadata, new.checkpoint["channel_versions"]
    if isinstance(connection, sqlite3.Connection):
        saver.put(*row)
        for table in ("checkpoints", "writes"):
            drop = f"DELETE FROM {table} WHERE thread_id = ? AND checkpoint_id != ?"
            connection.execute(drop, (key, new.checkpoint["id"]))
        connection.commit()
    else:
        with connection.transaction():
            saver.delete_thread(key)
            saver.put(*row)


def delete(key: str) -> None:
    with turn_lock(key) as connection:
        _saver(connection).delete_thread(key)


def threads_starting(prefix: str) -> list[str]:
    query = "SELECT DISTINCT thread_id FROM checkpoints WHERE substr(thread_id, 1, ?) = ?"
    with connect() as connection:
        return [key for (key,) in execute(connection, query, len(prefix), prefix)]


def _saver(connection: Any, is_setup: bool = True) -> Any:
    if isinstance(connection, sqlite3.Connection):
        saver = SqliteSaver(connection)
        saver.is_setup = is_setup
        return saver
    from langgraph.checkpoint.postgres import PostgresSaver

    return PostgresSaver(connection)


@cache
def _set_up(url: str) -> None:
    """Once per process, and under a lock, since replicas start together and setup() takes none."""
    with turn_lock("\0set-up") as connection:
        _saver(connection, is_setup=False).setup()
