"""The lesson's snippet answers the pause."""

import os
import sqlite3

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver

from approvals import send


def refund(order_id: int) -> str:
    """Refund an order."""
    print(f"Paid back order {order_id}.")
    return f"Order {order_id} is refunded."


saver = SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False))
model = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
ask_first = HumanInTheLoopMiddleware({"refund": True})
agent = create_agent(model, [refund], middleware=[ask_first], checkpointer=saver)


def chat(session_id, text):
    return send(agent, session_id, text)
