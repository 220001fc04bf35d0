"""The JSON documents of RedisSaver and ShallowRedisSaver. Their search index is not used."""

import base64
import json
from collections.abc import Iterator, Sequence
from typing import Any

from amnesia_check.audit.checkpoints import COUNTERS, Checkpoint, Key, Saver, Write
from amnesia_check.audit.records import load
from amnesia_check.audit.redis_keys import documents, each
from amnesia_check.audit.spool import Spool

# The writes and the lists of them, which a scan passes by
SIDE_KEYS = b"checkpoint_write:", b"write_keys_zset:", b"write_registry:"
_NO_SPACE = "__empty__"
_HEADER = "$.thread_id", "$.checkpoint_ns", "$.checkpoint_id", "$.parent_checkpoint_id", "$.task_id"


def note_checkpoints(client: Any, keys: list[bytes], spool: Spool) -> list[bytes]:
    """Puts the documents that are checkpoints in the spool, and gives the others back."""
    others = []
    for key, reply in zip(keys, each(client, "JSON.GET", keys, *_HEADER), strict=True):
        name, space, own_id, parent, task = map(json.loads(reply or "{}").get, _HEADER)
        if not (name and space and own_id):
            others.append(key)
        elif ":" not in space[0] and not task:
            prefix = key.decode(errors="replace").partition(f":{name[0]}:")[0]
            # A shallow saver's document has no field for a parent.
            store, more = json.dumps([prefix, not parent]), [space[0], *(parent or [None])]
            spool.add([(store, name[0], key, json.dumps([own_id[0], *more]))])
    return others


class RedisSaver(Saver):
    def __init__(self, client: Any, spool: Spool, store: str) -> None:
        self._client, self._spool, self._store = client, spool, store
        self._prefix, self.is_shallow = json.loads(store)
        self.store = "checkpoints" if self._prefix == "checkpoint" else self._prefix
        self._latest: dict[Key, bytes | None] = {}

    def _rows(self, name: str) -> Iterator[tuple[Key, str | None, bytes]]:
        """Each checkpoint, its parent, and its key in Redis."""
        for key, more in self._spool.of_thread(self._store, name):
            own_id, space, parent = json.loads(more)
            yield (name, "" if space == _NO_SPACE else space, own_id), parent or None, key

    def _place(self, key: Key) -> str:
        return f"{key[0]}:{key[1] or _NO_SPACE}"

    def names(self, only: str | None, least_id: str | None) -> Iterator[str]:
        for name in self._spool.threads(self._store):
            is_new = not least_id or any(key[2] >= least_id for key, _, _ in self._rows(name))
            if is_new if only is None else name == only:
                yield name

    def parents(self, names: list[str]) -> Iterator[Any]:
        if not self.is_shallow:
            self._catch_up(names)
        return ((*key, parent) for name in names for key, parent, _ in self._rows(name))

    def _catch_up(self, names: list[str]) -> None:
        """Notes what each thread has saved since its keys were listed."""
        known = {name: list(self._rows(name)) for name in names}
        spaces = list({(*key[:2], "") for rows in known.values() for key, _, _ in rows})
        pointers = [f"{self._prefix}_latest:{self._place(space)}" for space in spaces]
        self._latest = dict(zip(spaces, each(self._client, "GET", pointers), strict=True))
        for (name, _, _), at in self._latest.items():
            seen = {key for _, _, key in known[name]}
            while at and at not in seen:
                seen.add(at)
                note_checkpoints(self._client, [at], self._spool)
                parent = next((p for _, p, key in self._rows(name) if key == at), None)
                at = at.rpartition(b":")[0] + f":{parent}".encode() if parent else None

    def newest(self, highest: list[Key]) -> list[Key]:
        """This saver loads the one that was saved last, whatever its id."""
        if self.is_shallow:
            return highest

        def last(key: Key) -> Key:
            pointer = self._latest.get((*key[:2], ""))
            return next((own for own, _, at in self._rows(key[0]) if at == pointer), key)

        return list(map(last, highest))

    def checkpoints(self, keys: list[Key]) -> dict[Key, Checkpoint]:
        places = {own: at for name in {key[0] for key in keys} for own, _, at in self._rows(name)}
        keys, found = [key for key in keys if key in places], {}
        texts = documents(self._client, (places[key] for key in keys))
        for key, text in zip(keys, texts, strict=True):
            if text:  # else it has expired
                fields = json.loads(text)
                record = json.dumps(fields.get("checkpoint")).encode()  # for load() to revive
                found[key] = Checkpoint(
                    fields["checkpoint_id"], "json", record, fields.get("metadata")
                )
        now = {(*key[:2], checkpoint.id): checkpoint for key, checkpoint in found.items()}
        for key, write in self._writes_of(list(now)):
            now[key].writes.append(write)
        return found

    def outline(self, names: list[str]) -> Iterator[Any]:
        rows = [row for name in names for row in self._rows(name)]
        replies = each(self._client, "JSON.GET", [at for _, _, at in rows], "$.metadata")
        for (key, _, _), reply in zip(rows, replies, strict=True):
            metadata = (json.loads(reply or "[]") or [{}])[0]
            metadata = load("json", metadata.encode()) if isinstance(metadata, str) else metadata
            yield *key, metadata.get("source"), "messages" in (metadata.get(COUNTERS) or ())

    def writes(self, names: list[str], channels: Sequence[str]) -> Iterator[tuple[Key, Write]]:
        keys = [key for name in names for key, _, _ in self._rows(name)]
        return (pair for pair in self._writes_of(keys) if pair[1].channel in channels)

    def _writes_of(self, keys: list[Key]) -> Iterator[tuple[Key, Write]]:
        form = "write_registry:{}:shallow" if self.is_shallow else "write_keys_zset:{}:{}"
        lists = each(
            self._client, "ZRANGE", [form.format(self._place(k), k[2]) for k in keys], 0, -1
        )
        pairs = zip(keys, lists, strict=True)
        listed = [(key, at) for key, some in pairs for at in some if f":{key[2]}:".encode() in at]
        texts = documents(self._client, (at for _, at in listed))
        for (key, _), text in zip(listed, texts, strict=True):
            if text:
                yield key, _write(json.loads(text))


def _write(fields: dict[str, Any]) -> Write:
    where = fields.get("task_path", ""), fields["task_id"], fields["idx"]
    return Write(*where, fields["channel"], fields["type"], base64.b64decode(fields["blob"]))
