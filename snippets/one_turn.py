"""One turn at a time on your own LangGraph graph and checkpointer, across processes.

    import one_turn
    from langchain.agents import create_agent
    from langgraph.checkpoint.sqlite import SqliteSaver

    with SqliteSaver.from_conn_string("memory.db") as saver:
        graph = create_agent("openai:gpt-5.4-mini", checkpointer=saver)
        print(one_turn.invoke(graph, "ana", "My order number is 4417.", request_id="1").text)

It takes the stock SQLite and PostgreSQL savers, sync or async, on a connection or a pool. Call
setup() on a PostgreSQL saver first, as always. invoke(), stream(), read() and locked() each have
an async twin, which also works on a sync saver.

- A turn that is stopped or fails keeps its question. Sent again, it goes on from the step that it
  had reached, so a tool that was cut off runs again. After any other message, the model is told
  that the tool gave no result. A turn whose process is killed is not saved, and starts again.
- A turn that calls interrupt() returns a Reply with `approvals`. Send Command(resume={id: answer})
  in place of the text, from any replica.
- A turn deletes the checkpoint that it replaces if this file wrote it, so there is no time travel.
- On PostgreSQL, one connection holds all of a process's locks and carries its writes, so a turn
  that lost its lock cannot write. A pooler in transaction mode breaks the lock.

Needs: pip install langchain langchain-openai langgraph-checkpoint-sqlite filelock
"""

import asyncio
import copy
import hashlib
import json
import logging
import re
import sqlite3
import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from concurrent import futures
from contextlib import aclosing, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

import filelock
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    convert_to_messages,
)
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import START
from langgraph.types import Command, Overwrite

VERSION = 1  # stored as `one_turn` in the metadata of each checkpoint that this file writes
NO_RESULT = (
    "This call gave no result: it failed, was stopped or was not approved. "
    "Check whether it took effect before you repeat it."
)


class Busy(TimeoutError):
    """The thread has another turn, and this one may wait no longer. Nothing was written."""


class Conflict(ValueError):
    """The message does not fit the state of its thread. Nothing was written."""


class RequestIdReused(Conflict):
    pass


class Unsupported(ValueError):
    """This graph or checkpointer would lose something here."""


class UnreadableRecord(RuntimeError):
    pass


@dataclass
class Reply:
    text: str
    approvals: dict[str, Any]  # what each waiting interrupt() asks, by its id
    state: dict[str, Any] = field(repr=False)


@dataclass
class Options:
    """The keyword arguments of a turn."""

    request_id: str | None = None  # the client sends the same one when it retries
    wait: float = 30  # seconds to wait for a busy thread; with 0 it is refused at once
    queue: int | None = None  # how many turns of one thread may wait in this process
    keep_paused: bool = False  # refuse text while an approval waits; else the text cancels it
    state: dict[str, Any] = field(default_factory=dict)  # more input, beside the question
    config: dict[str, Any] = field(default_factory=dict)
    context: Any = None
    on_start: Callable[[], object] = lambda: None  # the wait is over, and the graph is to run


# What you call


def invoke(graph: Any, thread_id: str, message: str | Command, **options: Any) -> Reply:
    *_, reply = stream(graph, thread_id, message, node=None, **options)
    return reply


async def ainvoke(graph: Any, thread_id: str, message: str | Command, **options: Any) -> Reply:
    *_, reply = [item async for item in astream(graph, thread_id, message, node=None, **options)]
    return reply


def stream(
    graph: Any, thread_id: str, message: str | Command, node: str | None = "model", **options: Any
) -> Generator[Any, None, None]:
    """The text of the answering `node` in pieces, then the Reply. Close it to stop the turn.

    A node inside a subgraph is named by its path, such as "support/model".
    """
    turn = _Turn(graph, thread_id, message, node, Options(**options))
    with locked(graph, thread_id, turn.options.wait, turn.options.queue) as held:
        if turn.plan(held.checkpointer, held.get_state(turn.config)):
            if turn.decisions:
                held.checkpointer.put_writes(*turn.decisions)
            with closing(held.stream(turn.input, turn.config, **turn.arguments)) as run:
                for event in run:
                    yield from turn.pieces(*event)
            turn.end(held.checkpointer, held.get_state(turn.config) if turn.paused else None)
    yield from turn.last_items()


