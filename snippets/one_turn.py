"""Make your own LangGraph graph safe from overlapping turns, retries, Stop and kills.

    import one_turn
    from langchain.agents import create_agent
    from langgraph.checkpoint.sqlite import SqliteSaver

    with SqliteSaver.from_conn_string("memory.db") as saver:
        agent = one_turn.wrap(create_agent("openai:gpt-5.4-mini", checkpointer=saver))
        question = {"role": "user", "content": "My order number is 4417.", "id": "request-1"}
        state = agent.invoke({"messages": [question]}, {"configurable": {"thread_id": "ana"}})
        print(state["messages"][-1].text)

wrap() returns a graph, so your calls stay as they are. It takes the stock SQLite and PostgreSQL
savers, sync or async, on a connection, a pool or a pooler.

- A thread takes one turn at a time, across processes.
- The id of a question is its request id. Sent again, it gets the stored reply.
- A turn that is stopped, fails or is killed keeps its question, and its retry goes on from there.
- A tool call takes effect at most once. If its result is lost, the model is told so.
- An approval is answered once, and the run that it lets go on outlives its caller.

For a bot that takes and gives only text, invoke() and stream() do the same in one call.

Needs: pip install langchain langchain-openai langgraph-checkpoint-sqlite
"""

from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import aclosing, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar
from uuid import uuid4

from langchain_core.messages import AIMessage, HumanMessage, convert_to_messages
from langgraph.channels import LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command

import turn_run
from answers import InvalidAnswer
from request_ids import Conflict, RequestIdReused
from saver_sql import LeaseLost, Unsupported
from tool_once import idempotency_key
from tool_pairs import NO_RESULT
from turn_lease import Busy
from turn_plan import Policy
from turn_saver import GuardedSaver, HeldSaver, UnreadableRecord

__all__ = [
    "NO_RESULT",
    "Busy",
    "Conflict",
    "InvalidAnswer",
    "LeaseLost",
    "RequestIdReused",
    "UnreadableRecord",
    "Unsupported",
    "idempotency_key",
]
Graph = TypeVar("Graph")


def wrap(
    graph: Graph,
    *,
    wait: float = 30,
    queue: int | None = None,
    keep_paused: bool = False,
    customer_approves: bool = False,
    keep_checkpoints: bool = True,
) -> Graph:
    """A copy of the graph that takes one turn at a time. turn_plan.Policy explains the options."""
    _refuse_what_would_forget(graph)
    policy = Policy(wait, queue, keep_paused, customer_approves, keep_checkpoints)
    # The policy is on the class, since copy() and with_config() keep only what __init__ takes.
    plain: Any = getattr(graph, "unwrapped", type(graph))
    kind = type(plain.__name__, (_Wrapped, plain), {"unwrapped": plain, "policy": policy})
    wrapped = turn_run.with_saver(graph, vars(graph)["checkpointer"], kind)
    wrapped.checkpointer  # noqa: B018  # it refuses a kind that it cannot guard
    return wrapped


