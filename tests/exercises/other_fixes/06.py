"""Async, with a saver that is opened for each turn."""

import os

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

model = ChatOpenAI(model=os.environ["OPENAI_MODEL"])


async def chat(session_id, text):
    async with AsyncSqliteSaver.from_conn_string("threads.db") as saver:
        agent = create_agent(model, checkpointer=saver)
        thread = {"configurable": {"thread_id": f"shop:{session_id}"}}
        state = await agent.ainvoke({"messages": [("user", text)]}, thread)
    return state["messages"][-1].text