async def astream(
    graph: Any, thread_id: str, message: str | Command, node: str | None = "model", **options: Any
) -> AsyncGenerator[Any, None]:
    """As stream(). Read it inside contextlib.aclosing(), so that leaving stops the turn."""
    turn = _Turn(graph, thread_id, message, node, Options(**options))
    pieces: asyncio.Queue[str | None] = asyncio.Queue()

    async def take() -> None:
        async with alocked(graph, thread_id, turn.options.wait, turn.options.queue) as held:
            if turn.plan(held.checkpointer, await held.aget_state(turn.config)):
                if turn.decisions:
                    await held.checkpointer.aput_writes(*turn.decisions)
                async with aclosing(held.astream(turn.input, turn.config, **turn.arguments)) as run:
                    async for event in run:
                        for piece in turn.pieces(*event):
                            pieces.put_nowait(piece)
                state = await held.aget_state(turn.config) if turn.paused else None
                turn.end(held.checkpointer, state)

    # In a task of its own, the turn is cancelled once. A web server cancels again at each await,
    # which would cut off the save of a stopped turn.
    task = asyncio.create_task(take())
    _running.add(task)
    task.add_done_callback(_running.discard)
    task.add_done_callback(lambda _: pieces.put_nowait(None))
    try:
        while (piece := await pieces.get()) is not None:
            yield piece
    finally:
        if not task.done():
            if not (turn.saver and turn.saver.is_saving):
                task.cancel()
            await asyncio.wait([task])
    task.result()
    for item in turn.last_items():
        yield item


def read(graph: Any, thread_id: str) -> Reply:
    """The thread as it is stored. It does not wait for a turn that is running."""
    with _holding(graph, None) as held:
        return _reply(held.get_state({"configurable": {"thread_id": thread_id}}))


async def aread(graph: Any, thread_id: str) -> Reply:
    async with _aholding(graph, None) as held:
        return _reply(await held.aget_state({"configurable": {"thread_id": thread_id}}))


def locked(graph: Any, thread_id: str, wait: float = 30, queue: int | None = None) -> Any:
    """For any other change to a thread. The block must use the graph that it is given.

    with locked(graph, "ana") as held:
        held.checkpointer.delete_thread("ana")

    To list a thread's checkpoints, use your own graph: that needs no lock.
    """
    return _holding(graph, _checked(thread_id), wait, queue)


def alocked(graph: Any, thread_id: str, wait: float = 30, queue: int | None = None) -> Any:
    return _aholding(graph, _checked(thread_id), wait, queue)


def delete_old_checkpoints(graph: Any, thread_id: str, wait: float = 30) -> None:
    """Keep only the thread's newest state, whoever wrote the rest. Back up first: an old
    checkpoint may be the only copy of a lost message. From async code, use asyncio.to_thread().
    """
    with locked(graph, thread_id, wait) as held:
        held.checkpointer.run(held.checkpointer.delete_all_but_the_newest).result()


# What a turn sends to the graph, and what it makes of the result

_running: set[asyncio.Task[None]] = set()  # the loop keeps only a weak reference to a task


