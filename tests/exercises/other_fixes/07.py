"""Moves to a store that takes any id as its key."""

import os

from langchain_community.chat_message_histories import RedisChatMessageHistory
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI


def history_of(session_id):
    return RedisChatMessageHistory(session_id, os.environ["REDIS_URL"], key_prefix="shop:")


chain = RunnableWithMessageHistory(ChatOpenAI(model=os.environ["OPENAI_MODEL"]), history_of)


def chat(session_id, text):
    return chain.invoke(text, {"configurable": {"session_id": session_id}}).text
