"""The checkpoints of a thread, whichever saver wrote them, a page of threads at a time.

Of a thread, a scan reads the ids of all checkpoints and the state of the newest. It reads another
state only where the ids show a branch or a gap.
"""

import json
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from amnesia_check.audit import deltas
from amnesia_check.audit.progress import Progress
from amnesia_check.audit.records import ELSEWHERE, Unreadable, Unsupported, load
from amnesia_check.audit.stored import Stored, from_state, is_message

PAGE = 100  # threads
AT_ONCE = 20  # checkpoints of one thread, each of which may hold all its messages
COUNTERS = "counters_since_delta_snapshot"  # in metadata: the channels whose value is not stored
T = TypeVar("T")
Key = tuple[str, str, str]  # a thread, a namespace and a checkpoint's id


class Write(NamedTuple):
    """What a task gave. LangGraph applies the writes of a checkpoint in this tuple's order."""

    path: str
    task: str
    number: int
    channel: str
    kind: str
    value: Any  # None where nobody has asked for it


@dataclass
class Checkpoint:
    """Decoded on first use, which raises Unreadable."""

    id: str
    _kind: str | None
    _record: Any
    _metadata: Any  # JSON, a dict, or a function that gives one
    _blobs: list[Any] | None = None
    writes: list[Write] = field(default_factory=list)
    space: str = ""
    tree: Any = None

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
            raw = self._metadata() if callable(self._metadata) else self._metadata or {}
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
    def channel(self) -> str:
        """The key of the state that holds the conversation."""
        if "messages" in self.record["channel_versions"] or "messages" in self.values:
            return "messages"
        lists = {n: v for n, v in self.values.items() if n not in ("__start__", "__end__")}
        chats = (n for n, v in lists.items() if type(v) is list and v and all(map(is_message, v)))
        return max(chats, key=lambda name: len(lists[name]), default="messages")

    @property
    def has_deltas(self) -> bool:
        return "messages" in (self.metadata.get(COUNTERS) or ())

    @cached_property
    def items(self) -> list[Any]:
        """The list of messages, as it is stored."""
        value, versions = self.values.get(self.channel), self.record["channel_versions"]
        if self.has_deltas and value is None and self.channel in versions:
            return self.tree.replayed(self)
        if value is None and self.channel in versions:
            raise Unreadable("has lost the record of its messages")
        if value is None and ("__start__" in self.values or not versions):
            return []  # the first input has yet to reach the state
        if value is ELSEWHERE or (value is None and self.metadata.get(COUNTERS)):
            raise Unsupported("keeps its state in a channel that only its graph can read")
        if not isinstance(value, list):
            raise Unsupported("has no list of messages in its state, under `messages` or any key")
        return value

    @cached_property
    def messages(self) -> list[Stored]:
        return list(chain.from_iterable(self.tree.converted(self.items)))

    def places_of(self, numbers: Iterable[int]) -> list[int]:
        """Where in `items` these of `messages` stand. One item may hold several results."""
        places = [at for at, parts in enumerate(self.tree.converted(self.items)) for _ in parts]
        return sorted({places[number] for number in numbers})

    @property
    def source(self) -> str:
        return str(self.metadata.get("source"))

    @property
    def is_a_repair(self) -> bool:
        return "repair_threads" in self.metadata

    @property
    def is_in_first_turn(self) -> bool:
        """The first input gives __start__ the version 1, and the next step clears it."""
        version = str(self.record["channel_versions"].get("__start__", 0)).partition(".")[0]
        return version.lstrip("0") in ("", "1", "2")

    @property
    def next_nodes(self) -> set[str]:
        sends = self.values.get("__pregel_tasks") or self.record.get("pending_sends") or ()
        edges = (name for name in self.values if str(name).startswith(("branch:", "start:")))
        nodes = {name.rpartition(":")[2] for name in edges}
        return nodes | {str(send[0]) for send in sends if isinstance(send, list)}


class Saver:
    """Reads what one kind of saver wrote.

    A namespace with a colon is one call of a subgraph, which no later turn reads. It is left out.
    """

    store = "checkpoints"
    is_shallow = False  # it keeps only the newest checkpoint

    def names(self, only: str | None, least_id: str | None) -> Iterable[str]:
        """The threads that have a checkpoint with at least that id."""
        raise NotImplementedError

    def parents(self, names: list[str]) -> Iterable[tuple[str, str, str, str | None]]:
        """The key of each checkpoint, then its parent's id."""
        raise NotImplementedError

    def newest(self, highest: list[Key]) -> list[Key]:
        """What the next turns would load."""
        return highest

    def checkpoints(self, keys: list[Key]) -> dict[Key, Checkpoint]:
        """With their writes, of which only an error has its value."""
        raise NotImplementedError

    def outline(self, names: list[str]) -> Iterable[tuple[str, str, str, Any, Any]]:
        """The key of each checkpoint, its source, and whether its COUNTERS name `messages`."""
        raise NotImplementedError

    def writes(self, names: list[str], channels: Sequence[str]) -> Iterable[tuple[Key, Write]]:
        raise NotImplementedError

    def at_one_moment(self, work: Callable[[], T]) -> T:
        return work()


@dataclass
class Page:
    """What it takes to rebuild a DeltaChannel, read for all its threads when the first needs it."""

    saver: Saver
    names: list[str]
    progress: Progress

    @cached_property
    def message_writes(self) -> dict[Key, list[Write]]:
        found = defaultdict(list)
        for key, write in self.saver.writes(self.names, ["messages"]):
            found[key].append(write)
        return found

    @cached_property
    def may_be_whole(self) -> set[Key]:
        return {row[:3] for row in self.saver.outline(self.names) if not row[4]}


