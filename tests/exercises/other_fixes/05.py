"""Keeps the prompt as it is, and renders the history as text under the name that it reads."""

import os
from collections import defaultdict

from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.messages import get_buffer_string
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI

prompt = ChatPromptTemplate(
    [
        ("system", "You are the support assistant of a shop. So far:\n{conversation}"),
        ("human", "{question}"),
    ]
)
as_text = RunnablePassthrough.assign(conversation=lambda given: get_buffer_string(given["history"]))
histories = defaultdict(InMemoryChatMessageHistory)
chain = RunnableWithMessageHistory(
    as_text | prompt | ChatOpenAI(model=os.environ["OPENAI_MODEL"]),
    lambda session_id: histories[session_id],
    input_messages_key="question",
    history_messages_key="history",
)


def chat(session_id, text):
    return chain.invoke({"question": text}, {"configurable": {"session_id": session_id}}).text
