"""A graph that remembers: it has a reducer, one checkpointer, and the session as its thread id.

    from graph_bot import chat

    chat("ana", "My order number is 4417.")
    print(chat("ana", "What is my order number?"))

Set OPENAI_API_KEY first. Take the session id from the login. The threads are in the SQLite file
CHECKPOINT_FILE, which must be on a local disk that outlives the container. Without that setting,
the first process makes ./checkpoints.db, and notes the place beside this file for all later ones.

A session takes one turn at a time, and a retry with the same `request_id` gets the first reply
again. It serves one machine, and is not async. Each prompt holds the whole history, and each turn
stores another copy of it. A paste that the model refuses stays in it. agent.py has none of these
limits.

Needs: pip install langchain langchain-openai langgraph langgraph-checkpoint-sqlite "filelock>=3.24"
"""

import hashlib
import os
import sqlite3
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, TypedDict
from uuid import uuid4

from filelock import FileLock
from langchain.chat_models import init_chat_model
from langchain_core.messages import AnyMessage, HumanMessage, RemoveMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph, add_messages

SYSTEM = SystemMessage("You are the support assistant of a shop.")
MODEL = os.environ.get("CHAT_MODEL") or "openai:" + os.environ.get("OPENAI_MODEL", "gpt-5.4-mini")
model = init_chat_model(MODEL, timeout=30)


def default_file() -> Path:
    """The same file from every working folder, since a new and empty one forgets everybody."""
    here, note = Path("checkpoints.db").resolve(), Path(__file__).with_name("checkpoints.db.path")
    if note.exists() and (noted := Path(os.fsdecode(note.read_bytes()))).is_file():
        if here.exists() and not here.samefile(noted):
            raise ValueError(f"Both {noted} and {here} exist. Name one in CHECKPOINT_FILE.")
        return noted
    try:
        note.write_bytes(os.fsencode(here))
    except OSError as error:  # The code may be on a read-only disk.
        if not here.exists():
            raise ValueError(f"There is no {here}. Set CHECKPOINT_FILE to a full path.") from error
    return here


class State(TypedDict):
    # Without the reducer add_messages, each new message would replace the history.
    messages: Annotated[list[AnyMessage], add_messages]


def answer(state: State) -> State:
    return {"messages": [model.invoke([SYSTEM, *state["messages"]])]}


FILE = Path(os.environ.get("CHECKPOINT_FILE") or default_file()).resolve()
# Built once, outside the handler. LangGraph saves from threads of its own.
saver = SqliteSaver(sqlite3.connect(FILE, timeout=30, check_same_thread=False))
with FileLock(f"{FILE}.locks/setup"):  # SQLite can refuse one of two workers that start together.
    saver.setup()
graph = StateGraph(State).add_node(answer).add_edge(START, "answer").compile(checkpointer=saver)


def chat(session_id: str, text: str, request_id: str | None = None) -> str:
    thread, question = (
        _thread(session_id),
        HumanMessage(text, id=f"request:{request_id or uuid4()}"),
    )
    with _lock(session_id):
        history = stored(session_id)
        for asked, after in zip_longest(history, history[1:]):
            # A turn that failed has left its question last, so that retry needs no id.
            has_failed = not after and asked.type == "human" and asked.text == text
            if has_failed or asked.id == question.id:
                if asked.text != text:
                    raise ValueError(f"The id {request_id!r} was already used for other text.")
                if after and after.type == "ai":
                    return _sendable(after)
                graph.update_state(thread, {"messages": [RemoveMessage(str(asked.id))]}, "answer")
        state = graph.invoke({"messages": [question]}, thread, durability="exit")
    return _sendable(state["messages"][-1])


def stored(session_id: str) -> list[AnyMessage]:
    return graph.get_state(_thread(session_id)).values.get("messages", [])


def _lock(session_id: str) -> FileLock:
    """A checkpointer takes no lock: of two overlapping turns, it would keep only one."""
    return FileLock(f"{FILE}.locks/{hashlib.sha256(session_id.encode()).hexdigest()}", timeout=30)


def _sendable(reply: AnyMessage) -> str:
    """Half of an emoji could not be sent on to the customer as UTF-8."""
    return reply.text.encode(errors="replace").decode()


def _thread(session_id: str) -> RunnableConfig:
    # All customers without an id would share one thread.
    if not isinstance(session_id, str) or not session_id.strip():
        raise ValueError(f"A session id must be a string that is not blank, not {session_id!r}.")
    return {"configurable": {"thread_id": session_id}}
