"""The tables of LangGraph's SQLite and PostgreSQL savers, a page of threads at a time.

Of a thread, a scan reads the ids of all checkpoints and the state of the newest. It reads another
state only where the ids show a branch.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from amnesia_check.audit.database import Database, Query
from amnesia_check.audit.records import (
    DELTA,
    Stored,
    Unreadable,
    Unsupported,
    from_state,
    is_message,
    load,
)

PAGE = 100  # threads
COLUMNS = {"thread_id", "checkpoint_ns", "checkpoint_id", "parent_checkpoint_id", "checkpoint"}
Key = tuple[str, str, str]  # a thread, a namespace and a checkpoint's id
# A namespace with a colon is one call of a subgraph, which no later turn reads.
_IDS = """SELECT thread_id, checkpoint_ns, checkpoint_id, parent_checkpoint_id FROM checkpoints
    WHERE thread_id >= ? AND thread_id <= ? AND checkpoint_ns NOT LIKE '%:%'"""
_BLOBS = """(
    SELECT array_agg(array[convert_to(b.channel, 'UTF8'), convert_to(b.type, 'UTF8'), blob])
    FROM jsonb_each_text(CASE jsonb_typeof(checkpoint->'channel_versions')
        WHEN 'object' THEN checkpoint->'channel_versions' END) v,
    LATERAL (SELECT * FROM checkpoint_blobs b WHERE (b.thread_id, b.checkpoint_ns, channel, version)
        = (c.thread_id, c.checkpoint_ns, v.key, v.value) LIMIT 1) b)"""


@dataclass
class Checkpoint:
    """Decoded on first use, which raises Unreadable."""

    id: str
    _kind: str | None
    _record: Any
    _metadata: Any
    _blobs: list[Any] | None
    writes: list[tuple[str, str, str, bytes]] = field(default_factory=list)  # task, channel, value

    @cached_property
    def record(self) -> dict[str, Any]:
        is_parsed = not isinstance(self._record, bytes | None)
        record = self._record if is_parsed else load(self._kind or "", self._record)
        parts = "channel_values", "channel_versions", "versions_seen"
        if not isinstance(record, dict) or "channel_versions" not in record:
            raise Unreadable("is damaged: it is no checkpoint")
        if not all(isinstance(record.setdefault(part, {}), dict) for part in parts):
            raise Unreadable("is damaged: it is no checkpoint")
        return record

    @cached_property
    def metadata(self) -> dict[str, Any]:
        try:
            raw = self._metadata or {}
            metadata = dict(raw if isinstance(raw, dict) else json.loads(raw))
            if metadata.get("one_turn", 1) > 2 or metadata.get("format_version", 1) > 1:
                raise Unsupported("has a later version than this release reads")  # our snippets'
        except (ValueError, TypeError):
            raise Unreadable("has damaged metadata") from None
        return metadata

    @cached_property
    def values(self) -> dict[str, Any]:
        blobs = (blob for blob in self._blobs or () if blob[1] != b"empty")
        loaded = {name.decode(): load(kind.decode(), data) for name, kind, data in blobs}
        return self.record["channel_values"] | loaded

    @cached_property
    def messages(self) -> list[Stored]:
        value, deltas = (
            self.values.get("messages"),
            self.metadata.get("counters_since_delta_snapshot"),
        )
        if value is None and "messages" not in self.record["channel_versions"]:
            lists = (v for name, v in self.values.items() if name not in ("__start__", "__end__"))
            chats = [v for v in lists if isinstance(v, list) and v and all(map(is_message, v))]
            value = max(chats, key=len, default=None)
        if value is DELTA or (deltas and (value is None or "messages" in deltas)):
            raise Unsupported("keeps its messages in a DeltaChannel, which only its graph can read")
        if value is None and "messages" in self.record["channel_versions"]:
            raise Unreadable("has lost the record of its messages")
        if value is None and "__start__" in self.values:
            return []  # the first input has yet to reach the state
        if not isinstance(value, list):
            raise Unsupported("has no list of messages in its state, under `messages` or any key")
        return list(map(from_state, value))

    @property
    def source(self) -> str:
        return str(self.metadata.get("source"))

    @property
    def next_nodes(self) -> set[str]:
        sends = self.values.get("__pregel_tasks") or self.record.get("pending_sends") or ()
        edges = (name for name in self.values if str(name).startswith(("branch:", "start:")))
        nodes = {name.rpartition(":")[2] for name in edges}
        return nodes | {str(send[0]) for send in sends if isinstance(send, list)}


@dataclass
class Tree:
    """The checkpoints of one thread."""

    name: str
    database: Database
    parents: dict[str, str | None] = field(default_factory=dict)
    newest: dict[str, Checkpoint] = field(default_factory=dict)  # by namespace; the graph's is ""

    def load(self, checkpoint: str | None) -> Checkpoint | None:
        """None if it has been deleted, which a running bot may do at any time."""
        if checkpoint is None or checkpoint == self.newest[""].id:
            return self.newest[""] if checkpoint else None
        key = self.name, "", checkpoint
        return self.database.read(partial(_checkpoints, self.database, [key])).get(key)

    def has_had(self, *channels: str) -> bool:
        """Whether any task of the thread has ever written one of these."""
        among = ", ".join("?" * len(channels))
        statement = f"SELECT 1 FROM {_writes(self.database)} WHERE thread_id = ? AND channel IN"
        return bool(self.database.rows(f"{statement} ({among}) LIMIT 1", self.name, *channels))


def trees(database: Database, only: str | None) -> Iterator[Tree]:
    if only is not None:
        yield from database.read(partial(_page, database, "=", only))
        return
    page = database.read(partial(_page, database, ">=", ""))
    while page:
        last = page[-1].name
        while page:
            yield page.pop(0)  # so that what is decoded is freed at once
        page = database.read(partial(_page, database, ">", last))


def _page(database: Database, relation: str, bound: str, query: Query) -> list[Tree]:
    names = f"SELECT DISTINCT thread_id FROM checkpoints WHERE thread_id {relation} ? ORDER BY 1"
    page = {name: Tree(name, database) for (name,) in query(f"{names} LIMIT {PAGE}", bound)}
    if not page:
        return []
    newest: dict[tuple[str, str], str] = defaultdict(str)
    for name, space, checkpoint, parent in query(_IDS, next(iter(page)), next(reversed(page))):
        if checkpoint > newest[name, space]:  # as the savers choose it
            newest[name, space] = checkpoint
        if not space:
            page[name].parents[checkpoint] = parent
    keys = [(*place, checkpoint) for place, checkpoint in newest.items()]
    for (name, space, _), checkpoint in _checkpoints(database, keys, query).items():
        page[name].newest[space] = checkpoint
    return list(page.values())


def _checkpoints(database: Database, keys: list[Key], query: Query) -> dict[Key, Checkpoint]:
    def select(columns: str, table: str) -> list[Any]:
        key, wanted = "c.thread_id, c.checkpoint_ns, c.checkpoint_id", ["(?, ?, ?)"] * len(keys)
        statement = f"""SELECT {key}, {columns} FROM (VALUES {", ".join(wanted)}) AS k
            CROSS JOIN {table} c WHERE ({key}) = (column1, column2, column3)"""
        return query(statement, *(part for key in keys for part in key)) if keys else []

    state = "type, CAST(checkpoint AS BLOB), CAST(metadata AS BLOB), NULL"
    if database.is_postgres:
        state = f"type, checkpoint, metadata, {_BLOBS}"
    found = {row[:3]: Checkpoint(*row[2:]) for row in select(state, "checkpoints")}
    value = (
        f"CASE WHEN channel = '__error__' THEN {'blob' if database.is_postgres else 'value'} END"
    )
    for row in select(f"task_id, channel, type, {value}", _writes(database)):
        if row[:3] in found:
            found[row[:3]].writes.append(row[3:])
    return found


def _writes(database: Database) -> str:
    return "checkpoint_writes" if database.is_postgres else "writes"
