"""Leaves Redis and the legacy memory behind, for a checkpointer on disk."""

import os
import sqlite3

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver

saver = SqliteSaver(sqlite3.connect("checkpoints.db", check_same_thread=False))
agent = create_agent(ChatOpenAI(model=os.environ["OPENAI_MODEL"]), checkpointer=saver)


def chat(session_id, text):
    config = {"configurable": {"thread_id": session_id}}
    return agent.invoke({"messages": [("user", text)]}, config)["messages"][-1].text
