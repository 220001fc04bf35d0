"""Still deletes from the state, but spares what the customer said with a number in it."""

import os
import re

from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain_core.messages import RemoveMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver


def matters(message):
    return message.type == "human" and re.search(r"\d{4}", message.text)


@before_model
def keep_it_short(state, runtime):
    return {"messages": [RemoveMessage(id=m.id) for m in state["messages"][:-9] if not matters(m)]}


llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
agent = create_agent(llm, middleware=[keep_it_short], checkpointer=InMemorySaver())


def chat(session_id, text):
    config = {"configurable": {"thread_id": session_id}}
    return agent.invoke({"messages": [("user", text)]}, config)["messages"][-1].text
