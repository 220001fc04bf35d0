"""The collections of MongoDBSaver."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from amnesia_check.audit.checkpoints import COUNTERS, PAGE, Checkpoint, Key, Saver, Write
from amnesia_check.audit.records import Unreadable, load

KEY = "thread_id", "checkpoint_ns", "checkpoint_id"
_OWN = {"checkpoint_ns": {"$not": {"$regex": ":"}}}


class MongoSaver(Saver):
    def __init__(self, store: str, checkpoints: Any, writes: Any) -> None:
        self.store, self._checkpoints, self._writes = store, checkpoints, writes

    def names(self, only: str | None, least_id: str | None) -> Iterator[str]:
        wanted: dict[str, Any] = {} if only is None else {"thread_id": only}
        wanted |= {"checkpoint_id": {"$gte": least_id}} if least_id and only is None else {}
        distinct = [{"$sort": {"thread_id": 1}}, {"$group": {"_id": "$thread_id"}}]
        stages = [{"$match": wanted}, *distinct, {"$sort": {"_id": 1}}]
        with self._checkpoints.aggregate(stages, batchSize=PAGE) as found:
            yield from (each["_id"] for each in found)

    def _of_threads(self, names: list[str], *fields: str) -> Any:
        shown = dict.fromkeys([*KEY, *fields], True) | {"_id": False}
        return self._checkpoints.find({"thread_id": {"$in": names}} | _OWN, shown)

    def parents(self, names: list[str]) -> Iterator[Any]:
        for each in self._of_threads(names, "parent_checkpoint_id"):
            yield *_key(each), each.get("parent_checkpoint_id")

    def outline(self, names: list[str]) -> Iterator[Any]:
        for each in self._of_threads(names, "metadata.source", f"metadata.{COUNTERS}.messages"):
            metadata = each.get("metadata") or {}
            yield *_key(each), _plain(metadata.get("source")), bool(metadata.get(COUNTERS))

    def checkpoints(self, keys: list[Key]) -> dict[Key, Checkpoint]:
        if not keys:
            return {}
        # These bounds use the index. Two threads share a checkpoint's id only if one is a copy.
        columns = zip(KEY, zip(*keys, strict=True), strict=True)
        wanted, asked = {name: {"$in": list(set(values))} for name, values in columns}, set(keys)
        found = {}
        for each in self._checkpoints.find(wanted):
            if (key := _key(each)) in asked:
                metadata = partial(_plain, each.get("metadata", {}))
                found[key] = Checkpoint(key[2], each.get("type"), each.get("checkpoint"), metadata)
        for key, write in self._found_writes(wanted):
            if key in found:
                found[key].writes.append(write)
        return found

    def writes(self, names: list[str], channels: Sequence[str]) -> Iterator[tuple[Key, Write]]:
        return self._found_writes({"thread_id": {"$in": names}, "channel": {"$in": list(channels)}})

    def _found_writes(self, wanted: dict[str, Any]) -> Iterator[tuple[Key, Write]]:
        for each in self._writes.find(wanted):
            fields = map(each.get, ("task_id", "idx", "channel", "type", "value"))
            yield _key(each), Write(each.get("task_path", ""), *fields)


def _key(document: dict[str, Any]) -> Key:
    return document["thread_id"], document["checkpoint_ns"], document["checkpoint_id"]


def _plain(metadata: Any) -> Any:
    """Each value is stored apart: with its type, or by early releases as JSON."""
    try:
        if isinstance(metadata, dict):
            return {name: _plain(value) for name, value in metadata.items()}
        return json.loads(metadata) if isinstance(metadata, bytes) else metadata and load(*metadata)
    except (ValueError, TypeError):
        raise Unreadable("has damaged metadata") from None
