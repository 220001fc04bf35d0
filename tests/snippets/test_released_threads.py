"""Threads that a release left in the middle of a refund are read whole, and go on under wrap()."""

import os
import subprocess
import sys

import pytest
from langchain_core.messages import HumanMessage
from langgraph.types import Command

import one_turn
import stock_saver
from releases import extract

SHOP = """
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.types import Command, interrupt

REFUND, paid = "Can you refund order 4417?", []

def build(saver, kind):
    def refund(order_id: int) -> str:
        "Refund an order."
        if "middleware" not in kind and not interrupt("Refund it?"):
            return "Declined."
        paid.append(order_id)
        if __name__ == "__main__":  # under the release
            raise SystemExit if "killed" in kind else TimeoutError
        return "Refunded."

    asking = [HumanInTheLoopMiddleware({"refund": True})] * ("middleware" in kind)
    return create_agent(ChatOpenAI(), [refund], middleware=asking, checkpointer=saver)
"""
FIRST = """
import agent, checkpoints, os
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
agent.chat("paused", "My name is Ana.", "1")
# That release refused to pause, so its users went on with the stock saver.
url = os.environ["DATABASE_URL"]
kind = SqliteSaver if url.startswith("sqlite") else PostgresSaver
with kind.from_conn_string(url.removeprefix("sqlite:///")) as saver:
    build(saver, "").invoke({"messages": [REFUND]}, {"configurable": {"thread_id": "paused"}})
"""
SECOND = """
from contextlib import suppress
import approvals, one_turn, stock_saver
answers = {
    "failed": True,
    "killed": True,
    "middleware failed": {"decisions": [{"type": "approve"}]},
    "middleware invalid": {"decisions": [{"type": "approved"}]},
}
for kind in ["paused", "middleware paused", *answers, "approvals killed"]:
    graph = build(stock_saver.saver(), kind)
    one_turn.invoke(graph, kind, "My name is Ana.", request_id="1")
    one_turn.invoke(graph, kind, REFUND)
    with suppress(SystemExit, TimeoutError, ValueError):
        if kind in answers:
            one_turn.invoke(graph, kind, Command(resume=answers[kind]))
        elif "approvals" in kind:
            approvals.send(graph, kind, "yes")
assert len(paid) == 4
"""
WAITS = ["paused", "middleware paused", "middleware invalid"]
HAS_PAID = ["failed", "killed", "middleware failed", "approvals killed"]


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
@pytest.mark.parametrize(
    "release, script, kinds",
    [("e225be8", FIRST, ["paused"]), ("cffee4a", SECOND, WAITS + HAS_PAID)],
    ids=["e225be8", "cffee4a"],
)
def test_each_goes_on_and_no_refund_is_paid_twice(
    release, script, kinds, store, model, request, monkeypatch, tmp_path
):
    if store == "postgres":
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("real_postgres"))
    extract(release, tmp_path / "release")
    old = os.environ | {"PYTHONPATH": str(tmp_path / "release" / "snippets")}
    subprocess.run([sys.executable, "-c", SHOP + script], env=old, cwd=tmp_path, check=True)

    for kind in kinds:
        exec(SHOP, shop := {"__name__": "shop"})
        graph = one_turn.wrap(shop["build"](stock_saver.saver(), kind))
        thread = {"configurable": {"thread_id": kind}}
        before = graph.get_state(thread).values["messages"]
        assert [message.text for message in before][::2] == ["My name is Ana.", shop["REFUND"]]

        yes = {"decisions": [{"type": "approve"}]} if "middleware" in kind else True
        after = graph.invoke(Command(resume=yes), thread)["messages"]
        assert after[: len(before)] == before, kind
        assert after[len(before)].text == ("Refunded." if kind in WAITS else one_turn.NO_RESULT), (
            kind
        )
        assert shop["paid"] == [4417] * (kind in WAITS), kind

        retry = HumanMessage("My name is Ana.", id="request:1")
        assert graph.invoke({"messages": [retry]}, thread)["messages"] == before[:2]
        assert (
            "Ana" in graph.invoke({"messages": ["What is my name?"]}, thread)["messages"][-1].text
        )
