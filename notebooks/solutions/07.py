import hashlib
import os

from langchain_community.chat_message_histories import FileChatMessageHistory
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI


def history_of(session_id):
    # Short and safe on every file system, and it depends on every character of the id.
    name = hashlib.sha256(session_id.encode()).hexdigest()
    return FileChatMessageHistory(f"{name}.json", encoding="utf-8")


chain = RunnableWithMessageHistory(ChatOpenAI(model=os.environ["OPENAI_MODEL"]), history_of)


def chat(session_id, text):
    return chain.invoke(text, {"configurable": {"session_id": session_id}}).text


def stored(session_id):
    return history_of(session_id).messages