class _Turn:
    def __init__(
        self, graph: Any, thread_id: str, message: str | Command, node: str | None, options: Options
    ) -> None:
        _refuse_what_would_forget(graph)
        if node is not None and node.partition("/")[0] not in graph.nodes:
            raise ValueError(f"Pass the answering node as `node`. The graph has no {node!r}.")
        if not isinstance(message, str) and getattr(message, "resume", None) is None:
            raise TypeError("A message is text, or a Command with a `resume` that is not None.")
        self.message, self.node, self.options = message, node, options
        own = options.config.get("configurable", {})
        self.config = {**options.config, "configurable": {**own, "thread_id": thread_id}}
        self.arguments = {
            "stream_mode": ["values", "messages"] if node else ["values"],
            "output_keys": graph.stream_channels_asis,
            "subgraphs": "/" in (node or ""),
            "context": options.context,
            "durability": "exit",  # one checkpoint a turn, also when it fails or is stopped
        }
        self.input: Any = None  # None makes the graph go on from where it was
        self.decisions: tuple[Any, ...] = ()
        self.saver: _Saver | None = None
        self.reply, self.paused, self.streamed = Reply("", {}, {}), False, ""

    def plan(self, saver: "_Saver", state: Any) -> bool:
        """Choose the graph's input. False means that the reply is stored already."""
        self.saver, self.reply = saver, _reply(state)
        soon = datetime.now(UTC) + timedelta(seconds=1)
        if state.created_at and datetime.fromisoformat(state.created_at) > soon:
            raise Unsupported(CLOCK)
        runs = (self._ask if isinstance(self.message, str) else self._resume)(saver, state)
        if runs:
            self.options.on_start()
        return runs

    def _ask(self, saver: "_Saver", state: Any) -> bool:
        text = str(self.message).encode(errors="replace").decode()  # as the serializer stores it
        question = HumanMessage(text, id=f"request:{self.options.request_id or uuid4()}")
        messages = convert_to_messages(state.values.get("messages", []))
        asked = [n for n, message in enumerate(messages) if message.type == "human"]
        first = next((n for n in asked if messages[n].id == question.id), None)
        if first is not None and messages[first].content != text:
            raise RequestIdReused(f"The id of {question.id!r} was already used for other text.")

        is_newest = saver.mark_request(question.id, state)
        if asked and state.tasks and state.next != (START,):  # the newest turn did not finish
            is_repeated = first is None and messages[asked[-1]].content == text
            is_newest = is_newest or is_repeated or first == asked[-1]
        if is_newest and (state.tasks or self.reply.text):
            return bool(state.tasks) and not state.interrupts

        turn: list[BaseMessage] = [question]
        earlier = messages
        if first is not None:
            end = next((n for n in asked if n > first), len(messages))
            turn, earlier = messages[first:end], messages[:first] + messages[end:]
            if isinstance(turn[-1], AIMessage) and not turn[-1].tool_calls:
                self.reply = Reply(str(turn[-1].text), {}, state.values)
                return False
            # Later turns have overtaken this one, so it moves behind them to be answered.
        if state.interrupts and self.options.keep_paused:
            raise Conflict("This conversation is waiting for an approval. Answer that first.")
        whole = _with_every_result([*earlier, *turn])
        # New input drops an unfinished step's results, which `messages` has and Overwrite keeps.
        only_adds = not state.tasks and first is None and len(whole) == len(messages) + 1
        self.input = {**self.options.state, "messages": turn if only_adds else Overwrite(whole)}
        saver.repairs_subgraphs = True
        return True

    def _resume(self, saver: "_Saver", state: Any) -> bool:
        command: Any = self.message
        waiting, answers = list(self.reply.approvals), command.resume
        request = f"resume:{self.options.request_id or ''}:{_digest(answers)}"
        # An answer that ends no step leaves no checkpoint to mark, so its decisions name it too.
        decided = [approval for approval, _, by in saver.decisions if by == _digest(request)]
        is_retry = saver.mark_request(request, state) or bool(decided)
        if not (isinstance(answers, dict) and answers and all(map(_is_approval_id, answers))):
            meant = decided if is_retry and self.options.request_id else waiting
            if len(meant) > 1:
                raise Conflict("Several approvals are waiting. Resume with {id: answer}.")
            answers = dict.fromkeys(meant, answers)
        if not answers or not answers.keys() <= set(waiting):
            if not is_retry:
                raise Conflict("No such approval is waiting. It was answered, or cancelled.")
            return bool(state.tasks) and not state.interrupts
        # After a failure LangGraph still shows the approval, and acts on the first answer alone.
        for approval, digest, _ in saver.decisions:
            if approval in answers and digest != _digest(answers[approval]):
                raise Conflict("This approval already got another answer, which may have been run.")
        records = [[key, _digest(answer), _digest(request)] for key, answer in answers.items()]
        self.decisions = state.config, [(DECISION, record) for record in records], str(uuid4())
        self.input = Command(resume=answers, update=command.update, goto=command.goto)
        return True

    def pieces(self, *event: Any) -> Iterator[str]:
        path, (mode, data) = event[:-2], event[-2:]
        if mode == "values" and not any(path):
            self.paused = self.paused or "__interrupt__" in data
            self.reply.state = data
        elif mode == "messages" and isinstance(data[0], AIMessage) and data[0].text:
            steps = data[1]["langgraph_checkpoint_ns"].split("|")
            if "/".join(step.partition(":")[0] for step in steps) == self.node:
                self.streamed += data[0].text
                yield str(data[0].text)

    def end(self, saver: "_Saver", paused_state: Any) -> None:
        saver.is_finished = not self.paused
        values = self.reply.state
        self.reply = _reply(paused_state) if self.paused else Reply(_last_text(values), {}, values)

    def last_items(self) -> Iterator[Any]:
        """A reply that was stored, or that another node gave, has not been streamed yet."""
        if self.node and not self.reply.approvals and not self.streamed.endswith(self.reply.text):
            yield self.reply.text
        yield self.reply


