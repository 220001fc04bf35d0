"""What lesson 16 says about subgraphs and the store, where no cell shows it."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.base import InvalidNamespaceError
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

from lint_bot_cells import bot_cells
from refresh_notebooks import NOTEBOOKS

ANA = {"configurable": {"thread_id": "ana"}}


def graph_of(node, state=MessagesState, checkpointer=None):
    return StateGraph(state).add_node("step", node).add_edge(START, "step").compile(checkpointer)


@pytest.mark.parametrize(
    ("own", "steps"),
    [(None, ["first", "yes"]), (True, ["first", "yes"]), (False, ["first", "first", "yes"])],
)
def test_only_a_subgraph_that_saves_resumes_where_it_paused(own, steps):
    ran = []
    nodes = [("a", lambda _: ran.append("first")), ("b", lambda _: ran.append(interrupt("Sure?")))]
    specialist = StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "a").compile(own)
    graph = graph_of(specialist, checkpointer=InMemorySaver())

    graph.invoke({"messages": ["Refund it."]}, ANA)
    graph.invoke(Command(resume="yes"), ANA)

    assert ran == steps


def test_a_subgraphs_own_saver_stays_empty():
    specialist = graph_of(lambda state: {}, checkpointer=InMemorySaver())

    graph_of(specialist, checkpointer=InMemorySaver()).invoke({"messages": ["Hello."]}, ANA)

    assert list(specialist.checkpointer.list(None)) == []


def test_keys_are_matched_by_name():
    class Parent(MessagesState):
        order_id: int

    class Specialist(MessagesState):
        order_number: int

    seen = []
    graph_of(graph_of(seen.append, Specialist), Parent).invoke({"messages": [], "order_id": 4417})

    assert seen == [{"messages": []}]


def test_a_search_takes_the_start_of_a_namespace():
    store = InMemoryStore()
    for customer in ("ana", "ben"):
        store.put(("notes", customer), "1", {"text": customer})

    assert len(store.search(("notes",))) == 2
    with pytest.raises(InvalidNamespaceError):
        store.put(("notes", "ana@example.com"), "1", {})


@pytest.mark.parametrize("own", ["None", "True", "False"])
@pytest.mark.parametrize("sends", ["the newest message", "the whole history"])
def test_what_each_setting_of_the_switches_brings_back(model, monkeypatch, sends, own):
    monkeypatch.setenv("SENDS", sends)
    monkeypatch.setenv("CHECKPOINTER", own)
    bot = {}
    exec(bot_cells(NOTEBOOKS / "16_lost_in_the_handoff.ipynb")["switchable"], bot)

    for text in ("Order 4417.", "Postcode 1200. Can I return it?", "When can I return it?"):
        bot["chat"]("ana", text)

    prompt, is_whole = model.prompts[-1].text, sends == "the whole history"
    assert prompt.startswith("You handle returns.")
    assert (prompt.count("4417"), prompt.count("Postcode")) == (is_whole, is_whole or own == "True")
