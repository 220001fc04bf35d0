"""Ids and keys, sorted by thread in a temporary file, so that memory does not grow with a store."""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any


class Spool:
    """Rows of a store's name, a thread's name, a place in that thread, and more about it."""

    def __init__(self) -> None:
        self._file = sqlite3.connect("")  # which SQLite deletes, even if the process is killed
        self._file.execute(
            """CREATE TABLE spool (store, thread, place, more, PRIMARY KEY (store, thread, place))
            WITHOUT ROWID"""
        )

    def add(self, rows: Iterable[tuple[Any, Any, Any, Any]]) -> None:
        self._file.executemany("INSERT OR IGNORE INTO spool VALUES (?, ?, ?, ?)", rows)

    def stores(self) -> list[Any]:
        return [store for (store,) in self._file.execute("SELECT DISTINCT store FROM spool")]

    def threads(self, store: Any) -> Iterator[Any]:
        query = "SELECT DISTINCT thread FROM spool WHERE store = ? ORDER BY 1"
        return (thread for (thread,) in self._file.execute(query, [store]))

    def of_thread(self, store: Any, thread: Any) -> list[tuple[Any, Any]]:
        query = "SELECT place, more FROM spool WHERE store = ? AND thread = ? ORDER BY 1"
        return self._file.execute(query, [store, thread]).fetchall()

    def in_order(self, store: Any) -> Iterator[tuple[Any, Any]]:
        query = "SELECT thread, place FROM spool WHERE store = ? ORDER BY 1, 2"
        return self._file.execute(query, [store])

    def close(self) -> None:
        self._file.close()