def _reply(state: Any) -> Reply:
    approvals = {waiting.id: waiting.value for waiting in state.interrupts}
    return Reply(_last_text(state.values, not state.tasks), approvals, state.values)


def _last_text(values: dict[str, Any], is_finished: bool = True) -> str:
    last = convert_to_messages(values.get("messages", [])[-1:])
    # A finished turn ends on a tool's result only if the tool is meant to answer: return_direct.
    return "".join(m.text for m in last if m.type == "ai" or (m.type == "tool" and is_finished))


def _with_every_result(messages: list[Any]) -> list[Any]:
    """Providers refuse a prompt in which a tool call is not followed by its result."""
    whole: list[Any] = []
    open_calls: dict[str, Any] = {}
    for message in [*messages, None]:
        if isinstance(message, ToolMessage):
            open_calls.pop(message.tool_call_id, None)
        else:
            whole += [
                ToolMessage(
                    NO_RESULT, tool_call_id=call, name=name, status="error", id=str(uuid4())
                )
                for call, name in open_calls.items()
            ]
            calls = getattr(message, "tool_calls", []) + getattr(message, "invalid_tool_calls", [])
            open_calls = {call["id"]: call["name"] for call in calls if call["id"]}
        whole.append(message)
    return whole[:-1]


def _refuse_what_would_forget(graph: Any) -> None:
    if not isinstance(graph.channels.get("messages"), BinaryOperatorAggregate | DeltaChannel):
        raise Unsupported("The graph's state needs `messages` with a reducer, as in MessagesState.")
    builder = getattr(graph, "builder", None)
    if builder and "messages" not in builder.schemas[builder.input_schema]:
        raise Unsupported("The graph's input_schema needs `messages`, or it drops the question.")
    for part in [graph, *(subgraph for _, subgraph in graph.get_subgraphs(recurse=True))]:
        if part.interrupt_before_nodes or part.interrupt_after_nodes:
            raise Unsupported(
                "A pause by interrupt_before or interrupt_after looks like a stopped turn, so a "
                "retry would pass it. Call interrupt() in the node instead."
            )


def _checked(thread_id: str) -> str:
    if not isinstance(thread_id, str) or not thread_id:
        raise ValueError(f"A thread id must be a string that is not empty, not {thread_id!r}.")
    return thread_id


def _is_approval_id(key: object) -> bool:
    return bool(re.fullmatch("[0-9a-f]{32}", str(key)))


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()


# The lock, and the checkpointer that writes only while it is held

POLL_SECONDS = 0.05  # for a lock of another process: a blocked query would hold up every thread
STORE_SECONDS = 30  # beyond the wait, for a database that does not answer
DECISION, REQUEST, DELTAS = "one_turn_decision", "one_turn_request", "counters_since_delta_snapshot"
CLOCK = "The thread was saved by a clock that is ahead of this one, so a new turn would be lost."
# An advisory lock spans the database, and two applications in it may use the same names.
LOCK_KEY = "hashtextextended(concat(current_schema(), ?::text), 0)"
# So that PostgreSQL notices within a minute when the holder's whole machine is gone.
KEEPALIVE = """SELECT set_config('tcp_keepalives_idle', '20', false),
    set_config('tcp_keepalives_interval', '10', false),
    set_config('tcp_keepalives_count', '3', false)"""
DELETE_ON_POSTGRES = """
WITH gone AS (DELETE FROM checkpoints c WHERE {which} RETURNING *),
writes AS (DELETE FROM checkpoint_writes w USING gone g WHERE w.thread_id = ?
    AND (w.checkpoint_ns, w.checkpoint_id) = (g.checkpoint_ns, g.checkpoint_id))
DELETE FROM checkpoint_blobs b USING gone g WHERE b.thread_id = ?
    AND b.checkpoint_ns = g.checkpoint_ns
    AND b.version = g.checkpoint->'channel_versions'->>b.channel
    AND NOT EXISTS (SELECT FROM checkpoints c
        WHERE (c.thread_id, c.checkpoint_ns) = (b.thread_id, b.checkpoint_ns)
        AND b.version = c.checkpoint->'channel_versions'->>b.channel
        AND c.checkpoint_id NOT IN (SELECT checkpoint_id FROM gone))"""
