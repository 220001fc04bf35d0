import hashlib
import os
import sqlite3

from filelock import FileLock
from langchain_core.messages import RemoveMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from memory_tracer import MemoryTracer

MAX_MESSAGES = 80
llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])


def answer(state):
    # The role on the wire is "assistant", but the type of the message is "ai".
    dialogue = [m for m in state["messages"] if m.type in ("human", "ai")]
    return {"messages": llm.invoke([SystemMessage("You work for a shop."), *dialogue])}


def tidy(state):
    # A negative surplus would count from the end, and start deleting at half the limit.
    surplus = max(0, len(state["messages"]) - MAX_MESSAGES)
    return {"messages": [RemoveMessage(id=m.id) for m in state["messages"][:surplus]]}


builder = StateGraph(MessagesState).add_sequence([answer, tidy]).add_edge(START, "answer")
graph = builder.compile(SqliteSaver(sqlite3.connect("support.db", check_same_thread=False)))
tracer = MemoryTracer()


def thread(session_id):
    return {"configurable": {"thread_id": session_id}}


@tracer.trace
def chat(session_id, text):
    with FileLock(f"{hashlib.sha256(session_id.encode()).hexdigest()}.lock", timeout=120):
        state = graph.invoke({"messages": [("user", text)]}, thread(session_id), durability="exit")
    return state["messages"][-1].text


def stored(session_id):
    return graph.get_state(thread(session_id)).values.get("messages", [])


def details(session_id):
    return tracer.report(session_id)
