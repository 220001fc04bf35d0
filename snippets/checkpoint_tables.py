"""The checkpoint of a whole turn, in the tables of the stock savers. Used by checkpoints.py.

Needs: pip install langgraph-checkpoint-sqlite langgraph-checkpoint-postgres filelock "psycopg[binary]"
"""  # noqa: E501

import sqlite3
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.sqlite import SqliteSaver

from database import execute
from one_turn import CLOCK, DELETE_ON_POSTGRES, DELTAS, UnreadableRecord, Unsupported
from stock_saver import serializer, set_up, threads_starting
from turn_lock import turn_lock

__all__ = ["UnreadableRecord", "delete", "load", "replace", "set_up", "threads_starting"]
VERSION = 1


def load(connection: Any, key: str, serde: Any = None) -> CheckpointTuple | None:
    try:
        if saved := _saver(connection, serde).get_tuple({"configurable": {"thread_id": key}}):
            marks = ("format_version", "one_turn")  # this file's, and that of one_turn.py
            if (version := max(saved.metadata.get(mark, VERSION) for mark in marks)) > VERSION:
                raise ValueError(f"it has version {version}, and this code reads {VERSION}")
            if DELTAS in saved.metadata:
                raise ValueError("it has a DeltaChannel, which only its own graph can rebuild")
            # The savers pass over a missing blob, and over a message that they cannot rebuild.
            if "messages" in saved.checkpoint["channel_versions"]:
                messages = saved.checkpoint["channel_values"].get("messages", [None])
                if any(message is None for message in messages):
                    raise ValueError("its messages are missing or damaged")
        return saved
    except connection.Error:
        raise
    except Exception as error:
        name = f"the newest checkpoint of thread {key!r}"
        raise UnreadableRecord(f"Cannot read {name}: {error}. Nothing was changed.") from error


def replace(connection: Any, key: str, new: CheckpointTuple, serde: Any = None) -> None:
    """Write `new` and drop this file's earlier checkpoints. A crash leaves the old or the new.

    Call it under turn_lock(key). What other code wrote stays: it may be a lost turn's only copy.
    """
    on_sqlite = isinstance(connection, sqlite3.Connection)
    mark = "json_extract(CAST(metadata AS TEXT), '$.{}')" if on_sqlite else "metadata->>'{}'"
    is_ours = f"{mark.format('format_version')} IS NOT NULL"
    root, new_id = "thread_id = ? AND checkpoint_ns = ''", new.checkpoint["id"]
    query = f"SELECT checkpoint_id FROM checkpoints WHERE {root} AND NOT ({is_ours})"
    foreign = execute(connection, f"{query} ORDER BY checkpoint_id DESC LIMIT 1", key)
    if foreign and foreign[0][0] > new_id:
        raise Unsupported(CLOCK)
    place = {
        "thread_id": key,
        "checkpoint_ns": "",
        "checkpoint_id": foreign[0][0] if foreign else None,
    }
    metadata = {**new.metadata, "format_version": VERSION}
    row = {"configurable": place}, new.checkpoint, metadata, new.checkpoint["channel_versions"]
    old = f"{root} AND checkpoint_id != ? AND {is_ours}"
    if on_sqlite:
        _saver(connection, serde).put(*row)
        ids = f"SELECT checkpoint_id FROM checkpoints WHERE {old}"
        gone = f"thread_id = ? AND checkpoint_id IN ({ids})"
        for table in ("writes", "checkpoints"):
            connection.execute(f"DELETE FROM {table} WHERE {gone}", (key, key, new_id))
        connection.commit()
    else:
        with connection.transaction():
            # First, since put() leaves a blob that is there as it is, encrypted or not.
            drop = DELETE_ON_POSTGRES.format(which=old).replace("?", "%s")
            connection.execute(drop, (key, new_id, key, key))
            _saver(connection, serde).put(*row)


def delete(key: str) -> None:
    with turn_lock(key) as connection:
        _saver(connection).delete_thread(key)


def _saver(connection: Any, serde: Any = None) -> Any:
    if isinstance(connection, sqlite3.Connection):
        saver = SqliteSaver(connection, serde=serde or serializer())
        saver.is_setup = True
        return saver
    from langgraph.checkpoint.postgres import PostgresSaver

    return PostgresSaver(connection, serde=serde or serializer())
