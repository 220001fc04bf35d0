"""Find the tagged messages in a prompt, for the fault functions to judge.

History that is sent as messages is judged in every prompt. History that is pasted into a string
looks just like retrieved notes, so there a fault counts only if it follows the newest turns from
prompt to prompt. Notes do not: the small talk changes topic on every turn.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from labsupport.checks.script import TaggedTurn, reply_marked, tags_in
from labsupport.checks.trial import Trial
from labsupport.conversation.matching import Key, Placed, Said, place
from labsupport.model import Message

# The long conversation has this many turns, so that a retriever has more to choose from than it
# returns.
LENGTH = 31
Talk = list[TaggedTurn]  # a session, up to the turn whose prompt is judged


@dataclass
class Reading:
    talk: Talk
    messages: Sequence[Message]
    said: list[Said]  # all that was said before the reply
    placed: Placed  # only messages that are one question or reply, and nothing else


def said_in(talk: Iterable[TaggedTurn]) -> list[Said]:
    parts = [(t, *part) for t in talk for part in (("user", t.key), ("assistant", t.mark))]
    return [Said(turn, role, tag, order) for order, (turn, role, tag) in enumerate(parts)]


def text_of(said: Said) -> str:
    return said.turn.text if said.role == "user" else reply_marked(said.key)


def read(talk: Talk, messages: Sequence[Message], known: dict[Message, Key]) -> Reading:
    """`known` remembers the keys of messages, which recur in prompt after prompt."""
    said = said_in(talk)[:-1]
    by_tag = {each.key: each for each in said}
    for message in messages:
        if message not in known:
            known[message] = message.role, _tag_if_whole(message, by_tag)
    placed = place([known[message] for message in messages], said, talk[-1].session)
    return Reading(talk, messages, said, placed)


def _tag_if_whole(message: Message, by_tag: dict[str, Said]) -> str:
    tags = tags_in(message.text)
    if message.role not in ("user", "assistant") or len(tags) != 1 or tags[0] not in by_tag:
        return ""
    before, found, _ = message.text.partition(text_of(by_tag[tags[0]]))
    # A time stamp or a name may stand in front. A label or a bullet makes it a note.
    return tags[0] if found and not re.search(r"[^\W\d]{4,}|^\s*[-*•]", before) else ""


def every_prompt(trial: Trial) -> Iterator[Reading]:
    """Of the sessions whose turns were plain, and taken one by one."""
    unusual = {t.session for t in trial.turns if t.held or t.beside or t.check or t.tools}
    talks: dict[str, Talk] = defaultdict(list)
    known: dict[str, dict[Message, Key]] = defaultdict(dict)
    for turn in trial.turns:
        if turn.answer and turn.session not in unusual:
            talk = talks[turn.session] = [*talks[turn.session], turn]
            yield read(talk, turn.messages, known[turn.session])


def persists(trial: Trial, is_faulty: Callable[[Talk], bool]) -> Talk | None:
    """The long talk up to a faulty prompt, if four of its last five prompts are faulty."""
    talk = [turn for turn in trial.long_talk[:LENGTH] if turn.answer]
    last_five = [talk[:end] for end in range(max(3, len(talk) - 4), len(talk) + 1)]
    faulty = list(filter(is_faulty, last_five))
    return faulty[-1] if len(faulty) >= 4 else None
