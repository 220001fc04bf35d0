"""Find the tagged messages in a prompt, for the rules to judge.

History that is sent as messages is judged in every prompt. History that is pasted into a string
looks just like retrieved notes, so there a fault counts only if it follows the newest turns from
prompt to prompt. Notes do not: the small talk changes topic on every turn.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from amnesia_check.engine.script import TaggedTurn, Talk, reply_marked, tags_in, talks_in
from amnesia_check.model import Message
from amnesia_check.rules.fault import Fault, Turns
from amnesia_check.rules.matching import Key, Placed, Said, place

# The long conversation has this many turns, so that a retriever has more to choose from than it
# returns.
LENGTH = 31


@dataclass
class Reading:
    talk: Talk  # the session, up to the turn whose prompt is judged
    is_plain: bool  # no turn of the session was eventful
    messages: Sequence[Message]
    placed: Placed  # only messages that are one question or reply, and nothing else


def said_in(talk: Iterable[TaggedTurn]) -> list[Said]:
    parts = [(t, *part) for t in talk for part in (("user", t.key), ("assistant", t.mark))]
    return [Said(turn, role, tag, order) for order, (turn, role, tag) in enumerate(parts)]


def text_of(said: Said) -> str:
    return said.turn.text if said.role == "user" else reply_marked(said.key)


def first_in_each_talk(turns: Turns, judge: Callable[[Reading], Fault | None]) -> Iterator[Fault]:
    """A fault in a history recurs in every later prompt, so the first is enough."""
    for talk in talks_in(turns):
        if fault := next(filter(None, map(judge, _readings(talk))), None):
            yield fault


def _readings(whole: Talk) -> Iterator[Reading]:
    is_plain = not any(turn.is_eventful for turn in whole)
    talk = [turn for turn in whole if turn.answer]
    # The model passes a tool turn's words on, so a specialist may rightly be given them again.
    passed_on = {turn.key for turn in whole if turn.tools or turn.may_recur}
    said = [each for each in said_in(talk) if each.key and each.key not in passed_on]
    by_tag, known = {each.key: each for each in said}, dict[Message, Key]()
    for end, turn in enumerate(talk, 1):
        for message in turn.messages:
            if message not in known:  # a message recurs in prompt after prompt
                known[message] = message.role, _tag_if_whole(message, by_tag)
        before = [each for each in said if each.order < 2 * end - 1]
        placed = place([known[message] for message in turn.messages], before, turn.session)
        yield Reading(talk[:end], is_plain, turn.messages, placed)


def _tag_if_whole(message: Message, by_tag: dict[str, Said]) -> str:
    tags = tags_in(message.text)
    if message.role not in ("user", "assistant") or len(tags) != 1 or tags[0] not in by_tag:
        return ""
    before, found, _ = message.text.partition(text_of(by_tag[tags[0]]))
    # A time stamp or a name may stand in front. A label or a bullet makes it a note.
    return tags[0] if found and not re.search(r"[^\W\d]{4,}|^\s*[-*•]", before) else ""


def persists(turns: Turns, is_faulty: Callable[[Talk], bool]) -> Talk | None:
    """The longest plain talk up to a faulty prompt, if four of its last five prompts are faulty."""
    plain = [talk for talk in talks_in(turns) if not any(turn.is_eventful for turn in talk)]
    talk = [turn for turn in max(plain, key=len, default=[])[:LENGTH] if turn.answer]
    last_five = [talk[:end] for end in range(max(3, len(talk) - 4), len(talk) + 1)]
    faulty = list(filter(is_faulty, last_five))
    return faulty[-1] if len(faulty) >= 4 else None
