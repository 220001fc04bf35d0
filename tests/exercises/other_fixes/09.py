"""Leaves the saving of both halves of a turn to a checkpointer."""

import os

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

agent = create_agent(ChatOpenAI(model=os.environ["OPENAI_MODEL"]), checkpointer=InMemorySaver())


def chat(session_id, text):
    thread = {"configurable": {"thread_id": session_id}}
    return agent.invoke({"messages": [("user", text)]}, thread)["messages"][-1].text
