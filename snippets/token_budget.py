"""Trim the prompt to a token budget. The record stays whole: never store what fit() returns.

Only whole turns are left out, so a tool call keeps its result and a reply keeps its question.

Needs: pip install langchain-core
"""

import logging
import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from langchain_core.messages import BaseMessage
from langchain_core.messages.utils import count_tokens_approximately

Message = TypeVar("Message", bound=BaseMessage)


class OverBudget(ValueError):
    pass


def mentions_order(message: BaseMessage) -> bool:
    """An example of what to pin: the customer gave an order number."""
    return message.type == "human" and bool(
        re.search(r"(?i)(order|订单)\D{0,20}\d{3}", message.text)
    )


def fit(
    messages: Sequence[Message],
    budget: int,
    pinned: Callable[[BaseMessage], bool] = lambda message: False,
    count: Callable[[list[Message]], int] = count_tokens_approximately,
) -> list[Message]:
    """The opening system messages and the current turn, then pinned turns, then the newest."""
    opening: list[Message] = []
    turns: list[list[Message]] = []
    for message in messages:
        if message.type == "human" or (not turns and message.type != "system"):
            turns.append([])
        (turns[-1] if turns else opening).append(message)
    current = turns.pop() if turns else []
    room = budget - count(opening + current)
    if room < 0:
        raise OverBudget(f"This turn alone takes {budget - room} tokens; the budget is {budget}.")

    pins = {number for number, turn in enumerate(turns) if any(map(pinned, turn))}
    kept = []
    for number in sorted(range(len(turns)), key=lambda n: (n in pins, n), reverse=True):
        if (size := count(turns[number])) <= room:
            kept.append(number)
            room -= size
        elif number in pins:
            logging.getLogger(__name__).warning("Pinned turn %d is over the budget.", number + 1)
        else:
            break
    return opening + [message for number in sorted(kept) for message in turns[number]] + current
