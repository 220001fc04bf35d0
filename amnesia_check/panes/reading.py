"""Find what was said in a prompt or a store, by its words, for the fault functions to judge."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from amnesia_check.model.prompt import Message, unflatten
from amnesia_check.rules.matching import Placed, Said, place

NOBODY = "\0"  # the key of a message that nobody said
_TIME_STAMP = re.compile(r"^[\[(]?\d[\d :./TZ+-]{3,32}[\])]?:? ")
_MASK = re.compile(r"\[[A-Za-z_ ]{3,40}\]|<[\w :]{3,40}>|[*•#X]{3,}(?:[ -][*•#X]{3,})*|REDACTED")


@dataclass
class Part:
    message: Message
    section: int  # 0 for a message of its own; a pasted string has one for each heading in it
    key: str = NOBODY
    is_masked: bool = False


def read(messages: Sequence[Message], said: list[Said], session: str) -> tuple[list[Part], Placed]:
    # A bot may store the model's words, and return them changed.
    keys = {s.turn.answer.key: s.key for s in said if s.role == "assistant" and s.turn.answer}
    keys |= {each.key: each.key for each in said}
    asked = [each.key for each in said if each.role == "user" and each.turn.session == session]
    parts = list(_parts(messages, keys))
    for part in parts:
        role, text = part.message.role, part.message.text.strip()
        if role not in ("system", "tool") and (text or not part.message.tool_calls):
            part.key = keys[text] if text in keys else keys.get(_TIME_STAMP.sub("", text), NOBODY)
            if part.key == NOBODY and _MASK.search(text):
                part.key = _unmasked(text, role, said, session)
                part.is_masked = part.key != NOBODY
    if asked and any(part.section for part in parts):
        _set_notes_aside(parts, asked)
        _find_question_said_again(parts, asked[-1])
    return parts, place([(part.message.role, part.key) for part in parts], said, session)


def _parts(messages: Sequence[Message], keys: dict[str, str]) -> Iterator[Part]:
    section = 0
    for whole in messages:
        is_one = whole.text.strip() in keys or whole.tool_calls or whole.tool_call_id
        pasted = [whole] if is_one else unflatten([whole])
        if pasted == [whole]:
            yield Part(whole, 0)
            continue
        section += 1
        for message in pasted:
            # What follows a pasted message, such as a heading, has no label of its own.
            ends = (found.start() for found in re.finditer(r"\n", message.text[:20_000]))
            end = max((at for at in ends if message.text[:at].strip() in keys), default=0)
            if message.role == "system" or message.text in keys or not end:
                yield Part(message, section)
            else:
                yield Part(Message(message.role, message.text[:end].strip()), section)
                section += 1
                yield Part(Message("system", message.text[end:].strip()), section)


def _unmasked(text: str, role: str, said: list[Said], session: str) -> str:
    """The message of which `text` is a copy with some parts hidden."""
    first, *middle, last = _MASK.split(text)
    if re.search(r"\w", "".join([first, *middle, last])):
        for each in sorted(reversed(said), key=lambda each: each.turn.session != session):
            fits = each.key.startswith(first) and each.key.endswith(last)
            if each.role == role and fits and all(piece in each.key for piece in middle):
                return each.key
    return NOBODY


def _set_notes_aside(parts: list[Part], asked: list[str]) -> None:
    """Retrieved turns that are pasted beside the history are neither doubles nor out of order."""
    own, sections = set(asked), []
    for number, group in groupby(parts, lambda part: part.section):
        members = list(group)
        if members[-1] is parts[-1] and members[-1].key == asked[-1]:
            members.pop()
        questions = [part.key for part in members if part.key in own]
        newest = (asked[-len(questions) :], asked[-len(questions) - 1 : -1])
        sections.append((number, members, bool(questions) and questions in newest))
    if any(is_history for *_, is_history in sections):
        for number, members, is_history in sections:
            for part in members if number and not is_history else ():
                part.key = NOBODY


def _find_question_said_again(parts: list[Part], question: str) -> None:
    """As in "Human: Where is it?" at the end of the history, and then "Question: Where is it?"."""
    if len(parts) > 1 and parts[-2].key == question and parts[-2].section:
        line = parts[-1].message.text.partition("\n")[0]
        if parts[-1].section and line.endswith(f": {question}"):
            parts[-1] = Part(Message("user", question), parts[-1].section, question)
