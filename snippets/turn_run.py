"""One run of a graph under its thread's lease, with LangGraph's own arguments and events.

Needs: pip install langgraph
"""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing
from typing import Annotated, Any, TypedDict

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph._internal._config import ensure_config, merge_configs
from langgraph.errors import GraphInterrupt
from langgraph.graph import START, StateGraph
from langgraph.pregel._loop import PregelLoop

from saver_sql import drive
from tool_once import LEDGER, Ledger
from turn_plan import SYNC, Planner, Policy, Run, Stored
from turn_saver import HeldSaver, as_messages, reply_in

_END = object()
_running: set[asyncio.Task[None]] = set()  # the loop keeps only a weak reference to a task


def settings_of(graph: Any, config: Any) -> dict[str, Any]:
    """What LangGraph will take for `configurable`. Part may be the graph's, or its caller's."""
    return ensure_config(graph.config, config)["configurable"]


def with_saver(graph: Any, saver: Any, kind: Any = None) -> Any:
    """A copy that is not wrapped. graph.copy() would forget the types that msgpack may load."""
    twin = object.__new__(kind or getattr(graph, "unwrapped", type(graph)))
    vars(twin).update(vars(graph), checkpointer=saver)
    return twin


def under_the_lock(graph: Any, saver: HeldSaver) -> Any:
    """A copy for a caller who holds the lease. Its tool calls are guarded too."""
    held = with_saver(graph, saver)
    settings = {LEDGER: Ledger(saver), "__pregel_durability": "sync"}
    held.config = merge_configs(graph.config, {"configurable": settings})
    return held


def stream(
    graph: Any, policy: Policy, given: Any, config: Any, **kw: Any
) -> Generator[Any, None, None]:
    planner, last = _planner(graph, policy, config, False, kw), list[Any]()
    drive(planner.look(given))
    with planner.saver.held(policy.wait, policy.queue):
        plan = drive(planner.plan(given))
        if isinstance(plan, Run):
            policy.on_start()
            with closing(planner.graph.stream(plan.input, planner.config, **kw | SYNC)) as run:
                for event in run:
                    if _is_pause(event):  # the caller may answer it before it reads on
                        last = [event, *run]
                        break
                    try:
                        yield event
                    except GeneratorExit:
                        if plan.is_approved:
                            deque(run, 0)
                        raise
    if isinstance(plan, Stored):
        again, values, arguments = _replay(graph, plan, kw)
        yield from again.stream(values, config, **arguments)
    yield from last


async def astream(
    graph: Any, policy: Policy, given: Any, config: Any, **kw: Any
) -> AsyncGenerator[Any, None]:
    planner, events = _planner(graph, policy, config, True, kw), asyncio.Queue[Any]()
    plan: Run | Stored | None = None
    last: list[Any] = []

    async def take() -> None:
        nonlocal plan
        await planner.look(given)
        async with planner.saver.aheld(policy.wait, policy.queue):
            plan = await planner.plan(given)
            if isinstance(plan, Run):
                policy.on_start()
                run = planner.graph.astream(plan.input, planner.config, **kw | SYNC)
                async with aclosing(run):
                    async for event in run:
                        (last.append if last or _is_pause(event) else events.put_nowait)(event)

    # In a task of its own, the turn is cancelled once or not at all. A web server cancels again at
    # each await, which would cut off the save of a stopped turn.
    task = asyncio.create_task(take())
    _running.add(task)
    task.add_done_callback(_running.discard)
    task.add_done_callback(lambda _: events.put_nowait(_END))
    try:
        while (event := await events.get()) is not _END:
            yield event
    except BaseException:
        task.add_done_callback(_log_failure)
        if not (isinstance(plan, Run) and plan.is_approved):
            task.cancel()
            await asyncio.wait([task])
        raise
    task.result()
    for event in last:
        yield event
    if isinstance(plan, Stored):
        again, values, arguments = _replay(graph, plan, kw)
        async for event in again.astream(values, config, **arguments):
            yield event


class _NoWrite:
    """Under SYNC a graph waits for its last write. One with checkpointer=False has made none, and
    LangGraph then fails for want of this attribute."""

    def result(self) -> None:
        pass

    def __await__(self) -> Any:
        return iter(())


PregelLoop._put_checkpoint_fut = _NoWrite()  # type: ignore[assignment]


def _planner(graph: Any, policy: Policy, config: Any, is_async: bool, kw: Any) -> Planner:
    settings = settings_of(graph, config)
    if (thread_id := settings.get("thread_id")) in (None, ""):
        raise ValueError(f"The config needs a thread id that is not empty, not {thread_id!r}.")
    saver = HeldSaver(graph.checkpointer, graph, thread_id, policy.keep_checkpoints)
    settings |= {"thread_id": saver.thread_id, LEDGER: Ledger(saver)}
    config = {**(config or {}), "configurable": settings}
    return Planner(with_saver(graph, saver), config, policy, is_async, kw)


def _is_pause(event: Any) -> bool:
    data = event[-1] if isinstance(event, tuple) and event else event
    if isinstance(data, dict) and {"type", "ns", "data"} <= data.keys():  # version="v2"
        return bool(data.get("interrupts")) or _is_pause(data["data"])
    return isinstance(data, dict) and "__interrupt__" in data


def _log_failure(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        logging.getLogger(__name__).error("A turn failed after its caller left.", exc_info=error)


def _replay(graph: Any, stored: Stored, arguments: dict[str, Any]) -> tuple[Any, Any, Any]:
    """A graph that only repeats a stored reply or pause, so every stream mode has its own form."""
    is_dict = isinstance(stored.values, dict) and hasattr(graph, "builder")
    values = stored.values if is_dict else {"value": stored.values}
    reply = reply_in(as_messages(values.get("messages")))

    def repeat(state: Any) -> Any:
        if stored.is_paused:
            raise GraphInterrupt(stored.interrupts)
        if reply and reply.text:
            text = iter([AIMessage(str(reply.text), id=reply.id)])
            GenericFakeChatModel(messages=text, cache=False).invoke("")  # to stream it in pieces
        return {"messages": values["messages"][-1:]} if values.get("messages") else values

    keys: Any = dict.fromkeys([*graph.stream_channels_list, *values], Any)
    if "messages" in values:
        keys["messages"] = Annotated[list, lambda whole, last: whole or last]
    name = "model" if "model" in graph.nodes else next(n for n in graph.nodes if n != START)
    builder = StateGraph(TypedDict("Stored", keys)).add_node(name, repeat)  # type: ignore[operator]
    again = builder.add_edge(START, name).compile(name=graph.name)
    again._output_mapper, again._state_mapper = graph._output_mapper, graph._state_mapper
    shown = "stream_mode", "print_mode", "output_keys", "subgraphs", "version"
    arguments = {key: arguments[key] for key in shown if key in arguments}
    return again, values, arguments | ({} if is_dict else {"output_keys": "value"})
