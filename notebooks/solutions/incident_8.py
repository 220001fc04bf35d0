import os
import sqlite3
from hashlib import sha256

from filelock import FileLock
from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain_core.messages import RemoveMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES

llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])


def track_parcel(order_number: str) -> str:
    """Say where an order's parcel is."""
    return "It is at the depot."


@before_model
def tidy(state, runtime):
    messages = state["messages"]
    if len(messages) > 16:
        cut = len(messages) - 5
        while messages[cut].type != "human":  # changed: cut between turns
            cut -= 1
        # changed: the old summary is a system message, and the summariser must read it too
        lines = [f"{m.type}: {m.text}" for m in messages[:cut]]
        notes = llm.invoke([("system", "Summarise this conversation."), "\n".join(lines)])
        kept = [SystemMessage(notes.text), *messages[cut:]]
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *kept]}


saver = SqliteSaver(sqlite3.connect("support.db", check_same_thread=False))
agent = create_agent(llm, [track_parcel], middleware=[tidy], checkpointer=saver)


def thread(session_id):
    return {"configurable": {"thread_id": session_id}}


def chat(session_id, text):
    with FileLock(sha256(session_id.encode()).hexdigest() + ".lock"):
        return agent.invoke({"messages": [text]}, thread(session_id))["messages"][-1].text


def stored(session_id):
    return agent.get_state(thread(session_id)).values.get("messages", [])
