"""The checkpointer that one_turn.py puts in front of yours. It writes only under the lease.

Beside a thread's checkpoints it keeps notes, as rows in the checkpointer's table of writes. So
your serializer encrypts them, and deleting the thread deletes them.

Needs: pip install langgraph
"""

import asyncio
import hashlib
import json
import sqlite3
from collections.abc import AsyncIterator, Iterator
from concurrent import futures
from contextlib import asynccontextmanager, contextmanager
from itertools import takewhile
from typing import Any
from uuid import uuid4

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME, TASKS
from langgraph.constants import START

from saver_sql import LOST, LeaseLost, Statement, Unsupported, Work, database_of, drive
from tool_pairs import with_every_result
from turn_lease import Lease

VERSION = 2  # stored as `one_turn` in each checkpoint's metadata. Version 1 kept no notes.
KEEP, REQUEST, HAS_NOTES = "one_turn_keep", "one_turn_request", "one_turn_has_notes"
CALLS, RESULTS, REQUESTS = "one_turn_calls", "one_turn_results", "one_turn_requests"  # of notes
DELTAS = "counters_since_delta_snapshot"
CLOCK = "The thread was saved by a clock that is ahead of this one, so a new turn would be lost."


class UnreadableRecord(RuntimeError):
    pass


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()


def as_messages(value: Any) -> list[Any]:
    """Empty for what LangChain cannot read as messages. A graph may keep anything there."""
    try:
        return convert_to_messages(value if isinstance(value, list) else [value])
    except (ValueError, NotImplementedError):
        return []


def turn_of(messages: list[Any], position: int) -> list[Any]:
    """The question at that position, and all up to the next one."""
    later = takewhile(lambda message: message.type != "human", messages[position + 1 :])
    return [messages[position], *later]


def reply_in(messages: list[Any]) -> BaseMessage | None:
    """The last message, if a turn can end on it."""
    last = messages[-1] if messages else None
    return last if last and last.type == "ai" and not getattr(last, "tool_calls", None) else None


def _is_root(config: Any) -> bool:
    return not config["configurable"].get("checkpoint_ns")


def _twins(name: str) -> Any:
    """A checkpointer's sync and async method, both made of the coroutine of that name."""

    def work(saver: Any, *args: Any, **kwargs: Any) -> Any:
        own = getattr(type(saver), f"_{name}", None)
        return own(saver, *args, **kwargs) if own else saver.call(name, *args, **kwargs)

    def blocking(saver: Any, *args: Any, **kwargs: Any) -> Any:
        saver.database.refuse_to_block_its_loop()
        return saver.submit(work(saver, *args, **kwargs)).result()

    async def awaited(saver: Any, *args: Any, **kwargs: Any) -> Any:
        return await asyncio.shield(asyncio.wrap_future(saver.submit(work(saver, *args, **kwargs))))

    return blocking, awaited


