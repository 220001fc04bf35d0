import os
from functools import cache

from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI

from memory_tracer import MemoryTracer


@cache
def history_of(session_id):
    return InMemoryChatMessageHistory()


prompt = ChatPromptTemplate([("placeholder", "{history}"), ("human", "{input}")])
chain = RunnableWithMessageHistory(
    prompt | ChatOpenAI(model=os.environ["OPENAI_MODEL"]),
    history_of,
    input_messages_key="input",
    history_messages_key="history",
)
tracer = MemoryTracer()


@tracer.trace
def chat(session_id, text):
    return chain.invoke({"input": text}, {"configurable": {"session_id": session_id}}).text


def stored(session_id):
    return history_of(session_id).messages


def details(session_id):
    return tracer.report(session_id)
