import hashlib
import os
import sqlite3

from filelock import FileLock
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver

saver = SqliteSaver(sqlite3.connect("checkpoints.db", check_same_thread=False))
agent = create_agent(ChatOpenAI(model=os.environ["OPENAI_MODEL"]), checkpointer=saver)


def lock_for(session_id):
    # Every process that can open the database can see this lock, and it dies with its holder.
    return FileLock(f"{hashlib.sha256(session_id.encode()).hexdigest()}.lock")


def chat(session_id, text):
    config = {"configurable": {"thread_id": session_id}}
    with lock_for(session_id):
        state = agent.invoke({"messages": [("user", text)]}, config, durability="exit")
    return state["messages"][-1].text


def stored(session_id):
    return agent.get_state({"configurable": {"thread_id": session_id}}).values.get("messages", [])