class Tree:
    """The checkpoints of one thread. Unless a namespace is named, they are the graph's own."""

    def __init__(self, name: str, page: Page) -> None:
        self.name, self.page, self.saver = name, page, page.saver
        self.parents: dict[str, str | None] = {}
        self.parents_in = {"": self.parents}
        self.newest: dict[str, Checkpoint] = {}  # by namespace; the graph's is ""
        self._recent: dict[str, Checkpoint] = {}
        self._converted: tuple[list[Any], list[list[Stored]]] = [], []
        self._replayed: tuple[str, list[Any]] = "", []

    def adopt(self, checkpoint: Checkpoint, space: str) -> Checkpoint:
        checkpoint.space, checkpoint.tree = space, weakref.proxy(self)  # a cycle would hold memory
        return checkpoint

    def load(self, checkpoint: str | None, space: str = "") -> Checkpoint | None:
        """None if it has been deleted, which a running bot may do at any time."""
        if checkpoint is None or checkpoint == self.newest[space].id:
            return self.newest[space] if checkpoint else None
        if checkpoint not in self._recent:
            self.read_ahead([checkpoint], space)
        return self._recent.get(checkpoint)

    def read_ahead(self, ids: Iterable[str], space: str = "") -> None:
        wanted = [each for each in islice(ids, AT_ONCE) if each not in self._recent]
        found = self.saver.checkpoints([(self.name, space, each) for each in wanted])
        self._recent = dict(list(self._recent.items())[-AT_ONCE:])
        self._recent |= {key[2]: self.adopt(each, space) for key, each in found.items()}
        self.page.progress.checkpoints(len(found))

    def each(self, ids: list[str]) -> Iterator[Checkpoint]:
        for some in in_pages(ids, AT_ONCE):
            self.read_ahead(some)
            yield from filter(None, map(self.load, some))

    @cached_property
    def sources(self) -> dict[str, Any]:
        return {row[2]: row[3] for row in self.saver.outline([self.name]) if not row[1]}

    @cached_property
    def children(self) -> dict[str | None, list[str]]:
        """Oldest first."""
        found = defaultdict(list)
        for checkpoint in sorted(self.parents):
            found[self.parents[checkpoint]].append(checkpoint)
        return found

    def end_of_run(self, at: str) -> str:
        """The last checkpoint before the next input or edit."""
        while steps := [c for c in self.children[at] if c > at and self.sources.get(c) == "loop"]:
            at = steps[0]
        return at

    def has_had(self, *channels: str) -> bool:
        """Whether any task of the thread has ever written one of these."""
        return any(True for _ in self.saver.writes([self.name], channels))

    def converted(self, items: list[Any]) -> list[list[Stored]]:
        """Most lists begin as the last one did, so only the rest is new."""
        known, parts = self._converted
        shared = min(len(known), len(items))
        if items[:shared] != known[:shared]:
            parts, shared = [], 0
        if len(items) > shared:
            parts = [*parts, *map(from_state, items[shared:])]
            self._converted = items, parts
        return parts[: len(items)]

    def replayed(self, checkpoint: Checkpoint) -> list[Any]:
        """A DeltaChannel is its last whole value, and the writes of each ancestor from there on."""
        space, at, start = checkpoint.space, checkpoint.id, None
        parents, line = self.parents_in[space], list[Key]()
        # The counter holds the steps since a whole value. The first checkpoint's step is -1.
        steps = checkpoint.metadata[COUNTERS]["messages"][1:]
        has_none = steps == [checkpoint.metadata.get("step", 0) + 2]
        may_be_whole = set() if has_none else self.page.may_be_whole
        while start is None and (parent := parents[at]):
            if parent not in parents or len(line) > len(parents):
                raise Unreadable(deltas.CUT_OFF)
            line.append((self.name, space, at := parent))
            if at == self._replayed[0]:
                start = self._replayed[1]
            elif line[-1] in may_be_whole and (older := self.load(at, space)):
                start = None if older.values.get("messages") is None else older.items
        if not line:
            raise Unreadable(deltas.CUT_OFF)
        writes = (w for key in line[::-1] for w in sorted(self.page.message_writes.get(key, ())))
        items = deltas.applied(start or [], (load(write.kind, write.value) for write in writes))
        self._replayed = checkpoint.id, items
        return items


def in_pages(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def trees(
    saver: Saver, progress: Progress, only: str | None = None, least_id: str | None = None
) -> Iterator[Tree]:
    for names in in_pages(saver.names(only, least_id), PAGE):
        page = saver.at_one_moment(partial(_read, Page(saver, names, progress)))
        while page:
            yield page.pop(0)  # so that what is decoded is freed at once


def _read(page: Page) -> list[Tree]:
    found: dict[str, Tree] = {}
    for name, space, checkpoint, parent in page.saver.parents(page.names):
        tree = found.get(name) or found.setdefault(name, Tree(name, page))
        tree.parents_in.setdefault(space, {})[checkpoint] = parent
    spaces = (
        (n, space, ids) for n, tree in found.items() for space, ids in tree.parents_in.items()
    )
    keys = page.saver.newest([(name, space, max(ids)) for name, space, ids in spaces if ids])
    for (name, space, _), newest in page.saver.checkpoints(keys).items():
        found[name].newest[space] = found[name].adopt(newest, space)
        if page.saver.is_shallow:  # it may have been overwritten meanwhile
            found[name].parents_in[space].clear()
            found[name].parents_in[space][newest.id] = None
    return [found.get(name) or Tree(name, page) for name in page.names]
