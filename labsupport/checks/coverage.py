"""Which turns a summariser has read, and which of them a prompt holds through a summary."""

import re
from collections.abc import Sequence

from labsupport.checks.script import TaggedTurn, own_words, tags_of
from labsupport.conversation.transcript import ModelCall

_ASKS_FOR_SUMMARY = re.compile(
    r"\bsummari[sz]e\b|\b(new|create|write|extend|update)\b[^.\n]{0,20}\bsummary\b|总结|摘要", re.I
)
_ASKS_FOR_A_NAME = frozenset({"title", "Title", "headline", "subject"})


def side_calls(turn: TaggedTurn) -> list[ModelCall]:
    return [call for call in turn.calls if call is not turn.answer and call.key]


def summary_calls(talk: Sequence[TaggedTurn]) -> dict[ModelCall, int]:
    """The side calls that condense history, each with the place of its turn.

    One that reads only the new question takes notes, and one whose words are not sent again may be
    a router or write a title.
    """
    found: dict[ModelCall, int] = {}
    aside = [(at, c) for at, turn in enumerate(talk) for c in side_calls(turn) if c.is_summary]
    last_sent = {tag: at for at, turn in enumerate(talk) for tag in turn.tags} if aside else {}
    for at, call in aside:
        last_sent |= {tag: at for tag in tags_of(call.prompt) if last_sent.get(tag, 0) < at}
    for at, call in aside:
        reads_history = set(tags_of(call.prompt)) - {talk[at].key}
        is_reused = last_sent.get(call.key, 0) > at
        # The newest has had no later turn in which to be sent again.
        is_newest = at == len(talk) - 1 and any(_are_alike(call, other) for other in found)
        if reads_history and (is_reused or is_newest or _asks_for_summary(call)):
            found[call] = at
    return found


def _are_alike(one: ModelCall, other: ModelCall) -> bool:
    words, others = own_words(one.prompt), own_words(other.prompt)
    return len(words & others) > len(words | others) / 2


def _asks_for_summary(call: ModelCall) -> bool:
    prompt = call.prompt
    if prompt.forced_tool or prompt.json_schema or own_words(prompt) & _ASKS_FOR_A_NAME:
        return False
    return any(_ASKS_FOR_SUMMARY.search(m.text[:2000] + m.text[-500:]) for m in prompt.messages)


def covered(talk: Sequence[TaggedTurn], turn: TaggedTurn) -> set[str]:
    """The tags in the turn's prompt, and in the prompts of the side calls that it quotes."""
    aside = {call.key: call for each in talk for call in side_calls(each)}
    tags = set(turn.tags)
    while quoted := tags & aside.keys():
        tags.update(tag for key in quoted for tag in tags_of(aside.pop(key).prompt))
    return tags
