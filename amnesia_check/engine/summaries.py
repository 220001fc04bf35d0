"""Which of a session's model calls are summaries, for the player, the rules and the panes."""

import re
from collections.abc import Sequence

from amnesia_check.engine.script import TaggedTurn, own_words, tags_of
from amnesia_check.engine.transcript import ModelCall, Turn
from amnesia_check.model import Prompt

_ASKS_FOR_SUMMARY = re.compile(
    r"\bsummari[sz]e\b|\b(new|create|write|extend|update)\b[^.\n]{0,20}\bsummary\b|总结|摘要", re.I
)
_ASKS_FOR_A_NAME = frozenset({"title", "Title", "headline", "subject"})


def side_calls(turn: Turn) -> list[ModelCall]:
    return [call for call in turn.calls if call is not turn.answer and call.key]


def summary_calls(talk: Sequence[Turn]) -> list[ModelCall]:
    """The side calls that ask for a summary, or that read the history and are used as one."""
    noted = [(at, call) for at, turn in enumerate(talk) for call in side_calls(turn)]
    noted = [(at, call) for at, call in noted if call.is_summary or call.has_notes]
    if all(call.is_summary for _, call in noted):
        return [call for _, call in noted]
    found: list[ModelCall] = []
    last_sent = {tag: at for at, turn in enumerate(talk) for tag in _all_tags(turn)}
    for at, call in noted:
        # A router's words, or a title, are not sent again in a later turn.
        is_used = last_sent.get(call.key, 0) > at
        if at == len(talk) - 1:  # no later turn has come
            is_used = any(are_alike(call, other) for other in found)
        if call.is_summary or (is_used and _reads_history(call.prompt, talk[at])):
            found.append(call)
    return found


def asks_for_summary(prompt: Prompt, turn: Turn) -> bool:
    if prompt.forced_tool or prompt.json_schema or own_words(prompt) & _ASKS_FOR_A_NAME:
        return False
    ends = (message.text[:2000] + message.text[-500:] for message in prompt.messages)
    return _reads_history(prompt, turn) and any(map(_ASKS_FOR_SUMMARY.search, ends))


def _reads_history(prompt: Prompt, turn: Turn) -> bool:
    """A call that reads only the new question takes notes."""
    return bool(set(tags_of(prompt)) - {turn.key})


def _all_tags(turn: Turn) -> list[str]:
    tags = turn.tags if isinstance(turn, TaggedTurn) else []
    return [*tags, *(tag for c in side_calls(turn) if c.has_notes for tag in tags_of(c.prompt))]


def are_alike(one: ModelCall, other: ModelCall) -> bool:
    words, others = own_words(one.prompt), own_words(other.prompt)
    return len(words & others) > len(words | others) / 2


def covered(talk: Sequence[TaggedTurn], turn: TaggedTurn) -> set[str]:
    """The tags in the turn's prompt, and in the prompts of the side calls that it quotes."""
    return quoted_in(talk, set(turn.tags))


def quoted_in(talk: Sequence[TaggedTurn], tags: set[str]) -> set[str]:
    aside = {call.key: call for each in talk for call in side_calls(each)}
    while quoted := tags & aside.keys():
        tags.update(tag for key in quoted for tag in tags_of(aside.pop(key).prompt))
    return tags
