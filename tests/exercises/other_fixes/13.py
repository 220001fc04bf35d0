"""An agent, whose handler closes the open calls in the store before it adds the question."""

import os
import sqlite3
from itertools import count

from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver

requests = count(1)


def track_parcel(order_id: int) -> str:
    """Find the parcel of an order."""
    if next(requests) % 2 == 0:
        raise TimeoutError("The carrier did not answer.")
    return f"The parcel of order {order_id} is in Leipzig."


saver = SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False))
agent = create_agent(
    ChatOpenAI(model=os.environ["OPENAI_MODEL"]), [track_parcel], checkpointer=saver
)


def chat(session_id, text):
    thread = {"configurable": {"thread_id": session_id}}
    saved = saver.get(thread)
    last = saved["channel_values"].get("messages", [])[-1:] if saved else []
    calls = [call for message in last for call in getattr(message, "tool_calls", [])]
    results = [
        ToolMessage("No answer came, so the result is unknown.", tool_call_id=call["id"])
        for call in calls
    ]
    return agent.invoke({"messages": [*results, ("user", text)]}, thread)["messages"][-1].text
