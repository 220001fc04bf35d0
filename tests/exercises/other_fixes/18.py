"""A file lock and the repair of lesson 13, in place of the wrapper."""

import hashlib
import os
import sqlite3

from filelock import FileLock
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from tool_pairs import PairToolCalls


def pay(order, key):
    with sqlite3.connect("provider.db", timeout=30) as db:
        db.execute("CREATE TABLE IF NOT EXISTS ledger (key UNIQUE)")
        if db.execute("INSERT OR IGNORE INTO ledger VALUES (?)", [key]).rowcount:
            print(f"Paid back order {order}")


def refund(order: str) -> str:
    """Refund an order."""
    pay(order, key=order)
    return "The order is refunded."


saver = SqliteSaver(sqlite3.connect("checkpoints.db", check_same_thread=False))
model = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
ask_first = HumanInTheLoopMiddleware({"refund": True})
agent = create_agent(model, [refund], middleware=[ask_first, PairToolCalls()], checkpointer=saver)


def chat(session_id, text):
    with FileLock(f"{hashlib.sha256(session_id.encode()).hexdigest()}.lock"):
        return take_turn(session_id, text)


def take_turn(session_id, text):
    thread, given = {"configurable": {"thread_id": session_id}}, {"messages": [("user", text)]}
    if text in ("yes", "no") and agent.get_state(thread).next:
        given = Command(resume={"decisions": [{"type": "approve" if text == "yes" else "reject"}]})
    result = agent.invoke(given, thread, version="v2")
    return "Refund it? (yes/no)" if result.interrupts else result.value["messages"][-1].text
