"""The tool pauses by itself, and the lesson's snippet answers it."""

import os
import sqlite3

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import interrupt

from approvals import send


def refund(order_id: int) -> str:
    """Refund an order."""
    if not interrupt(f"Refund order {order_id}?"):
        return "The customer declined."
    print(f"Paid back order {order_id}.")
    return f"Order {order_id} is refunded."


saver = SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False))
agent = create_agent(ChatOpenAI(model=os.environ["OPENAI_MODEL"]), [refund], checkpointer=saver)


def chat(session_id, text):
    return send(agent, session_id, text)
