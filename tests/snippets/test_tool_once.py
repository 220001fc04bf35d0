"""A tool call takes effect at most once, however the graph calls its tools."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import one_turn
from graph_shop import ANA, PATIENCE, on, on_both, open_shop  # noqa: F401
from small_graphs import round_one_node

pytestmark = pytest.mark.asyncio


class Bank:
    def __init__(self):
        self.keys, self.fails = [], 0

        @tool
        def pay() -> str:
            """Pay the customer."""
            self.keys.append(one_turn.idempotency_key())
            if len(self.keys) <= self.fails:
                raise TimeoutError("The bank has paid, and gives no answer.")
            return "Paid."

        self.pay = pay


def graph_of(kind, shop, pay):
    model = shop.model.bind_tools([pay])

    def think(state):
        return {"messages": [model.invoke(state["messages"])]}

    def by_hand(state):
        calls = state["messages"][-1].tool_calls
        return {
            "messages": [ToolMessage(pay.invoke(c["args"]), tool_call_id=c["id"]) for c in calls]
        }

    def all_in_one(state):
        asked = model.invoke(state["messages"])
        new = [asked, *(pay.invoke(call) for call in asked.tool_calls)]
        return {"messages": [*new, model.invoke(state["messages"] + new)]}

    if kind == "agent":
        return create_agent(shop.model, [pay], checkpointer=shop.saver)
    if kind == "one node":
        return round_one_node(all_in_one, shop.saver)
    if "subgraph" in kind:
        own = False if kind == "subgraph that stores nothing" else None
        return round_one_node(create_agent(shop.model, [pay], checkpointer=own), shop.saver)
    builder = StateGraph(MessagesState).add_node("model", think).add_edge(START, "model")
    builder.add_node("tools", by_hand if kind == "by hand" else ToolNode([pay]))
    builder.add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return builder.compile(shop.saver)


KINDS = ["agent", "ToolNode", "by hand", "one node", "subgraph", "subgraph that stores nothing"]


@on_both
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fails", ["the tool", "the model"])
async def test_a_retry_pays_nothing_more_and_a_new_turn_does(shop, kind, fails):
    bank = Bank()
    shop.graph = graph_of(kind, shop, bank.pay)
    bank.fails, shop.broken = (1, set()) if fails == "the tool" else (0, {"answer"})
    with pytest.raises(Exception, match="no answer|is down"):
        await shop.say("Use pay", request_id="1")
    shop.broken = set()
    assert (await shop.say("Use pay", request_id="1")).text == "Reply to Use pay"
    told = one_turn.NO_RESULT if bank.fails else "Paid."
    assert len(bank.keys) == 1 and shop.endpoint.prompts[-1].messages[-1].text == told

    await shop.say("Use pay pay")
    assert len(set(bank.keys)) == len(bank.keys) == 3


@on_both
async def test_a_retry_policy_of_your_own_runs_the_call_again_with_the_same_key(shop):
    bank = Bank()
    bank.fails, retries = 1, ToolRetryMiddleware(initial_delay=0, jitter=False)
    shop.graph = create_agent(shop.model, [bank.pay], middleware=[retries], checkpointer=shop.saver)
    await shop.say("Use pay")
    assert "Paid." in await shop.texts() and bank.keys == bank.keys[:1] * 2


@on_both
async def test_a_call_that_ran_under_alocked_is_not_run_again(shop):
    shop.broken = {"stock"}
    with pytest.raises(RuntimeError, match="stock is down"):
        async with one_turn.alocked(shop.graph, "ana") as held:
            await held.ainvoke({"messages": ["Use stock"]}, ANA)
    assert (await shop.say("Use stock")).text == "Reply to Use stock" and shop.runs == {"stock": 1}


async def test_outside_a_turn_a_tool_runs_as_it_did():
    echo = tool("echo", description="Echo.")(lambda text: text)
    assert [echo.invoke("a"), echo.run(tool_input="a"), await echo.arun("a")] == ["a"] * 3
    with pytest.raises(RuntimeError, match="Only a tool"):
        Bank().pay.invoke({})


@on("postgres-async-pool")
async def test_sync_tools_that_fill_the_loops_threads_do_not_wait_for_each_other(shop):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
    async with asyncio.timeout(PATIENCE):
        await asyncio.gather(*(shop.say("Use stock stock", str(number)) for number in range(6)))
    assert shop.runs == {"stock": 12}
