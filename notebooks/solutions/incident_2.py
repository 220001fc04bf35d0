import hashlib
import os
import sqlite3

from filelock import FileLock
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver

from memory_tracer import MemoryTracer

agent = create_agent(
    ChatOpenAI(model=os.environ["OPENAI_MODEL"]),
    system_prompt="You work for a shop.",
    checkpointer=SqliteSaver(sqlite3.connect("support.db", check_same_thread=False)),
)
tracer = MemoryTracer()


def thread(session_id):
    return {"configurable": {"thread_id": session_id}}


def reply_stream(session_id, text):
    name = hashlib.sha256(session_id.encode()).hexdigest()
    with FileLock(f"{name}.lock", timeout=120):
        question = {"messages": [("user", text)]}
        # A stream does its work as it is read. Returning it would give up the lock before that.
        yield from agent.stream(
            question, thread(session_id), stream_mode="messages", durability="exit"
        )


@tracer.trace
def chat(session_id, text):
    return "".join(piece.text for piece, _ in reply_stream(session_id, text))


def stored(session_id):
    return agent.get_state(thread(session_id)).values.get("messages", [])


def details(session_id):
    return tracer.report(session_id)
