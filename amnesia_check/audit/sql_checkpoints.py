"""The tables of SqliteSaver, PostgresSaver, ShallowPostgresSaver and LangGraph's server."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from amnesia_check.audit import checkpoints
from amnesia_check.audit.checkpoints import COUNTERS, Checkpoint, Key, Saver, T, Write
from amnesia_check.audit.database import Database, Tables
from amnesia_check.audit.judging import UUID

COLUMNS = {"thread_id", "checkpoint_ns", "checkpoint", "metadata"}
_BLOB = "array_agg(array[convert_to(b.channel, 'UTF8'), convert_to(b.type, 'UTF8'), blob])"
_BLOBS = f"""(SELECT {_BLOB}
    FROM jsonb_each_text(CASE jsonb_typeof(checkpoint->'channel_versions')
        WHEN 'object' THEN checkpoint->'channel_versions' END) v,
    LATERAL (SELECT * FROM checkpoint_blobs b WHERE (b.thread_id, b.checkpoint_ns, channel, version)
        = (c.thread_id, c.checkpoint_ns, v.key, v.value) LIMIT 1) b)"""
_SHALLOW_BLOBS = f"""(SELECT {_BLOB} FROM checkpoint_blobs b
    WHERE (b.thread_id, b.checkpoint_ns) = (c.thread_id, c.checkpoint_ns) AND b.type <> 'empty')"""


class SqlSaver(Saver):
    def __init__(self, database: Database, tables: Tables) -> None:
        self._database, columns = database, tables["checkpoints"]
        self.is_shallow = "checkpoint_id" not in columns
        self._id = "c.checkpoint->>'id'" if self.is_shallow else "c.checkpoint_id"
        self._has_uuids = columns["thread_id"] == "uuid"  # as the server's tables have
        self._mark = "?::uuid" if self._has_uuids else "?"
        self._id_mark = "?::uuid" if columns.get("checkpoint_id") == "uuid" else "?"
        is_postgres = database.is_postgres
        self._writes, self._value = (
            ("checkpoint_writes", "blob") if is_postgres else ("writes", "value")
        )
        path = "task_path" if "task_path" in tables.get(self._writes, ()) else "''"
        self._write = f"{path}, CAST(task_id AS TEXT), idx, channel, type"

    def at_one_moment(self, work: Callable[[], T]) -> T:
        return self._database.read(work)

    def names(self, only: str | None, least_id: str | None) -> Iterator[str]:
        def page(*conditions: tuple[str, str | None]) -> list[str]:
            given = [(sql, value) for sql, value in conditions if value is not None]
            where = " AND ".join(["TRUE", *(sql for sql, _ in given)])
            statement = f"SELECT DISTINCT thread_id FROM checkpoints c WHERE {where} ORDER BY 1"
            rows = self._database.rows(f"{statement} LIMIT {size}", *(v for _, v in given))
            return [str(name) for (name,) in rows]

        size, last = checkpoints.PAGE, None
        if only is not None:
            if not self._has_uuids or UUID.fullmatch(only):
                yield from page((f"thread_id = {self._mark}", only))
            return
        is_new = f"{self._id} >= {self._id_mark}", least_id
        while found := page((f"thread_id > {self._mark}", last), is_new):
            yield from found
            last = found[-1]

    def _key(self, checkpoint_id: str) -> str:
        return f"CAST(c.thread_id AS TEXT), c.checkpoint_ns, CAST({checkpoint_id} AS TEXT)"

    def _of_threads(self, names: list[str], columns: str) -> list[Any]:
        statement = f"""SELECT {self._key(self._id)}, {columns} FROM checkpoints c
            WHERE thread_id IN ({", ".join([self._mark] * len(names))})
            AND checkpoint_ns NOT LIKE '%:%'"""
        return self._database.rows(statement, *names)

    def parents(self, names: list[str]) -> list[Any]:
        parent = "NULL" if self.is_shallow else "CAST(parent_checkpoint_id AS TEXT)"
        return self._of_threads(names, parent)

    def outline(self, names: list[str]) -> list[Any]:
        if self._database.is_postgres:
            counter = f"metadata->'{COUNTERS}'->'messages' IS NOT NULL"
            return self._of_threads(names, f"metadata->>'source', {counter}")
        text = "CAST(metadata AS TEXT)"
        field = f"CASE WHEN json_valid({text}) THEN json_extract({text}, '$.{{}}') END"
        columns = f"{field.format('source')}, {field.format(f'{COUNTERS}.messages')} IS NOT NULL"
        return self._of_threads(names, columns)

    def checkpoints(self, keys: list[Key]) -> dict[Key, Checkpoint]:
        def select(columns: str, table: str, own_id: str) -> list[Any]:
            wanted = ", ".join([f"({self._mark}, ?, {self._id_mark})"] * len(keys))
            statement = f"""SELECT {self._key(own_id)}, {columns} FROM (VALUES {wanted}) AS k
                CROSS JOIN {table} c
                WHERE (c.thread_id, c.checkpoint_ns, {own_id}) = (column1, column2, column3)"""
            return self._database.rows(statement, *(part for key in keys for part in key))

        def both() -> dict[Key, Checkpoint]:
            state = "type, CAST(checkpoint AS BLOB), CAST(metadata AS BLOB)"
            if self._database.is_postgres:
                state = (
                    f"NULL, checkpoint, metadata, {_SHALLOW_BLOBS if self.is_shallow else _BLOBS}"
                )
            rows = select(state, "checkpoints", self._id)
            found = {row[:3]: Checkpoint(*row[2:]) for row in rows}
            error = f"CASE WHEN channel = '__error__' THEN {self._value} END"
            for row in select(f"{self._write}, {error}", self._writes, "c.checkpoint_id"):
                if row[:3] in found:
                    found[row[:3]].writes.append(Write(*row[3:]))
            return found

        return self._database.read(both) if keys else {}

    def writes(self, names: list[str], channels: Sequence[str]) -> Iterable[tuple[Key, Write]]:
        statement = f"""SELECT {self._key("c.checkpoint_id")}, {self._write}, {self._value}
            FROM {self._writes} c WHERE thread_id IN ({", ".join([self._mark] * len(names))})
            AND channel IN ({", ".join("?" * len(channels))})"""
        rows = self._database.rows(statement, *names, *channels)
        return ((row[:3], Write(*row[3:])) for row in rows)
