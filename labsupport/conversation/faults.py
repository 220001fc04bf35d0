"""The faults of a list of messages. The panes draw them, and the checks and grades report them."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from labsupport.conversation.matching import Placed, Said
from labsupport.conversation.transcript import Turn
from labsupport.model import Message
from labsupport.model.prompt import unflatten
from labsupport.model.refusals import unpaired

_REPR = re.compile(
    r"\b\w*Message(Chunk)?\((content|role)=|\bcontent=['\"].*?\badditional_kwargs=\{"
    r"|'(role|type)': '(user|human|assistant|ai)'|\('(user|human|assistant|ai)', ['\"]"
)


def missing(said: Iterable[Said], placed: Placed) -> list[Said]:
    there = set(placed)
    return [each for each in said if each not in there]


def doubled(placed: Placed) -> list[int]:
    """The places of the second and later copies of a message."""
    first: dict[Said, int] = {}
    return [at for at, each in enumerate(placed) if each and first.setdefault(each, at) != at]


def crossed(placed: Placed, *own_sessions: str) -> list[int]:
    """The places of messages from any other session."""
    return [at for at, each in enumerate(placed) if each and each.turn.session not in own_sessions]


def out_of_order(placed: Placed) -> bool:
    """A message stands before one that was said earlier. Turns that overlapped have no order."""
    return any(
        later.order < earlier.order and later.turn not in earlier.turn.beside
        for earlier, later in pairwise(filter(None, dict.fromkeys(placed)))
    )


def parted(placed: Placed) -> set[Turn]:
    """The turns whose question and reply are both there, and nowhere side by side."""
    messages = [each for each in placed if each]
    asked, answered = ({s.turn for s in messages if s.role == r} for r in ("user", "assistant"))
    joined = {a.turn for a, b in pairwise(messages) if a.turn is b.turn and a.order < b.order}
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


def repeated_instructions(talk: Sequence[Turn]) -> str | None:
    """Words of a system message that the session's last prompt holds once more for each turn.

    Two copies are let through: some prompts state their rules before and after the history.
    """
    for early in talk[:2]:
        for message in unflatten(early.messages):
            if message.role == "system" and not any(turn.key in message.text for turn in talk[:2]):
                # A time or a request id differs from copy to copy.
                words = max(re.split(r"\S*\d\S*", message.text), key=len).strip()
                then, now = (
                    sum(m.text.count(words) for m in t.messages) for t in (early, talk[-1])
                )
                is_whole = words == message.text.strip()
                if len(re.findall(r"\w", words)) >= (6 if is_whole else 16) and now > max(then, 2):
                    return words
    return None
