"""Pins what the customer first said with a number in it, and fills the rest with a loop."""

import os
import re

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver


@wrap_model_call
def keep_it_short(request, handler):
    said = request.messages
    pins = [m for m in said if m.type == "human" and re.search(r"\d{4}", m.text)][:2]
    for start in range(max(0, len(said) - 11), len(said), 2):
        sent = [*(pin for pin in pins if pin not in said[start:]), *said[start:]]
        if llm.get_num_tokens_from_messages(sent) <= 390:
            break
    return handler(request.override(messages=sent))


llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
agent = create_agent(llm, middleware=[keep_it_short], checkpointer=InMemorySaver())


def chat(session_id, text):
    config = {"configurable": {"thread_id": session_id}}
    return agent.invoke({"messages": [("user", text)]}, config)["messages"][-1].text


def stored(session_id):
    return agent.get_state({"configurable": {"thread_id": session_id}}).values.get("messages", [])
