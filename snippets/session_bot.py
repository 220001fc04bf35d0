"""A bot with one history for each session, which outlives the request.

    from session_bot import chat

    chat("ana", "My order number is 4417.")
    print(chat("ana", "What is my order number?"))

Set OPENAI_API_KEY first. Take the session id from the login: whoever knows it gets the history.

The histories live in this process. A restart empties them, and a second worker has its own:
redis_bot.py cures both. They stay until you call forget(), and each prompt holds a whole history.
A retry with the same `request_id` gets the first reply again.

Needs: pip install langchain langchain-openai
"""

import os
import threading
from dataclasses import dataclass, field
from itertools import pairwise

from langchain.chat_models import init_chat_model
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage


@dataclass
class Session:
    history: list[BaseMessage] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)


SYSTEM = SystemMessage("You are the support assistant of a shop.")
MODEL = os.environ.get("CHAT_MODEL") or "openai:" + os.environ.get("OPENAI_MODEL", "gpt-5.4-mini")
model = init_chat_model(MODEL, timeout=30)
sessions: dict[str, Session] = {}  # Built once, outside the handler, so that it outlives a request.


def chat(session_id: str, text: str, request_id: str | None = None) -> str:
    # setdefault keeps the new session. get(session_id, Session()) would throw it away.
    session = sessions.setdefault(_checked(session_id), Session())
    with session.lock:  # A second message waits, so that its prompt holds the first.
        for asked, answered in pairwise(session.history):
            if request_id and asked.id == request_id:
                if asked.text != text:
                    raise ValueError(f"The id {request_id!r} was already used for other text.")
                return str(answered.text)
        question = HumanMessage(text, id=request_id)
        answer = model.invoke([SYSTEM, *session.history, question])
        # Half of an emoji cannot be sent back to the model, and would fail every later turn.
        reply = answer.text.encode(errors="replace").decode()
        session.history += [question, AIMessage(reply)]
    return reply


def stored(session_id: str) -> list[BaseMessage]:
    return list(sessions.get(_checked(session_id), Session()).history)


def forget(session_id: str) -> None:
    sessions.pop(_checked(session_id), None)


def _checked(session_id: str) -> str:
    # All customers without an id would share one history.
    if not isinstance(session_id, str) or not session_id.strip():
        raise ValueError(f"A session id must be a string that is not blank, not {session_id!r}.")
    return session_id
