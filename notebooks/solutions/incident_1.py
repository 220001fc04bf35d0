import json
import os

import redis
from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import messages_from_dict, messages_to_dict
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI

from memory_tracer import MemoryTracer

client = redis.Redis.from_url(os.environ["REDIS_URL"])


class ShopHistory(BaseChatMessageHistory):
    """One entry for each turn."""

    def __init__(self, session_id):
        self.key = f"support:{session_id}"

    @property
    def messages(self):
        # LPUSH puts the newest turn first. Reversing here also mends the histories already stored.
        entries = reversed(client.lrange(self.key, 0, -1))
        return [message for entry in entries for message in messages_from_dict(json.loads(entry))]

    def add_messages(self, messages):
        client.lpush(self.key, json.dumps(messages_to_dict(messages)))
        client.expire(self.key, 30 * 24 * 3600)

    def clear(self):
        client.delete(self.key)


prompt = ChatPromptTemplate(
    [("system", "You work for a shop."), MessagesPlaceholder("past"), ("human", "{question}")]
)
chain = RunnableWithMessageHistory(
    prompt | ChatOpenAI(model=os.environ["OPENAI_MODEL"]),
    ShopHistory,
    input_messages_key="question",
    history_messages_key="past",
)
tracer = MemoryTracer()


@tracer.trace
def chat(session_id, text):
    return chain.invoke({"question": text}, {"configurable": {"session_id": session_id}}).text


def stored(session_id):
    return ShopHistory(session_id).messages


def details(session_id):
    return tracer.report(session_id)