# With an older filelock, a waiter could lock a deleted file while another turn locks the new one.
MAY_DELETE_LOCKS = [int(part) for part in filelock.__version__.split(".")[:2]] >= [3, 24]

_guard = threading.Lock()
_stores: dict[int, "_Store"] = {}
_settings: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()  # to give a connection's successor


@contextmanager
def _holding(graph: Any, thread_id: str | None, wait: float = 30, queue: Any = None) -> Any:
    with suppress(RuntimeError):  # no loop runs in this thread
        if asyncio.get_running_loop() is getattr(graph.checkpointer, "loop", None):
            raise Unsupported("An async checkpointer needs the async functions, such as ainvoke().")
    saver = _Saver(graph, thread_id, wait, queue)
    try:
        futures.wait([saver.is_first], wait)
        while not saver.run(saver.try_lock).result(STORE_SECONDS):
            time.sleep(POLL_SECONDS)
        yield saver.graph
    finally:
        left = saver.run(saver.leave)
        if saver.is_held:
            left.result()


@asynccontextmanager
async def _aholding(
    graph: Any, thread_id: str | None, wait: float = 30, queue: Any = None
) -> AsyncIterator[Any]:
    saver = _Saver(graph, thread_id, wait, queue)
    try:
        if not saver.is_first.done():
            await asyncio.wait([asyncio.wrap_future(saver.is_first)], timeout=wait)
        async with asyncio.timeout(wait + STORE_SECONDS):
            while not await saver.arun(saver.try_lock):
                await asyncio.sleep(POLL_SECONDS)
        yield saver.graph
    finally:
        left = asyncio.wrap_future(saver.run(saver.leave))
        await asyncio.wait([left], timeout=None if saver.is_held else 1)


