"""Does each message stand in the prompt once?"""

import re

from labsupport.checks.reading import LENGTH, Talk, every_prompt, persists
from labsupport.checks.report import Verdict, failed, likely, passed
from labsupport.checks.script import TaggedTurn, reply_marked
from labsupport.checks.trial import Trial
from labsupport.conversation import faults


def check(trial: Trial) -> Verdict:
    trial.talk_on(LENGTH)
    return passed("No message stood twice in a prompt.")


def review(trial: Trial) -> Verdict | None:
    for reading in every_prompt(trial):
        if faults.doubled(reading.placed):
            return _doubled(reading.talk)
        if faults.repeated_instructions(reading.talk):
            return failed(
                f"By the prompt of turn {len(reading.talk)}, a system message stood three times or "
                "more. It is added again on every turn.",
                likely(
                    "it is passed in with each question, and saved with it. Add it when the prompt "
                    "is built, as create_agent's system_prompt does"
                ),
            ).at(reading.talk[-1])
    talk = persists(trial, _pasted_twice)
    return _doubled(talk) if talk else None


def _doubled(talk: Talk) -> Verdict:
    return failed(
        f"In the prompt of turn {len(talk)}, a whole message stood more than once.",
        likely(
            "a message is saved twice, is saved before the history is read and then sent as well, "
            "or a node returns the whole list to a reducer that appends"
        ),
    ).at(talk[-1])


def _pasted_twice(talk: Talk) -> bool:
    *_, previous, now = talk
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