class GuardedSaver(BaseCheckpointSaver[Any]):
    """Between turns. It reads with no lock, and takes the lock to delete a thread."""

    def __init__(self, inner: Any, graph: Any, wait: float = 30) -> None:
        self.inner: Any = inner.inner if isinstance(inner, GuardedSaver) else inner
        self.database, self.graph, self.wait = database_of(self.inner), graph, wait

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "inner"), name)

    @property
    def serde(self) -> Any:  # type: ignore[override]
        return self.inner.serde

    def with_allowlist(self, extra_allowlist: Any) -> Any:
        self.inner = self.inner.with_allowlist(extra_allowlist)
        return self

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self.inner.get_next_version(current, channel)

    def submit(self, work: Work) -> futures.Future[Any]:
        return self.database.submit(work)

    async def call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        return await self.database.call(self.inner, None, name, *args, **kwargs)

    get_tuple, aget_tuple = _twins("get_tuple")
    get_transcript, aget_transcript = _twins("get_transcript")
    get_delta_channel_history, aget_delta_channel_history = _twins("get_delta_channel_history")
    _listed, _alisted = _twins("list")
    _saved, _asaved = _twins("put")
    _written, _awritten = _twins("put_writes")

    # LangGraph reads the signatures of these.
    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        return self._saved(config, checkpoint, metadata, new_versions)

    async def aput(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        return await self._asaved(config, checkpoint, metadata, new_versions)

    def put_writes(self, config: Any, writes: Any, task_id: str, task_path: str = "") -> None:
        self._written(config, writes, task_id, task_path)

    async def aput_writes(
        self, config: Any, writes: Any, task_id: str, task_path: str = ""
    ) -> None:
        await self._awritten(config, writes, task_id, task_path)

    def list(self, config: Any, **options: Any) -> Iterator[Any]:
        yield from self._listed(config, **options)

    async def alist(self, config: Any, **options: Any) -> AsyncIterator[Any]:
        for saved in await self._alisted(config, **options):
            yield saved

    def delete_thread(self, thread_id: str) -> None:
        with HeldSaver(self.inner, self.graph, thread_id).held(self.wait) as held:
            held.delete_thread(thread_id)

    async def adelete_thread(self, thread_id: str) -> None:
        async with HeldSaver(self.inner, self.graph, thread_id).aheld(self.wait) as held:
            await held.adelete_thread(thread_id)

    def prune(self, *args: Any, **kwargs: Any) -> None:
        self.inner.prune(*args, **kwargs)

    async def aprune(self, *args: Any, **kwargs: Any) -> None:
        await self.inner.aprune(*args, **kwargs)

    async def _get_tuple(self, config: Any) -> Any:
        try:
            if not (saved := await self.call("get_tuple", config)):
                return None
            metadata, values = saved.metadata, saved.checkpoint["channel_values"]
            if metadata.get("one_turn", 0) > VERSION or metadata.get("format_version", 1) > 1:
                raise ValueError("a later version of this code wrote it")
            # The savers pass over a missing blob, and over a message that they cannot rebuild.
            if (
                isinstance(self.graph.channels.get("messages"), BinaryOperatorAggregate)
                and "messages" in saved.checkpoint["channel_versions"]
                and _is_root(config)
                and any(message is None for message in values.get("messages", [None]))
            ):
                raise ValueError("its messages are missing or damaged")
        except (getattr(getattr(self.inner, "conn", None), "Error", sqlite3.Error), OSError):
            raise
        except Exception as error:
            own = config["configurable"]
            which = own.get("checkpoint_id") or "newest"
            name = f"the {which} checkpoint of thread {own['thread_id']!r}"
            raise UnreadableRecord(f"Cannot read {name}: {error}. Nothing was changed.") from error
        return saved


class HeldSaver(GuardedSaver):
    """For one turn, or one other change to a thread."""

    def __init__(self, inner: Any, graph: Any, thread_id: str, keeps: bool = True) -> None:
        super().__init__(inner, graph)
        self.thread_id, self.lease = str(thread_id), Lease(self.database, str(thread_id))
        self.marks: dict[str, Any] = {"one_turn": VERSION} | ({KEEP: True} if keeps else {})
        self.has_deltas = any(isinstance(kind, DeltaChannel) for kind in graph.channels.values())
        graph._apply_checkpointer_allowlist(self)  # the plan reads before LangGraph would do this
        self.keeps = keeps
        self.has_saved = self.is_finished = self.repairs_subgraphs = self.may_have_calls = False
        self.unsaved: Any = None
        self.newest: Any = None  # what the plan read, so that the run need not read it again
        self.watched: list[Any] = []  # a question that leaves these, or changes, gets a note
        self.namespaces = {""}  # of the graph, and of each subgraph that has checkpoints
        self.later_messages: list[Any] = []  # the newest, when the run goes back before them
        self.may_have_run: set[str] = set()  # nodes that were begun by code that keeps no notes

    @contextmanager
    def held(self, wait: float, queue: int | None = None) -> Iterator["HeldSaver"]:
        self.database.refuse_to_block_its_loop()
        try:
            drive(self.lease.take(wait, queue, is_async=False))
            yield self
        finally:
            drive(self.lease.leave(self._tidying()))

    @asynccontextmanager
    async def aheld(self, wait: float, queue: int | None = None) -> AsyncIterator["HeldSaver"]:
        try:
            await self.lease.take(wait, queue, is_async=True)
            yield self
        finally:
            await self.lease.leave(self._tidying())

    def submit(self, work: Work) -> futures.Future[Any]:
        return self.lease.submit(work)

    async def call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        if args and args[0]:
            self.namespaces.add(args[0]["configurable"].get("checkpoint_ns", ""))
        return await super().call(name, *args, **kwargs)

    async def write(self, name: str, *args: Any) -> Any:
        return await self.database.call(self.inner, self._fence(), name, *args)

    delete_thread, adelete_thread = _twins("delete_thread")
    delete_old_checkpoints, _ = _twins("delete_old_checkpoints")
    notes, anotes = _twins("notes")
    add_note, aadd_note = _twins("add_note")

    @property
    def prunes(self) -> bool:
        return not (self.keeps or self.has_deltas)

    def _writes_little(self, config: Any) -> bool:
        """What would only be deleted is not written, unless a router can fail before any save."""
        builder = getattr(self.graph, "builder", None)
        return (
            self.prunes and _is_root(config) and bool(builder and not builder.branches.get(START))
        )

    def _fence(self) -> Statement:
        if not self.lease.is_held:  # a tool can run on in its thread after the turn was stopped
            raise LeaseLost(LOST)
        return self.lease.fence

    async def _get_tuple(self, config: Any) -> Any:
        is_newest = _is_root(config) and not config["configurable"].get("checkpoint_id")
        if is_newest and self.newest:
            saved, self.newest = self.newest, None
            return saved
        if not (saved := await super()._get_tuple(config)):
            return None
        self.has_deltas = self.has_deltas or DELTAS in saved.metadata
        if saved.metadata.get(HAS_NOTES):
            self.marks[HAS_NOTES] = True
        values = saved.checkpoint["channel_values"]
        if self.repairs_subgraphs and not _is_root(config) and type(values.get("messages")) is list:
            values["messages"] = with_every_result(values["messages"])
        if saved.metadata.get("one_turn") != VERSION:  # see _put_writes()
            failed = {task for task, channel, _ in saved.pending_writes if channel == ERROR}
            kept = [w for w in saved.pending_writes if w[0] not in failed or w[1] != RESUME]
            return saved._replace(pending_writes=kept)
        return saved

    async def _put(self, config: Any, checkpoint: Any, metadata: Any, versions: Any) -> Any:
        # The savers take the highest id for the newest.
        if checkpoint["id"] < (config["configurable"].get("checkpoint_id") or ""):
            raise Unsupported(CLOCK)
        self.newest, self.has_deltas = None, self.has_deltas or DELTAS in metadata
        if _is_root(config) and self.unsaved:
            (config, earlier), self.unsaved = self.unsaved, None
            versions = earlier | versions
        elif self._writes_little(config) and START in checkpoint["channel_values"]:
            self.unsaved = config, versions
            return config
        ends_a_step = _is_root(config) and metadata.get("source") == "loop"
        if ends_a_step and self.watched and "messages" in versions:
            await self._note_lost_questions(checkpoint["channel_values"].get("messages"))
        saved = await self.write("put", config, checkpoint, metadata | self.marks, versions)
        self.has_saved = True
        if ends_a_step:
            self.may_have_run = set()
            triggers = {TASKS, *self.graph.trigger_to_nodes}
            self.is_finished = triggers.isdisjoint(checkpoint["updated_channels"] or ())
        return saved

    async def _put_writes(self, config: Any, writes: Any, task_id: str, task_path: str) -> None:
        node, channels = task_path.rpartition(" ")[2], {channel for channel, _ in writes}
        # The checkpoint that follows replaces these writes, and a model may safely be asked again.
        is_needless = node == START or (
            node == "model" and channels.isdisjoint({ERROR, INTERRUPT, RESUME})
        )
        if is_needless and self._writes_little(config):
            return
        # LangGraph would keep the answer that made a node fail, and pass over each later one.
        if ERROR in channels:
            writes = [write for write in writes if write[0] != RESUME]
        self.newest = None
        await self.write("put_writes", config, writes, task_id, task_path)

    async def _delete_thread(self, thread_id: str) -> None:
        await self.write("delete_thread", thread_id)

    async def _notes(self, space: str, key: str) -> list[Any]:
        """Oldest first."""
        database, place = self.database, (self.thread_id, space, key)
        if database.has_sql:
            query = f"""SELECT type, {database.blob} FROM {database.writes}
                WHERE thread_id = %s AND checkpoint_ns = %s AND checkpoint_id = %s ORDER BY idx"""
            rows = await database.ask(query, *place)
        else:
            rows = [write[2] for write in self.inner.writes.get(place, {}).values()]
        return [self.serde.loads_typed(tuple(row)) for row in rows]

    async def _add_note(self, space: str, key: str, note: Any) -> None:
        # Not by put_writes(): an async saver needs a free thread for that, and tools may have all.
        database, place, fence = self.database, (self.thread_id, space, key), self._fence()
        stored, name = self.serde.dumps_typed(note), str(uuid4())
        if space == REQUESTS:
            self.marks[HAS_NOTES] = True
        self.may_have_calls |= space == CALLS
        if not database.has_sql:
            self.inner.writes[place][name, 0] = name, "note", stored, ""
            return
        insert = f"""INSERT INTO {database.writes}
            (thread_id, checkpoint_ns, checkpoint_id, task_id, idx, channel, type, {database.blob})
            SELECT %s, %s, %s, %s, count(*), 'note', %s, %s FROM {database.writes}
            WHERE thread_id = %s AND checkpoint_ns = %s AND checkpoint_id = %s"""
        await database.send([(insert, [*place, name, *stored, *place])], fence)

    async def _note_lost_questions(self, messages: Any) -> None:
        """A summary deletes a question and a filter rewrites one, and its retry may still come."""
        before, self.watched = self.watched, as_messages(messages) if type(messages) is list else []
        if messages != [] and not self.watched:
            return
        now = {message.id: message.content for message in self.watched if message.type == "human"}
        for position, old in enumerate(before):
            if old.type == "human" and old.id and now.get(old.id) != old.content:
                note = {"asked": digest(old.content), "reply": reply_in(turn_of(before, position))}
                await self._add_note(REQUESTS, digest(old.id), note)

    def _tidying(self) -> list[Statement]:
        database, statements = self.database, list[Statement]()
        if not (database.has_sql and self.has_saved):
            return []
        # A noted result may hold what a middleware keeps out of the record.
        if self.is_finished and self.may_have_calls:
            notes = (
                f"DELETE FROM {database.writes} WHERE thread_id = %s AND checkpoint_ns IN (%s, %s)"
            )
            statements.append((notes, [self.thread_id, RESULTS, CALLS if self.prunes else RESULTS]))
        if self.prunes:
            # Only our own, and only those that a later one continues: a dead branch is evidence.
            ours = (
                f"{database.metadata('one_turn')} IS NOT NULL AND {database.metadata(KEEP)} IS NULL"
            )
            is_over = """checkpoint_id IN (SELECT parent_checkpoint_id FROM checkpoints later
                WHERE (later.thread_id, later.checkpoint_ns) = (c.thread_id, c.checkpoint_ns))"""
            if self.is_finished:
                is_over += " OR checkpoint_ns LIKE '%%:%%'"  # the state of a subgraph's single call
            statements += database.deletion(self.thread_id, f"{ours} AND ({is_over})")
        return statements

    async def _delete_old_checkpoints(self) -> None:
        database = self.database
        if not database.has_sql:
            return
        query = f"""SELECT 1 FROM checkpoints
            WHERE thread_id = %s AND {database.metadata(DELTAS)} IS NOT NULL"""
        if self.has_deltas or await database.ask(query, self.thread_id):
            raise Unsupported("A DeltaChannel is rebuilt from the old checkpoints, so they stay.")
        older = """checkpoint_id < (SELECT max(checkpoint_id) FROM checkpoints newest
            WHERE (newest.thread_id, newest.checkpoint_ns) = (c.thread_id, c.checkpoint_ns))"""
        await database.send(database.deletion(self.thread_id, older), self._fence())