class _Store:
    """What the turns of this process share on one checkpointer, for as long as there are any.

    One thread does all their work on the database, in order. So a cancelled turn never breaks
    off a statement on the shared connection, and a lock is let go only after its writes.
    """

    def __init__(self, saver: Any, key: int) -> None:
        names = {kind.__name__.removeprefix("Async") for kind in type(saver).__mro__}
        if not names & {"PostgresSaver", "SqliteSaver", "InMemorySaver"}:
            raise Unsupported(
                f"The graph needs a SQLite or PostgreSQL checkpointer, not {type(saver).__name__}."
            )
        self.on_postgres, self.on_sqlite = "PostgresSaver" in names, "SqliteSaver" in names
        if getattr(saver, "pipe", None):
            raise Unsupported("Make the checkpointer without pipeline=True.")
        self.saver, self.key, self.loop = saver, key, getattr(saver, "loop", None)
        self.worker = futures.ThreadPoolExecutor(1, "one_turn")
        self.queues: dict[str, deque[futures.Future[None]]] = {}
        self.connection: Any = None
        self.file = ""

    def done(self, result: Any) -> Any:
        """What a call to the saver or its connection gave, awaited if they are async."""
        if not self.loop:
            return result
        future = asyncio.run_coroutine_threadsafe(asyncio.wait_for(result, None), self.loop)
        while not futures.wait([future], 1).done:
            if self.loop.is_closed():
                raise RuntimeError("The checkpointer's event loop is closed.")
        return future.result()

    def sql(self, connection: Any, statement: str, *values: object) -> list[Any]:
        statement = statement.replace("?", "%s") if self.on_postgres else statement

        async def from_the_loop() -> Any:
            async with self.saver.lock:
                cursor = await connection.execute(statement, values)
                rows = await cursor.fetchall() if cursor.description else []
                await connection.commit()
                return rows

        if self.loop:
            rows = self.done(from_the_loop())
        else:
            with self.saver.lock:
                cursor = connection.execute(statement, values)
                rows = cursor.fetchall() if cursor.description else []
                connection.commit()
        return [list(row.values() if isinstance(row, dict) else row) for row in rows]

    def try_file(self, digest: str) -> Any:
        Path(f"{self.file}.locks").mkdir(exist_ok=True)
        lock = filelock.FileLock(Path(f"{self.file}.locks", digest), thread_local=False)
        with suppress(filelock.Timeout):
            lock.acquire(timeout=0)
            return lock

    def unlock_file(self, lock: Any) -> None:
        if MAY_DELETE_LOCKS:
            with suppress(OSError):  # Windows does not delete a file that is open
                Path(lock.lock_file).unlink()
        lock.release()

    def open_sqlite(self) -> bool:
        if self.connection is None:
            try:
                self.done(self.saver.setup())
            except sqlite3.OperationalError as error:
                if "locked" in str(error):  # replicas start together, and setup() does not wait
                    return False
                raise
            self.file = self.sql(self.saver.conn, "PRAGMA database_list")[0][2]
            self.connection = self.saver.conn
        if self.file:
            Path(self.file).stat()  # SQLite would go on writing to a file that was deleted
        return True

    def ask_postgres(self, statement: str, *values: object) -> Any:
        """A connection that died while it was idle is replaced, as is each one of a pool's."""
        for _ in range(100):
            try:
                if self.connection is None or self.connection.closed:
                    self.connect()
                return self.sql(self.connection, statement, *values)[0][0]
            except Exception as error:
                if not (self.connection and self.connection.broken):
                    raise
                last = error
        raise last

    def connect(self) -> None:
        self.disconnect()
        source = self.saver.conn
        if hasattr(source, "getconn"):
            self.connection = self.done(source.getconn())
        elif source.broken:
            login = {"password": source.info.password, "autocommit": True}
            self.connection = self.done(type(source).connect(source.info.dsn, **login))
            for name, value in _settings.get(source, []):
                self.sql(self.connection, "SELECT set_config(?, ?, false)", name, value)
        else:
            self.connection = source
            if source.autocommit and source not in _settings:
                query = "SELECT name, current_setting(name) FROM unnest(?::text[]) AS name"
                _settings[source] = self.sql(source, query, ["search_path", "role"])
        if not self.connection.autocommit:
            self.disconnect()
            raise Unsupported("Open the checkpointer's connections with autocommit=True.")
        self.sql(self.connection, KEEPALIVE)

    def disconnect(self) -> None:
        connection, self.connection = self.connection, None
        if self.on_postgres and connection not in (None, self.saver.conn):
            is_pooled = hasattr(self.saver.conn, "putconn")
            self.done(self.saver.conn.putconn(connection) if is_pooled else connection.close())


