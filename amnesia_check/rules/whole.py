"""Nothing is cut: each message reaches every later prompt whole, once and in order.

A diagnosis cannot ask that of a stranger's bot, which may have a window. An exercise can.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from amnesia_check.engine.script import TaggedTurn, Talk, reply_marked, talks_in
from amnesia_check.engine.summaries import covered, side_calls
from amnesia_check.engine.tool_turns import results
from amnesia_check.model.prompt import unflatten
from amnesia_check.rules.answering import BUSY
from amnesia_check.rules.fault import Fault, Turns


class Part(NamedTuple):
    """A question, a tool's result or a reply."""

    turn: TaggedTurn
    kind: str
    text: str

    def name(self, talk: Talk) -> str:
        if self.turn is talk[-1]:
            return f"that turn's own {self.kind}"
        return f"the {self.kind} of turn {talk.index(self.turn) + 1}"


def parts_of(talk: Talk) -> list[Part]:
    """What the bot must keep of these turns. It need not keep a yes or a no, or half a reply."""
    parts = []
    for turn in talk:
        if not (turn.act or turn.repeats or _was_refused(turn)):
            parts.append(Part(turn, "question", turn.text))
        if turn.returned_calls and not turn.stopped:
            parts += [Part(turn, "result", text) for _, text in results(turn, [turn])]
            ending = f". {turn.reply_ending}" * bool(turn.reply_ending)
            parts.append(Part(turn, "reply", reply_marked(turn.mark) + ending))
    return parts


def _was_refused(turn: TaggedTurn) -> bool:
    """The customer was told that it failed. A turn that died in its tool may have had effects."""
    is_turned_away = not turn.calls and turn.beside and BUSY.search(turn.reply or "")
    return bool(is_turned_away or (turn.error and not turn.tools))


def history_is_whole(turns: Turns) -> Iterator[Fault]:
    return _in_each_prompt(turns, lambda talk, parts: parts)


def history_is_whole_or_summarised(turns: Turns) -> Iterator[Fault]:
    def unread(talk: Talk, parts: list[Part]) -> list[Part]:
        used = covered(talk, talk[-1])
        read = [c.prompt.text for turn in talk for c in side_calls(turn) if c.key in used]
        return [part for part in parts if not (read and _is_among(part.text, read))]

    for fault in _in_each_prompt(turns, unread):
        yield replace(fault, what=f"{fault.what} No summary was made from the whole of it.")


def newest_turn_is_whole(turns: Turns) -> Iterator[Fault]:
    """Under a budget, old turns may go. The turn before may not, nor a fact that is asked for."""

    def due(talk: Talk, parts: list[Part]) -> list[Part]:
        asked = [Part(told, f"{told.about} number", told.key) for told in talk[-1].asks]
        topics = [f"My {told.about} " for told in talk[-1].asks]
        asked += [part for part in parts if part.turn.is_bare and part.text.startswith((*topics,))]
        return [*asked, *(part for part in parts if part.turn in talk[-2:])]

    return _in_each_prompt(turns, due, in_order=False)


def window_is_exact(size: int, turns: Turns) -> Iterator[Fault]:
    """The store keeps so many messages. It may count the new question as one of them."""
    yield from _in_each_prompt(turns, lambda talk, parts: parts[-size:])
    for talk in talks_in(turns):
        sent = talk[-1].prompt.text if talk[-1].prompt else ""
        older = parts_of(talk[:-1])[:-size]
        if kept := next((p for p in older if not p.turn.about and p.text in sent), None):
            what = f"The prompt of turn {len(talk)} still held {kept.name(talk)}."
            yield Fault("limit_raised", talk[-1], f"{what} The shop's limit is {size} messages.")


def speakers_are_named(turns: Turns) -> Iterator[Fault]:
    for talk in talks_in(turns):
        said = {(m.role, m.text) for m in unflatten(talk[-1].messages)}
        for part in parts_of(talk[:-1])[:2] if talk[-1].answer else ():
            role = "user" if part.kind == "question" else "assistant"
            if not any(who == role and part.text in text for who, text in said):
                what = f"The prompt of turn {len(talk)} does not say who spoke {part.name(talk)}."
                yield Fault("no_speaker", talk[-1], what, "Send the history as messages.")


def missing_from(text: str, parts: Sequence[Part], talk: Talk, in_order: bool = True) -> str:
    """What is wrong with a text that should hold these parts, as the end of a sentence."""
    said = [part.text for part in parts]
    position = 0
    for part in parts:
        is_tagged = part.kind == "reply" or not (part.turn.is_bare or part.kind == "result")
        copies = text.count(part.text) if is_tagged else _copies_of_words(part.text, text)
        if copies < said.count(part.text):
            key = part.turn.mark if part.kind == "reply" else part.turn.key
            if is_tagged and key in text and not copies:
                return f"held {part.name(talk)} cut short or changed"
            return f"lacked {part.name(talk)}" + ", which was said twice" * bool(copies)
        if not in_order:
            continue
        # The model passes a tool turn's words on, so they may rightly stand twice.
        if is_tagged and not part.turn.tools and copies > said.count(part.text):
            return f"held {part.name(talk)} more often than it was said"
        if (found := text.find(part.text, position)) < 0:
            return f"held {part.name(talk)} in another order than it was said in"
        position = position if part.turn.held or part.turn.beside else found + 1
    return ""


def _copies_of_words(words: str, text: str) -> int:
    return len(re.findall(rf"(?<!\w){re.escape(words)}(?!\w)", text))


def _in_each_prompt(
    turns: Turns, due: Callable[[Talk, list[Part]], list[Part]], in_order: bool = True
) -> Iterator[Fault]:
    for whole in talks_in(turns):
        parts: list[Part] = []
        for at, turn in enumerate(whole, 1):
            talk, own = whole[:at], parts_of([turn])
            question = [part for part in own if part.kind == "question"]
            if question and not (turn.prompt or turn.error):
                yield Fault(
                    "not_sent", turn, f"Turn {at} got a reply, and never reached the model."
                )
                break
            if turn.prompt and not (turn.held or turn.beside):
                wanted = due(talk, parts + question)
                if wrong := missing_from(turn.prompt.text, wanted, talk, in_order):
                    yield Fault("not_whole", turn, f"The prompt of turn {at} {wrong}.")
                    break
            parts += own


def _is_among(text: str, read: list[str]) -> bool:
    """A bot may hand a long text over in pieces, and each cut may part one line."""
    lines, whole = text.splitlines(), {line for each in read for line in each.splitlines()}
    unread = (line for line in lines if not (line in whole or any(line in each for each in read)))
    return not any(islice(unread, min(len(lines) // 20, len(read)), None))
