import os
import sqlite3

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

import one_turn


def pay(order, key):
    with sqlite3.connect("provider.db", timeout=30) as db:
        db.execute("CREATE TABLE IF NOT EXISTS ledger (key UNIQUE)")
        if db.execute("INSERT OR IGNORE INTO ledger VALUES (?)", [key]).rowcount:
            print(f"Paid back order {order}")


def refund(order: str) -> str:
    """Refund an order."""
    # The same for every call, session and replica that refunds this order.
    pay(order, key=f"refund:{order}")
    return "The order is refunded."


saver = SqliteSaver(sqlite3.connect("checkpoints.db", check_same_thread=False))
model = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
ask_first = HumanInTheLoopMiddleware({"refund": True})
agent = create_agent(model, [refund], middleware=[ask_first], checkpointer=saver)
agent = one_turn.wrap(agent)  # one run at a time, and no call left open


def chat(session_id, text):
    thread, given = {"configurable": {"thread_id": session_id}}, {"messages": [("user", text)]}
    if text in ("yes", "no") and agent.get_state(thread).next:
        given = Command(resume={"decisions": [{"type": "approve" if text == "yes" else "reject"}]})
    result = agent.invoke(given, thread, version="v2")
    return "Refund it? (yes/no)" if result.interrupts else result.value["messages"][-1].text
