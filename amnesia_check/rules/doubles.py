"""Nothing doubles: each message stands in the prompt once."""

import re
from collections.abc import Iterator

from amnesia_check.engine.script import TaggedTurn, Talk, reply_marked
from amnesia_check.rules import messages
from amnesia_check.rules.fault import Fault, Turns
from amnesia_check.rules.reading import Reading, first_in_each_talk, persists


def nothing_doubles(turns: Turns) -> Iterator[Fault]:
    yield from first_in_each_talk(turns, _fault_in)
    if talk := persists(turns, _pasted_twice):
        yield _doubled(talk)
    yield from _answered_twice(turns)


def _answered_twice(turns: Turns) -> Iterator[Fault]:
    for at, retry in enumerate(turns):
        if (first := retry.repeats) and retry.has_request_id and not first.act:
            marks = {
                each.mark for each in (first, retry) if each.returned_calls and not each.stopped
            }
            later = (turn for turn in turns[at + 1 :] if turn.session == retry.session)
            if len(marks) == 2 and (turn := next((t for t in later if marks <= set(t.tags)), None)):
                what = (
                    "A request came again with its id, and a later prompt held two replies to it."
                )
                guess = "the bot does not look for a stored reply to that id"
                yield Fault("answered_twice", turn, what, guess=guess, lesson="03")


def _fault_in(reading: Reading) -> Fault | None:
    talk = reading.talk
    if messages.doubled(reading.placed):
        return _doubled(talk)
    if reading.is_plain and messages.repeated_in_prompts(talk):
        return Fault(
            "repeated_instructions",
            talk[-1],
            f"By the prompt of turn {len(talk)}, a system message stood three times or more. It "
            "is added again on every turn.",
            guess="it is passed in with each question, and saved with it. Add it when the prompt "
            "is built, as create_agent's system_prompt does",
        )
    return None


def _doubled(talk: Talk) -> Fault:
    guess = (
        "a message is saved twice, is saved before the history is read and then sent as well, or a "
        "node returns the whole list to a reducer that appends"
    )
    if any(turn.repeats or any(call.refusal for call in turn.calls) for turn in talk):
        guess = "the first attempt saved the question, and its retry saves it again"
    what = f"In the prompt of turn {len(talk)}, a whole message stood more than once."
    return Fault("doubled_message", talk[-1], what, guess=guess, lesson="06")


def _pasted_twice(talk: Talk) -> bool:
    *_, previous, now = talk
    if previous.is_bare or now.is_bare:  # such words may really have been said twice
        return False
    copies = [_labels(now, text) for text in (previous.text, reply_marked(previous.mark))]
    # A structured reply has our text in each of its fields, so there only the question tells.
    asked = previous.prompt
    telling = copies[:1] if asked and (asked.json_schema or asked.forced_tool) else copies
    if all(len(found) > 1 for found in copies) or any(len(c) > len(set(c)) for c in telling):
        return True
    # The new question, once as the end of the history and once more after it.
    ending = [previous.mark, now.key, now.key]
    return now.tags[-3:] == ending and _labels(now, now.text)[:1] == copies[0][-1:]


def _labels(turn: TaggedTurn, text: str) -> list[tuple[str, str]]:
    """For each copy of `text` in the prompt: the role, and the label in front of it."""
    return [
        (message.role, re.sub(r"\d", "", re.split(r"\n|\\n|[{(]", before[-80:])[-1]))
        for message in turn.messages
        for before in message.text.split(text)[:-1]
    ]
