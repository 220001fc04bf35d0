"""The faults of a list of messages, for the rules, the panes, the grades and the audit alike."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import pairwise
from typing import TypeVar

from amnesia_check.engine.transcript import Turn
from amnesia_check.model import Message
from amnesia_check.model.prompt import unflatten
from amnesia_check.model.refusals import unpaired
from amnesia_check.rules.matching import Placed

T = TypeVar("T", bound=Hashable)  # a message or a turn, however the caller knows it
_REPR = re.compile(
    r"\b\w*Message(Chunk)?\((content|role)=|\bcontent=['\"].*?\badditional_kwargs=\{"
    r"|'(role|type)': '(user|human|assistant|ai)'|\('(user|human|assistant|ai)', ['\"]"
)


def missing(said: Iterable[T], placed: Iterable[T | None]) -> list[T]:
    there = set(placed)
    return [each for each in said if each not in there]


def doubled(placed: Iterable[Hashable | None]) -> list[int]:
    """The places of the second and later copies of a message."""
    first: dict[Hashable, int] = {}
    known = ((at, each) for at, each in enumerate(placed) if each is not None)
    return [at for at, each in known if first.setdefault(each, at) != at]


def crossed(placed: Placed, *own_sessions: str) -> list[int]:
    """The places of messages from any other session."""
    return [at for at, each in enumerate(placed) if each and each.turn.session not in own_sessions]


def out_of_order(placed: Placed) -> bool:
    """A message stands before one that was said earlier. Turns that overlapped have no order."""
    return any(
        later.order < earlier.order and later.turn not in earlier.turn.beside
        for earlier, later in pairwise(filter(None, dict.fromkeys(placed)))
    )


def parted(said: Sequence[tuple[T, str]]) -> set[T]:
    """The turns whose question and reply are apart, from the turn and the role of each message."""
    asked, answered = ({turn for turn, role in said if role == r} for r in ("user", "assistant"))
    joined = {a[0] for a, b in pairwise(said) if (a[1], b) == ("user", (a[0], "assistant"))}
    return (asked & answered) - joined


def wrong_speaker(messages: Sequence[Message], placed: Placed) -> bool:
    pairs = zip(messages, placed, strict=True)
    return any(each and each.role != message.role for message, each in pairs)


def unpaired_tool_message(messages: Sequence[Message]) -> str | None:
    """What a provider would refuse these messages for, if anything."""
    for calls in unpaired(messages).values():
        return "a tool call without its result" if calls else "a tool result without its call"
    return None


def has_repr(messages: Iterable[Message], quotes_history: Callable[[str], object]) -> bool:
    texts = (message.text for message in messages if "'" in message.text or "=" in message.text)
    lines = (line for text in texts for line in text.splitlines())
    return any(_REPR.search(line) and quotes_history(line) for line in lines)


def repeated_instructions(
    instructions: str, early: Sequence[Message], late: Sequence[Message]
) -> str | None:
    """Words of a system message that the late messages hold more often than the early ones.

    Two copies are let through: some prompts state their rules before and after the history.
    """
    words = max(re.split(r"\S*\d\S*", instructions), key=len).strip()  # a time or an id differs
    if len(re.findall(r"\w", words)) < (6 if words == instructions.strip() else 16):
        return None
    then, now = (sum(message.text.count(words) for message in each) for each in (early, late))
    return words if now > max(then, 2) else None


def repeated_in_prompts(talk: Sequence[Turn]) -> str | None:
    """Instructions of the first two prompts that the last one holds once more for each turn."""
    for early in talk[:2]:
        for message in unflatten(early.messages):
            quotes = (words in message.text for t in talk[:2] for words in (t.key, t.text))
            if message.role != "system" or any(quotes):
                continue
            if words := repeated_instructions(message.text, early.messages, talk[-1].messages):
                return words
    return None
