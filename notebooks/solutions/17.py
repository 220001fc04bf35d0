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
    by_id = {state.config["configurable"]["checkpoint_id"]: state for state in history}

    # What the live branch ever held is either still there, or was removed on purpose.
    was_live, state = set(), history[0] if history else None
    while state:
        was_live |= {message.id for message in state.values.get("messages", [])}
        parent = state.parent_config
        state = parent and by_id.get(parent["configurable"]["checkpoint_id"])

    lost = {
        message.id: message
        for state in reversed(history)
        for message in state.values.get("messages", [])
        if message.id not in was_live
    }
    if lost:
        agent.update_state(thread, {"messages": list(lost.values())}, as_node="model")
