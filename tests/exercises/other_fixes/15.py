"""The stock middleware, with its trim turned off."""

import os
import sqlite3

from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver

llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
summary = SummarizationMiddleware(
    llm, trigger=("tokens", 4000), keep=("messages", 3), trim_tokens_to_summarize=None
)
saver = SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False))
agent = create_agent(llm, middleware=[summary], checkpointer=saver)


def chat(session_id, text):
    thread = {"configurable": {"thread_id": session_id}}
    return agent.invoke({"messages": [text]}, thread)["messages"][-1].text
