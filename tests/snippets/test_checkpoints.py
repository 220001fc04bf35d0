"""checkpoints.session() on other people's graphs: it keeps all of a turn, or writes nothing."""

import importlib
import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.types import interrupt

import checkpoints
import one_turn
from database import connect, execute, sqlite_path
from small_graphs import Reversed, round_one_node


@pytest.fixture(autouse=True, params=["sqlite", "postgres"])
def database(request, model, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("real_postgres"))
    checkpoints.stored("makes the tables")


def rows():
    tables = ["writes"] if sqlite_path() else ["checkpoint_writes", "checkpoint_blobs"]
    with connect() as connection:
        return [execute(connection, f"SELECT * FROM {name}") for name in ["checkpoints", *tables]]


def count(state):
    return {"messages": [{"role": "assistant", "content": f"{len(state['messages'])} so far"}]}


def say(graph, text):
    with checkpoints.session(graph, "ana") as thread:
        return thread.graph.invoke({"messages": [{"role": "user", "content": text}]}, thread.config)


def test_an_encrypting_saver_encrypts():
    say(round_one_node(count), "in the clear")
    assert "in the clear" in repr(rows())
    graph = round_one_node(count, checkpointer=InMemorySaver(serde=EncryptedSerializer(Reversed())))
    say(graph, "My card is 4111")
    assert say(graph, "Which card?")["messages"][-1].text == "5 so far"
    assert "card" not in repr(rows()) and "in the clear" not in repr(rows())
    assert len(checkpoints.stored("ana", graph)) == 6
    with pytest.raises(checkpoints.UnreadableRecord):
        say(round_one_node(count), "Without the key")


def test_a_thread_that_a_later_one_turn_wrote_is_refused_and_left_alone(monkeypatch):
    monkeypatch.setattr(one_turn, "VERSION", 2)
    importlib.reload(importlib.import_module("agent")).chat("ana", "Hello.")
    before = rows()
    with pytest.raises(checkpoints.UnreadableRecord, match="version 2"):
        say(round_one_node(count), "Hello again.")
    assert rows() == before


def test_messages_may_be_plain_dicts():
    class State(TypedDict):
        messages: Annotated[list, operator.add]

    say(round_one_node(count, state=State), "one")
    assert say(round_one_node(count, state=State), "two")["messages"][-1]["content"] == "3 so far"


class Deltas(DeltaChannel):
    pass


class DeltaState(TypedDict):
    messages: Annotated[list, Deltas(lambda state, writes: sum(writes, state))]


specialists = [round_one_node(count, checkpointer=True)]  # in a list, LangGraph does not see it
REFUSED = {
    "subgraph 'support' has a memory": round_one_node(specialists[0]),
    "A subgraph has a memory": round_one_node(lambda state: specialists[0].invoke(state)),
    "DeltaChannel": round_one_node(count, state=DeltaState),
    "interrupt_before": round_one_node(count, interrupt_before=["support"]),
    "interrupt_after": round_one_node(round_one_node(count, interrupt_after=["support"])),
}


@pytest.mark.parametrize("complaint", REFUSED)
def test_a_graph_that_needs_more_than_one_checkpoint_is_refused(complaint):
    say(round_one_node(count), "one")
    before = rows()
    with pytest.raises(ValueError, match=complaint):
        say(REFUSED[complaint], "two")
    assert rows() == before


def test_a_thread_that_waits_for_an_approval_is_left_alone():
    import one_turn
    import stock_saver

    asks = round_one_node(lambda state: interrupt("Sure?"), checkpointer=stock_saver.saver())
    assert one_turn.invoke(asks, "ana", "Refund").approvals
    before = rows()
    with pytest.raises(checkpoints.Unsupported, match="paused for an approval"):
        say(round_one_node(count), "two")
    assert rows() == before
