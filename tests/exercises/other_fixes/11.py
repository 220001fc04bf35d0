"""Stable ids: a message that is carried again replaces itself."""

import os
import sqlite3

from langchain.agents import create_agent
from langchain_community.chat_message_histories import RedisChatMessageHistory
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver

llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
saver = SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False))
agent = create_agent(llm, checkpointer=saver)


def chat(session_id, text):
    old = RedisChatMessageHistory(session_id, url=os.environ["REDIS_URL"])
    if not old.messages:  # before the move, stored as LangChain 0.3 stored it
        reply = llm.invoke(text).text
        old.add_messages([HumanMessage(text, id=None), AIMessage(reply, id=None)])
        return reply

    thread = {"configurable": {"thread_id": session_id}}
    carried = [m.model_copy(update={"id": f"old-{n}"}) for n, m in enumerate(old.messages)]
    return agent.invoke({"messages": [*carried, text]}, thread)["messages"][-1].text


def stored(session_id):
    return agent.get_state({"configurable": {"thread_id": session_id}}).values.get("messages", [])
