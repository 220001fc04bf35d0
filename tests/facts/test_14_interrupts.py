"""What lesson 14 says about the libraries, where no cell shows it."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress

import pytest
from httpx import AsyncClient
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from amnesia_check.model.refusals import unpaired
from tool_pairs import PairToolCalls

ANA, TELL = {"configurable": {"thread_id": "ana"}}, "My order number is 4417."


def saying(text):
    return {"messages": [("user", text)]}


def graph_of(node, saver=None):
    builder = StateGraph(MessagesState).add_node("node", node).add_edge(START, "node")
    return builder.compile(saver or InMemorySaver())


def test_a_new_run_drops_the_pause_and_repaired_pairs_only_hide_that(model, recwarn):
    paid = []

    def refund(order_id: int) -> str:
        """Refund an order."""
        paid.append(interrupt("Refund it?"))
        return "Done."

    middleware = [PairToolCalls()]
    agent = create_agent(
        ChatOpenAI(), [refund], middleware=middleware, checkpointer=InMemorySaver()
    )
    agent.invoke(saying("Can you refund order 4417?"), ANA)
    assert agent.get_state(ANA).interrupts
    recwarn.clear()
    agent.invoke(saying("yes"), ANA)
    assert not agent.get_state(ANA).interrupts and not unpaired(model.prompts[-1].messages)
    assert not [each for each in recwarn if each.category is not ResourceWarning]
    agent.invoke(Command(resume=True), ANA)
    assert paid == []


def test_except_exception_swallows_a_pause():
    def node(state):
        with suppress(Exception):
            interrupt("Refund it?")

    assert not graph_of(node).invoke(saying(TELL), ANA, version="v2").interrupts


def test_two_yeses_that_overlap_both_pay():
    both, paid = threading.Barrier(2, timeout=30), []

    def node(state):
        answer = interrupt("Refund it?")
        both.wait()
        paid.append(answer)

    graph = graph_of(node)
    graph.invoke(saying(TELL), ANA)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: graph.invoke(Command(resume=True), ANA), range(2)))
    assert paid == [True, True]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_closing_astream_does_not_wait_for_the_model_and_keeps_the_question(model, durability):
    async def stop():
        async with AsyncClient() as client:
            agent = create_agent(ChatOpenAI(http_async_client=client), checkpointer=InMemorySaver())
            pieces = agent.astream(saying(TELL), ANA, stream_mode="messages", durability=durability)
            async with aclosing(pieces):
                await anext(pieces)
            return agent.get_state(ANA).values["messages"]

    hold = model.hold(TELL, midway=True)
    with ThreadPoolExecutor() as pool:
        try:
            assert [m.text for m in pool.submit(asyncio.run, stop()).result(60)] == [TELL]
        finally:
            hold.release()


def test_by_default_a_step_runs_before_the_last_one_is_saved():
    running, stored_meanwhile = threading.Event(), []

    class SlowSaver(InMemorySaver):
        def put(self, *arguments):
            assert running.wait(30)
            return super().put(*arguments)

    def node(state):
        stored_meanwhile.append(saver.get(ANA))
        running.set()

    saver = SlowSaver()
    graph_of(node, saver).invoke(saying(TELL), ANA)
    assert stored_meanwhile == [None] and saver.get(ANA)


def test_a_run_that_is_cut_off_after_its_yes_still_waits_and_pays_again():
    paid = []

    def node(state):
        paid.append(interrupt("Refund it?"))
        raise SystemExit

    graph = graph_of(node)
    graph.invoke(saying(TELL), ANA)
    for _ in range(2):
        assert graph.get_state(ANA).interrupts
        with pytest.raises(SystemExit):
            graph.invoke(Command(resume=True), ANA)
    assert paid == [True, True]