class _Wrapped:
    """Each way to run a graph ends in stream() or astream(), and each edit in a bulk update."""

    unwrapped: Any
    policy: Policy

    @property
    def checkpointer(self) -> Any:
        saver = vars(self)["checkpointer"]
        is_own = isinstance(saver, BaseCheckpointSaver)
        return GuardedSaver(saver, self, self.policy.wait) if is_own else saver

    @checkpointer.setter
    def checkpointer(self, saver: Any) -> None:
        vars(self)["checkpointer"] = saver

    def stream(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        if self._is_nested(config):
            return self.unwrapped.stream(self, input, config, **kwargs)
        return turn_run.stream(self, self.policy, input, config, **kwargs)

    def astream(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        if self._is_nested(config):
            return self.unwrapped.astream(self, input, config, **kwargs)
        return turn_run.astream(self, self.policy, input, config, **kwargs)

    def bulk_update_state(self, config: Any, supersteps: Any) -> Any:
        if self._is_nested(config):
            return self.unwrapped.bulk_update_state(self, config, supersteps)
        with locked(self, self._thread_id(config), self.policy.wait, self.policy.queue) as held:
            return held.bulk_update_state(config, supersteps)

    async def abulk_update_state(self, config: Any, supersteps: Any) -> Any:
        if self._is_nested(config):
            return await self.unwrapped.abulk_update_state(self, config, supersteps)
        async with alocked(
            self, self._thread_id(config), self.policy.wait, self.policy.queue
        ) as held:
            return await held.abulk_update_state(config, supersteps)

    def _is_nested(self, config: Any) -> bool:
        """Inside another graph, this one uses that graph's checkpointer and thread."""
        return "__pregel_checkpointer" in turn_run.settings_of(self, config)

    def _thread_id(self, config: Any) -> str:
        return str(turn_run.settings_of(self, config).get("thread_id", ""))


@contextmanager
def locked(graph: Any, thread_id: str, wait: float = 30, queue: int | None = None) -> Iterator[Any]:
    """For several changes to a thread with no turn between them. Use the graph that it gives."""
    with HeldSaver(graph.checkpointer, graph, _checked(thread_id)).held(wait, queue) as saver:
        yield turn_run.under_the_lock(graph, saver)


@asynccontextmanager
async def alocked(
    graph: Any, thread_id: str, wait: float = 30, queue: int | None = None
) -> AsyncIterator[Any]:
    async with HeldSaver(graph.checkpointer, graph, _checked(thread_id)).aheld(
        wait, queue
    ) as saver:
        yield turn_run.under_the_lock(graph, saver)


def delete_old_checkpoints(graph: Any, thread_id: str, wait: float = 30) -> None:
    """Keep only the thread's newest state, whoever wrote the rest. Back up first: an old
    checkpoint may be the only copy of a lost message. From async code, use asyncio.to_thread().
    """
    with locked(graph, thread_id, wait) as held:
        held.checkpointer.delete_old_checkpoints()


# For a bot that takes and gives only text. Its graph need not be wrapped.


@dataclass
class Reply:
    text: str
    approvals: dict[str, Any]  # what each waiting interrupt() asks, by its id
    state: dict[str, Any] = field(repr=False)


@dataclass
class Options(Policy):
    """The keyword arguments of a turn, with those of turn_plan.Policy."""

    customer_approves: bool = True
    keep_checkpoints: bool = False
    state: dict[str, Any] = field(default_factory=dict)  # more input, beside the question
    config: dict[str, Any] = field(default_factory=dict)
    context: Any = None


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
    turn = _TextTurn(graph, thread_id, message, node, Options(**options))
    with closing(turn_run.stream(graph, **turn.arguments)) as run:
        for event in run:
            yield from turn.pieces(*event)
    yield from turn.last_items()


async def astream(
    graph: Any, thread_id: str, message: str | Command, node: str | None = "model", **options: Any
) -> AsyncGenerator[Any, None]:
    """As stream(). Read it inside contextlib.aclosing(), so that leaving stops the turn."""
    turn = _TextTurn(graph, thread_id, message, node, Options(**options))
    async with aclosing(turn_run.astream(graph, **turn.arguments)) as run:
        async for event in run:
            for piece in turn.pieces(*event):
                yield piece
    for item in turn.last_items():
        yield item


def read(graph: Any, thread_id: str) -> Reply:
    """The thread as it is stored. It does not wait for a turn that is running."""
    reader = turn_run.with_saver(graph, GuardedSaver(graph.checkpointer, graph))
    return _reply(reader.get_state({"configurable": {"thread_id": thread_id}}))


async def aread(graph: Any, thread_id: str) -> Reply:
    reader = turn_run.with_saver(graph, GuardedSaver(graph.checkpointer, graph))
    return _reply(await reader.aget_state({"configurable": {"thread_id": thread_id}}))


class _TextTurn:
    def __init__(
        self, graph: Any, thread_id: str, message: str | Command, node: str | None, options: Options
    ) -> None:
        _refuse_what_would_forget(graph)
        if "messages" not in graph.channels:
            raise Unsupported(NO_REDUCER)
        builder = getattr(graph, "builder", None)
        if builder and "messages" not in builder.schemas[builder.input_schema]:
            raise Unsupported(
                "The graph's input_schema needs `messages`, or it drops the question."
            )
        parts = [graph, *(subgraph for _, subgraph in graph.get_subgraphs(recurse=True))]
        if any(part.interrupt_before_nodes or part.interrupt_after_nodes for part in parts):
            raise Unsupported(
                "interrupt_before and interrupt_after ask no question. Call interrupt() in the "
                "node, or use wrap()."
            )
        if node is not None and node.partition("/")[0] not in graph.nodes:
            raise ValueError(f"Pass the answering node as `node`. The graph has no {node!r}.")
        given: Any = message
        if isinstance(message, str):
            text = message.encode(errors="replace").decode()  # as the serializer stores it
            question = HumanMessage(text, id=f"request:{options.request_id or uuid4()}")
            given = {**options.state, "messages": [question]}
        elif getattr(message, "resume", None) is None:
            raise TypeError("A message is text, or a Command with a `resume` that is not None.")
        own = {**options.config.get("configurable", {}), "thread_id": _checked(thread_id)}
        self.arguments: dict[str, Any] = {
            "policy": options,
            "given": given,
            "config": {**options.config, "configurable": own},
            "stream_mode": ["values", "messages"] if node else ["values"],
            "output_keys": graph.stream_channels_asis,
            "subgraphs": "/" in (node or ""),
            "context": options.context,
        }
        self.node, self.streamed, self.reply = node, "", Reply("", {}, {})

    def pieces(self, *event: Any) -> Iterator[str]:
        path, (mode, data) = event[:-2], event[-2:]
        if mode == "values" and not any(path):
            self.reply.approvals |= {each.id: each.value for each in data.pop("__interrupt__", ())}
            self.reply.state = data
        elif mode == "messages" and isinstance(data[0], AIMessage) and data[0].text:
            steps = data[1]["langgraph_checkpoint_ns"].split("|")
            if "/".join(step.partition(":")[0] for step in steps) == self.node:
                self.streamed += data[0].text
                yield str(data[0].text)

    def last_items(self) -> Iterator[Any]:
        reply = self.reply
        reply.text = _last_text(reply.state, is_finished=not reply.approvals)
        if self.node and not reply.approvals and not self.streamed.endswith(reply.text):
            yield reply.text  # another node gave it
        yield reply


def _reply(state: Any) -> Reply:
    approvals = {waiting.id: waiting.value for waiting in state.interrupts}
    return Reply(_last_text(state.values, not state.tasks), approvals, state.values)


def _last_text(values: dict[str, Any], is_finished: bool) -> str:
    last = convert_to_messages(values.get("messages", [])[-1:])
    # A finished turn ends on a tool's result only if the tool is meant to answer: return_direct.
    return "".join(m.text for m in last if m.type == "ai" or (m.type == "tool" and is_finished))


NO_REDUCER = "The graph's state needs `messages` with a reducer, as in MessagesState."


def _refuse_what_would_forget(graph: Any) -> None:
    if not hasattr(graph, "channels"):
        raise Unsupported(f"This takes a compiled graph, not a {type(graph).__name__}.")
    if isinstance(graph.channels.get("messages"), LastValue):
        raise Unsupported(NO_REDUCER)


def _checked(thread_id: str) -> str:
    if not isinstance(thread_id, str) or not thread_id:
        raise ValueError(f"A thread id must be a string that is not empty, not {thread_id!r}.")
    return thread_id
