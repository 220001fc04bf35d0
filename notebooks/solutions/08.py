import json
import os
from functools import cache

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import messages_from_dict, messages_to_dict
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI

from memory_tracer import MemoryTracer

documents = {}


class JsonHistory(BaseChatMessageHistory):
    def __init__(self, session_id):
        self.session_id = session_id

    @property
    def messages(self):
        return messages_from_dict(json.loads(documents.get(self.session_id, "[]")))

    def add_messages(self, messages):
        # Each read of self.messages builds a new list, so extending one of them stores nothing.
        history = [*self.messages, *messages]
        documents[self.session_id] = json.dumps(messages_to_dict(history))

    def clear(self):
        documents.pop(self.session_id, None)


@cache
def history_of(session_id):
    return JsonHistory(session_id)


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
