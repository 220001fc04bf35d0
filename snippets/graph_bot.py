"""A graph that remembers: it has a reducer, one checkpointer, and the session as its thread id.

    from graph_bot import chat

    chat("ana", "My order number is 4417.")
    print(chat("ana", "What is my order number?"))

Set OPENAI_API_KEY first. Take the session id from the login. The threads are in the SQLite file
CHECKPOINT_FILE (./checkpoints.db), which must be on a local disk that outlives the container.

It serves one machine, and is not async. A failed turn keeps its question, so a retry doubles it.
Each turn stores another copy of the history. one_turn.py cures these, on a graph of your own.
Each prompt holds the whole history, and each session leaves an empty lock file.

Needs: pip install langchain langchain-openai langgraph langgraph-checkpoint-sqlite filelock
"""

import hashlib
import os
import sqlite3
from pathlib import Path
from typing import Annotated, TypedDict

from filelock import FileLock
from langchain.chat_models import init_chat_model
from langchain_core.messages import AnyMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph, add_messages

SYSTEM = SystemMessage("You are the support assistant of a shop.")
FILE = Path(os.environ.get("CHECKPOINT_FILE") or "checkpoints.db").resolve()
MODEL = os.environ.get("CHAT_MODEL") or "openai:" + os.environ.get("OPENAI_MODEL", "gpt-5.4-mini")
model = init_chat_model(MODEL, timeout=30)


class State(TypedDict):
    # Without the reducer add_messages, each new message would replace the history.
    messages: Annotated[list[AnyMessage], add_messages]


def answer(state: State) -> State:
    return {"messages": [model.invoke([SYSTEM, *state["messages"]])]}


# Built once, outside the handler. LangGraph saves from threads of its own.
saver = SqliteSaver(sqlite3.connect(FILE, timeout=30, check_same_thread=False))
with FileLock(f"{FILE}.locks/setup"):  # SQLite can refuse one of two workers that start together.
    saver.setup()
graph = StateGraph(State).add_node(answer).add_edge(START, "answer").compile(checkpointer=saver)


def chat(session_id: str, text: str) -> str:
    thread = _thread(session_id)
    name = hashlib.sha256(session_id.encode()).hexdigest()
    # A checkpointer takes no lock: of two overlapping turns, it would keep only one.
    with FileLock(f"{FILE}.locks/{name}", timeout=30):
        state = graph.invoke({"messages": [HumanMessage(text)]}, thread, durability="exit")
    # Half of an emoji could not be sent on to the customer as UTF-8.
    return state["messages"][-1].text.encode(errors="replace").decode()


def stored(session_id: str) -> list[AnyMessage]:
    return graph.get_state(_thread(session_id)).values.get("messages", [])


def _thread(session_id: str) -> RunnableConfig:
    # All customers without an id would share one thread.
    if not isinstance(session_id, str) or not session_id.strip():
        raise ValueError(f"A session id must be a string that is not blank, not {session_id!r}.")
    return {"configurable": {"thread_id": session_id}}
