"""Trim the prompt to a token budget. The record stays whole: never store what fit() returns.

    from token_budget import fit, mentions_order
    from langchain_core.messages import AIMessage, HumanMessage

    history = [HumanMessage("My order is 4417."), AIMessage("Noted.")]
    history += [HumanMessage("Any news?"), AIMessage("Not yet.")] * 50
    print(fit([*history, HumanMessage("Which order?")], 50, pinned=mentions_order))

Only whole turns are left out, so a tool call keeps its result. A huge paste or tool result loses
its middle. Counts are estimates, unless you pass your model's counter.

Needs: pip install langchain-core
"""

import logging
import re
from bisect import bisect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage
from langchain_core.messages.utils import count_tokens_approximately

Message = TypeVar("Message", bound=BaseMessage)
CUT = "\n[The middle of this message is left out.]\n"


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
    """The system messages, a summary and the current turn, then pinned turns, then the newest."""
    opening: list[Message] = []
    turns: list[list[Message]] = []
    for message in messages:
        if message.type == "human" or (not turns and message.type != "system"):
            turns.append([])
        (turns[-1] if turns else opening).append(message)
    if count(list(messages)) <= budget:
        return list(messages)
    current, room = turns.pop() if turns else [], budget - count(opening)
    if current[1:]:  # a tool has run by now, so its result must not be an error
        current = _shorten(current, room - min(budget // 4, sum(map(count, turns))), count)
    if (room := room - count(current)) < 0:
        raise OverBudget(f"This turn alone takes {budget - room} tokens; the budget is {budget}.")

    huge = [n for n, turn in enumerate(turns) if count(turn) > max(budget // 2, 150)]
    pins = {n for n, turn in enumerate(turns) if any(map(pinned, turn))}
    summaries = {n for n, turn in enumerate(turns) if _is_summary(turn[0])}
    kept: dict[int, list[Message]] = {}
    for n in sorted(range(len(turns)), key=lambda n: (n in summaries, n in pins, n), reverse=True):
        turn = turns[n]
        if n in huge or n in summaries:
            share = budget // 4 + (count(turn[:1]) if n in summaries else 0)
            turn = _shorten(turn, min(room, share) if n in huge else room, count)
        if (size := count(turn)) <= room:
            kept[n], room = turn, room - size
        elif n in pins | summaries:
            logging.getLogger(__name__).warning("Pinned turn %d is over the budget.", n + 1)
        elif n not in huge:
            break
    if cut := [n for n in huge if n in kept]:  # the newest of them gets the room that is left
        kept[cut[-1]] = _shorten(turns[cut[-1]], room + count(kept[cut[-1]]), count)
    return opening + [message for n in sorted(kept) for message in kept[n]] + current


def _is_summary(message: BaseMessage) -> bool:
    return message.additional_kwargs.get("lc_source") == "summarization"


def _shorten(turn: list[Message], room: int, count: Callable[..., int]) -> list[Message]:
    """A copy in which the longest texts have lost as little as lets it fit, if anything does."""

    def cut(part: Any, end: int) -> Any:
        if isinstance(part, str):
            return part[:end] + CUT + part[-end:] if len(part) > 2 * end + len(CUT) else part
        if isinstance(part, list):
            return [cut(block, end) for block in part]
        return {**part, "text": cut(part["text"], end)} if part.get("type") == "text" else part

    def keeping(end: int) -> list[Message]:
        return [m.model_copy(update={"content": cut(m.content, end)}) for m in turn]

    ends = range(20, 21 + max(len(message.text) for message in turn))
    return keeping(ends[max(bisect(ends, room, key=lambda end: count(keeping(end))) - 1, 0)])
