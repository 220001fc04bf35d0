import os

from langchain_community.chat_message_histories import RedisChatMessageHistory
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI

from memory_tracer import MemoryTracer


def history_of(session_id):
    # hash() of a string differs from one process to the next, so it cannot be part of a key.
    prefix = "support:"
    return RedisChatMessageHistory(session_id, os.environ["REDIS_URL"], prefix, ttl=86400)


prompt = ChatPromptTemplate(
    [("system", "You work for a shop."), MessagesPlaceholder("history"), ("human", "{input}")]
)
chain = RunnableWithMessageHistory(
    prompt | ChatOpenAI(model=os.environ["OPENAI_MODEL"]),
    history_of,
    input_messages_key="input",
    history_messages_key="history",
)
tracer = MemoryTracer()


@tracer.trace
async def chat(session_id, text):
    reply = ""
    config = {"configurable": {"session_id": session_id}}
    async for piece in chain.astream({"input": text}, config):
        # Read to the very end: the turn is saved after the last piece.
        reply += piece.text
    return reply


def stored(session_id):
    return history_of(session_id).messages


def details(session_id):
    return tracer.report(session_id)
