"""A graph's state at DATABASE_URL, changed whole or not at all. For turns, take one_turn.py.

    with session(graph, session_id) as thread:  # or: async with in_thread(session(...))
        thread.graph.invoke({"messages": [question]}, thread.config)

The graph runs on a draft in memory. Only a block that finishes is saved, as one checkpoint that
replaces those that this file wrote before. So it refuses what needs more than one: a pause, a
subgraph's own memory and a DeltaChannel. It stores with the serializer of the graph's checkpointer.

Needs: pip install langgraph langgraph-checkpoint-sqlite langgraph-checkpoint-postgres filelock "psycopg[binary]"
"""  # noqa: E501

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver

from checkpoint_tables import UnreadableRecord, delete, load, replace, set_up, threads_starting
from database import connect
from one_turn import Unsupported
from session_ids import customer_prefix, session_key
from stock_saver import serializer
from turn_lock import turn_lock

__all__ = [
    "Thread",
    "UnreadableRecord",
    "Unsupported",
    "forget",
    "forget_customer",
    "session",
    "stored",
]
INSTEAD = "Nothing was saved. Use one_turn.py for this graph."
INTERRUPTED = "The graph failed or was interrupted, so the turn was not saved."


@dataclass
class Thread:
    graph: Any
    config: RunnableConfig
    messages: list[BaseMessage]  # as they were when the turn began


@contextmanager
def session(graph: Any, session_id: str) -> Iterator[Thread]:
    """Lock and load. What the block does to the thread is saved at its end, all of it or none."""
    _refuse_what_one_checkpoint_cannot_hold(graph)
    set_up()
    key, start, serde = session_key(session_id), empty_checkpoint(), _serializer(graph)
    config: RunnableConfig = {"configurable": {"thread_id": key, "checkpoint_ns": ""}}
    draft, bound = InMemorySaver(serde=serde), copy.copy(graph)
    bound.checkpointer = draft
    with turn_lock(key) as connection:
        if saved := load(connection, key, serde):
            # Ids are ordered by the writer's clock. A new one keeps a fast replica's from winning.
            start = {**saved.checkpoint, "id": start["id"]}
            draft.put(config, start, saved.metadata, start["channel_versions"])
        messages = list(start["channel_values"].get("messages", []))
        yield Thread(bound, {"configurable": {"thread_id": key}}, messages)
        if not (last := draft.get_tuple(config)) or last.checkpoint["id"] == start["id"]:
            if last and last.pending_writes:
                raise RuntimeError(INTERRUPTED)
            return
        if last.pending_writes or bound.get_state(config).tasks:
            raise RuntimeError(INTERRUPTED)
        if any(name and ":" not in name for name in draft.storage[key]):  # called inside a tool
            raise Unsupported(f"A subgraph has a memory of its own. {INSTEAD}")
        if saved and any(name == "__interrupt__" for _, name, _ in saved.pending_writes or []):
            raise Unsupported(f"Thread {key!r} is paused for an approval. {INSTEAD}")
        replace(connection, key, last, serde)


def stored(session_id: str, graph: Any = None) -> list[BaseMessage]:
    """Pass the graph if its checkpointer has a serializer of its own."""
    set_up()
    with connect() as connection:
        saved = load(connection, session_key(session_id), _serializer(graph))
    return saved.checkpoint["channel_values"].get("messages", []) if saved else []


def forget(session_id: str) -> None:
    set_up()
    delete(session_key(session_id))


def forget_customer(customer: str) -> None:
    """Delete every session whose id came from session_of(customer, ...)."""
    set_up()
    for key in threads_starting(customer_prefix(customer)):
        delete(key)


def _refuse_what_one_checkpoint_cannot_hold(graph: Any) -> None:
    if any(isinstance(channel, DeltaChannel) for channel in graph.channels.values()):
        raise Unsupported(f"A DeltaChannel needs the earlier checkpoints. {INSTEAD}")
    subgraphs = dict(graph.get_subgraphs(recurse=True))
    if any(
        p.interrupt_before_nodes or p.interrupt_after_nodes for p in [graph, *subgraphs.values()]
    ):
        raise Unsupported(
            "interrupt_before and interrupt_after would save half a turn. Call interrupt() in the "
            "node instead, and use one_turn.py."
        )
    for name, subgraph in subgraphs.items():
        if subgraph.checkpointer is True:
            raise Unsupported(f"The subgraph {name!r} has a memory of its own. {INSTEAD}")


def _serializer(graph: Any) -> Any:
    """The graph's own, with the types of its state that LANGGRAPH_STRICT_MSGPACK must let pass."""
    own = getattr(getattr(graph, "checkpointer", None), "serde", None)
    saver = InMemorySaver(serde=own or serializer())
    allowed = getattr(graph, "_serde_allowlist", None)
    return (saver.with_allowlist(allowed) if allowed else saver).serde
