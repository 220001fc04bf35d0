"""A request id, so that a retried request neither doubles nor loses a turn.

    from request_ids import earlier_reply, new_question
    from langchain_core.messages import AIMessage

    history = [new_question("Refund order 4417.", "request-1"), AIMessage("It is refunded.")]
    print(earlier_reply(history, new_question("Refund order 4417.", "request-1")))

The id is stored as the id of the question, so it is saved with the turn or not at all.
Call earlier_reply() while you hold the session's lock.
An id counts within one session, until that history is deleted.

Needs: pip install langchain-core
"""

from collections.abc import Sequence
from itertools import takewhile
from uuid import uuid4

from langchain_core.messages import BaseMessage, HumanMessage


class Conflict(ValueError):
    """The request does not fit what the session holds, so sending it again will not help."""


class RequestIdReused(Conflict):
    """Two different requests carried the same id."""


def new_question(text: str, request_id: str | None = None) -> HumanMessage:
    """The client picks the id, and sends the same one when it retries."""
    return HumanMessage(text, id=f"request:{request_id or uuid4()}")


def earlier_reply(history: Sequence[BaseMessage], question: HumanMessage) -> str | None:
    """The reply that this request already got, or None if it is new."""
    for position, message in enumerate(history):
        if message.id == question.id:
            if message.content != question.content:
                raise RequestIdReused(f"The id of {question.id!r} was already used for other text.")
            turn = list(takewhile(lambda later: later.type != "human", history[position + 1 :]))
            return str(turn[-1].text) if turn else None
    return None
