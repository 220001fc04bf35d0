"""A graph's state on SqliteSaver or PostgresSaver, one turn at a time across processes.

    with session(graph, session_id) as thread:  # or: async with in_thread(session(...))
        thread.graph.invoke({"messages": [question]}, thread.config)

The graph runs on a draft in memory. Only a turn that finishes is saved, as one checkpoint that
replaces the earlier ones: storage grows with the conversation, and time travel is given up.

Needs: pip install langgraph langgraph-checkpoint-sqlite langgraph-checkpoint-postgres filelock "psycopg[binary]"
"""  # noqa: E501

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver

from checkpoint_tables import UnreadableRecord, delete, load, replace, set_up, threads_starting
from database import connect
from session_ids import customer_prefix, session_key
from turn_lock import turn_lock

__all__ = ["Thread", "UnreadableRecord", "forget", "forget_customer", "session", "stored"]


@dataclass
class Thread:
    graph: Any
    config: RunnableConfig
    messages: list[BaseMessage]  # as they were when the turn began


@contextmanager
def session(graph: Any, session_id: str) -> Iterator[Thread]:
    """Lock and load. What the block does to the thread is saved at its end, all of it or none."""
    if any(type(channel).__name__ == "DeltaChannel" for channel in graph.channels.values()):
        raise ValueError("A DeltaChannel needs the earlier checkpoints, which are not kept.")
    set_up()
    key, draft, start = session_key(session_id), InMemorySaver(), empty_checkpoint()
    config: RunnableConfig = {"configurable": {"thread_id": key, "checkpoint_ns": ""}}
    with turn_lock(key) as connection:
        if saved := load(connection, key):
            # Ids are ordered by the writer's clock. A new one keeps a fast replica's from winning.
            start = {**saved.checkpoint, "id": start["id"]}
            draft.put(config, start, saved.metadata, start["channel_versions"])
        messages = list(start["channel_values"].get("messages", []))
        bound = graph.copy({"checkpointer": draft})
        yield Thread(bound, {"configurable": {"thread_id": key}}, messages)
        if (last := draft.get_tuple(config)) and last.pending_writes:
            raise RuntimeError("The graph failed or was interrupted, so the turn was not saved.")
        if last and last.checkpoint["id"] != start["id"]:
            replace(connection, key, last)


def stored(session_id: str) -> list[BaseMessage]:
    set_up()
    with connect() as connection:
        saved = load(connection, session_key(session_id))
    return saved.checkpoint["channel_values"].get("messages", []) if saved else []


def forget(session_id: str) -> None:
    set_up()
    delete(session_key(session_id))


def forget_customer(customer: str) -> None:
    """Delete every session whose id came from session_of(customer, ...)."""
    set_up()
    for key in threads_starting(customer_prefix(customer)):
        delete(key)
