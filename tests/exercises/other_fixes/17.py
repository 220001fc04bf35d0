"""Follows no line: what a checkpoint has and its child lacks was removed on purpose."""

import os
import sqlite3

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver

saver = SqliteSaver(sqlite3.connect("checkpoints.db", check_same_thread=False))
agent = create_agent(ChatOpenAI(model=os.environ["OPENAI_MODEL"]), checkpointer=saver)


def chat(session_id, text):
    thread = {"configurable": {"thread_id": session_id}}
    return agent.invoke({"messages": [("user", text)]}, thread)["messages"][-1].text


def recover(session_id):
    thread = {"configurable": {"thread_id": session_id}}
    history = list(agent.get_state_history(thread))  # every checkpoint, the newest first
    held = {str(state.config): state.values.get("messages", []) for state in history}
    removed = set()
    for state in history:
        before = {message.id for message in held.get(str(state.parent_config), [])}
        removed |= before - {message.id for message in held[str(state.config)]}
    for messages in reversed(held.values()):
        back = [message for message in messages if message.id not in removed]
        agent.update_state(thread, {"messages": back}, as_node="model")