class _Saver(BaseCheckpointSaver[Any]):
    """One turn's place in the queue, then its lock, and the user's checkpointer behind that."""

    def __init__(self, graph: Any, thread_id: str | None, wait: float, queue: int | None) -> None:
        self.inner, self.thread_id = graph.checkpointer, thread_id
        self.wait, self.deadline = wait, time.monotonic() + wait
        self.place = thread_id or f"\0reader {uuid4()}"  # a reader waits for no one
        self.digest = hashlib.sha256(self.place.encode("utf-8", "surrogatepass")).hexdigest()
        self.is_first: futures.Future[None] = futures.Future()
        self.is_held = self.is_saving = self.is_finished = self.repairs_subgraphs = False
        self.has_saved = False
        self.file_lock: Any = None
        self.marks: dict[str, Any] = {"one_turn": VERSION}
        self.decisions: list[Any] = []
        self.replaced: set[str] = set()
        self.has_deltas = any(isinstance(kind, DeltaChannel) for kind in graph.channels.values())
        self.graph = copy.copy(graph)  # graph.copy() forgets the types that strict msgpack allows
        self.graph.checkpointer = self
        key = id(getattr(self.inner, "conn", None) or getattr(self.inner, "storage", self.inner))
        with _guard:
            self.store = _stores.get(key) or _Store(self.inner, key)
            # A connection can take its own advisory lock twice, so turns queue here first.
            ahead = self.store.queues.get(self.place, deque())
            if ahead and (wait <= 0 or (queue is not None and len(ahead) > queue)):
                raise Busy(f"Session {thread_id!r} is busy, with {len(ahead)} turns ahead.")
            _stores[key], self.store.queues[self.place] = self.store, ahead
            ahead.append(self.is_first)
            if len(ahead) == 1:
                self.is_first.set_result(None)

    def run(self, work: Callable[..., Any], *arguments: Any) -> futures.Future[Any]:
        return self.store.worker.submit(work, *arguments)

    async def arun(self, work: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.shield(asyncio.wrap_future(self.run(work, *arguments)))

    def try_lock(self) -> bool:
        store = self.store
        if self.is_first.done():
            if store.on_postgres:
                take = f"SELECT pg_try_advisory_lock({LOCK_KEY})"
                self.is_held = store.ask_postgres(take, self.digest)
                self.inner = copy.copy(self.inner)
                self.inner.conn = store.connection
            elif not store.on_sqlite or store.open_sqlite():
                self.file_lock = store.file and store.try_file(self.digest)
                self.is_held = bool(self.file_lock or not store.file)
        if not self.is_held and time.monotonic() >= self.deadline:
            name = f"Session {self.thread_id!r}"
            raise Busy(f"{name} is still busy with another turn after {self.wait:g} s.")
        return self.is_held

    def leave(self) -> None:
        store, was_held, self.is_held = self.store, self.is_held, False
        # The turn is saved by now, so an error here must not make the client send it again.
        with _logged("Old checkpoints of %r were not deleted", self.thread_id):
            if was_held and self.has_saved and not self.has_deltas:
                self.delete_replaced()
        with _logged("The lock of %r was not let go", self.thread_id):
            if self.file_lock:
                store.unlock_file(self.file_lock)
            elif was_held and store.on_postgres and not self.inner.conn.closed:
                store.sql(self.inner.conn, f"SELECT pg_advisory_unlock({LOCK_KEY})", self.digest)
        with _guard:
            queue = store.queues[self.place]
            queue.remove(self.is_first)
            if not queue:
                del store.queues[self.place]
            elif not queue[0].done():
                queue[0].set_result(None)
            if store.queues:
                return
            del _stores[store.key]
        store.worker.shutdown(wait=False)
        with _logged("The connection of %r was not given back", self.thread_id):
            store.disconnect()

    def mark_request(self, request: str | None, state: Any) -> bool:
        """Whether the thread's newest turn was this request. A summary may have taken its text."""
        self.marks[REQUEST] = _digest(request)
        return (state.metadata or {}).get(REQUEST) == self.marks[REQUEST]

    def delete_replaced(self) -> None:
        """Only our own, and only those that a later one continues: a dead branch is evidence."""
        mark = "metadata->>'one_turn'"
        if self.store.on_sqlite:
            mark = "json_extract(CAST(metadata AS TEXT), '$.one_turn')"
        ids = list(self.replaced) or [""]
        one_call = "%:%" if self.is_finished else None  # the state of a subgraph's single call
        which = f"(checkpoint_id IN ({', '.join('?' * len(ids))}) OR checkpoint_ns LIKE ?)"
        self.delete(f"{which} AND {mark} IS NOT NULL", *ids, one_call)

    def delete_all_but_the_newest(self) -> None:
        query = "SELECT 1 FROM checkpoints WHERE thread_id = ? AND CAST(metadata AS TEXT) LIKE ?"
        if self.has_deltas or self.store.sql(self.inner.conn, query, self.thread_id, f"%{DELTAS}%"):
            raise Unsupported("A DeltaChannel is rebuilt from the old checkpoints, so they stay.")
        self.delete("""checkpoint_id < (SELECT max(checkpoint_id) FROM checkpoints newest
            WHERE (newest.thread_id, newest.checkpoint_ns) = (c.thread_id, c.checkpoint_ns))""")

    def delete(self, which: str, *values: object) -> None:
        sql, thread, which = self.store.sql, self.thread_id, f"thread_id = ? AND {which}"
        if self.store.on_postgres:
            statement = DELETE_ON_POSTGRES.format(which=which)
            sql(self.inner.conn, statement, thread, *values, thread, thread)
        elif self.store.on_sqlite:
            gone = f"SELECT checkpoint_ns, checkpoint_id FROM checkpoints c WHERE {which}"
            for table in ("writes", "checkpoints"):
                rows = f"thread_id = ? AND (checkpoint_ns, checkpoint_id) IN ({gone})"
                sql(self.inner.conn, f"DELETE FROM {table} WHERE {rows}", thread, thread, *values)

    def call(self, name: str, *arguments: Any, **named: Any) -> Any:
        if not self.is_held:  # a tool can run on in its thread after the turn was stopped
            raise RuntimeError("This turn is over, so it may not use the checkpointer.")
        method = getattr(self.inner, f"a{name}" if self.store.loop else name)
        return self.store.done(method(*arguments, **named))

    def load(self, config: Any) -> Any:
        try:
            if not (saved := self.call("get_tuple", config)):
                return None
            metadata, values = saved.metadata, saved.checkpoint["channel_values"]
            self.has_deltas = self.has_deltas or DELTAS in metadata
            if (version := max(metadata.get("one_turn", 1), metadata.get("format_version", 1))) > 1:
                raise ValueError(f"it has version {version}, and this code reads {VERSION}")
            if config["configurable"].get("checkpoint_ns"):
                if self.repairs_subgraphs and isinstance(values.get("messages"), list):
                    values["messages"] = _with_every_result(values["messages"])
            else:
                self.decisions = [v for _, name, v in saved.pending_writes if name == DECISION]
                # The savers pass over a missing blob, and over a message that they cannot rebuild.
                expected = (
                    "messages" in saved.checkpoint["channel_versions"] and not self.has_deltas
                )
                if expected and None in values.get("messages", [None]):
                    raise ValueError("its messages are missing or damaged")
        except getattr(getattr(self.inner, "conn", None), "Error", sqlite3.Error):
            raise
        except Exception as error:
            name = f"the newest checkpoint of thread {config['configurable']['thread_id']!r}"
            raise UnreadableRecord(f"Cannot read {name}: {error}. Nothing was changed.") from error
        if saved.parent_config:  # it is still there if a kill came between a save and its deletion
            self.replaced.add(saved.parent_config["configurable"]["checkpoint_id"])
        return saved

    def save(self, config: Any, checkpoint: Any, metadata: Any, versions: Any) -> Any:
        parent = config["configurable"].get("checkpoint_id") or ""
        if checkpoint["id"] < parent:  # the savers take the highest id for the newest
            raise Unsupported(CLOCK)
        self.has_deltas = self.has_deltas or DELTAS in metadata
        saved = self.call("put", config, checkpoint, metadata | self.marks, versions)
        self.replaced |= {parent} - {checkpoint["id"]}
        self.has_saved = self.has_saved or not config["configurable"].get("checkpoint_ns")
        return saved

    # What LangGraph calls

    @property
    def serde(self) -> Any:  # type: ignore[override]
        return self.inner.serde

    def with_allowlist(self, extra_allowlist: Any) -> Any:
        self.inner = self.inner.with_allowlist(extra_allowlist)
        return self

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self.inner.get_next_version(current, channel)

    def get_tuple(self, config: Any) -> Any:
        return self.run(self.load, config).result()

    async def aget_tuple(self, config: Any) -> Any:
        return await self.arun(self.load, config)

    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        self.is_saving = self.is_saving or not config["configurable"].get("checkpoint_ns")
        return self.run(self.save, config, checkpoint, metadata, new_versions).result()

    async def aput(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        self.is_saving = self.is_saving or not config["configurable"].get("checkpoint_ns")
        return await self.arun(self.save, config, checkpoint, metadata, new_versions)

    def put_writes(self, config: Any, writes: Any, task_id: str, task_path: str = "") -> None:
        self.run(self.call, "put_writes", config, writes, task_id, task_path).result()

    async def aput_writes(
        self, config: Any, writes: Any, task_id: str, task_path: str = ""
    ) -> None:
        await self.arun(self.call, "put_writes", config, writes, task_id, task_path)

    def delete_thread(self, thread_id: str) -> None:
        self.run(self.call, "delete_thread", thread_id).result()

    async def adelete_thread(self, thread_id: str) -> None:
        await self.arun(self.call, "delete_thread", thread_id)

    def get_delta_channel_history(self, **named: Any) -> Any:
        return self.run(lambda: self.call("get_delta_channel_history", **named)).result()

    async def aget_delta_channel_history(self, **named: Any) -> Any:
        return await self.arun(lambda: self.call("get_delta_channel_history", **named))


@contextmanager
def _logged(warning: str, thread_id: str | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logging.getLogger(__name__).warning(f"{warning}: %s", thread_id, error)
