import os
import sqlite3

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command


def refund(order_id: int) -> str:
    """Refund an order."""
    print(f"Paid back order {order_id}.")
    return f"Order {order_id} is refunded."


saver = SqliteSaver(sqlite3.connect("checkpoints.db", check_same_thread=False))
model, ask_first = (
    ChatOpenAI(model=os.environ["OPENAI_MODEL"]),
    HumanInTheLoopMiddleware({"refund": True}),
)
agent = create_agent(model, [refund], middleware=[ask_first], checkpointer=saver)


def chat(session_id, text):
    thread, given = {"configurable": {"thread_id": session_id}}, {"messages": [("user", text)]}
    state = agent.get_state(thread)  # every replica reads the same
    if state.interrupts and text in ("yes", "no"):
        decision = "approve" if text == "yes" else "reject"
        given = Command(resume={"decisions": [{"type": decision}]})
    elif state.interrupts:
        calls = state.values["messages"][-1].tool_calls
        results = [ToolMessage("Not approved.", tool_call_id=call["id"]) for call in calls]
        given = {"messages": [*results, ("user", text)]}
    result = agent.invoke(given, thread, version="v2")
    return "Refund it? (yes/no)" if result.interrupts else result.value["messages"][-1].text
