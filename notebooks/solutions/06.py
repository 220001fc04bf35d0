import os
import sqlite3
from uuid import uuid4

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver

agent = create_agent(
    ChatOpenAI(model=os.environ["OPENAI_MODEL"]),
    system_prompt="You are the support assistant of a shop.",
    checkpointer=SqliteSaver(sqlite3.connect("checkpoints.db", check_same_thread=False)),
)


def config_for(session_id):
    trace_id = f"{session_id}-{uuid4().hex[:8]}"  # names the request; the thread is the session
    return {"configurable": {"thread_id": session_id}, "metadata": {"trace_id": trace_id}}


def chat(session_id, text):
    state = agent.invoke({"messages": [("user", text)]}, config_for(session_id))
    return state["messages"][-1].text


def stored(session_id):
    return agent.get_state(config_for(session_id)).values.get("messages", [])
