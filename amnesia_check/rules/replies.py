"""A reply answers this turn's question, and only the model's words go back as the assistant's."""

import re
from collections.abc import Iterator

from amnesia_check.engine.script import (
    FIRST_WORD,
    TaggedTurn,
    Talk,
    tags_in,
    talks_in,
    without_ids,
)
from amnesia_check.engine.summaries import covered
from amnesia_check.engine.troubles import OVERLOADED
from amnesia_check.rules.fault import Fault, Turns

_EVERY_TOKEN = "every model call of the run is streamed, and not only the one that answers"
_RUN_TOGETHER = re.compile(rf"with thanks[^.]*\.{FIRST_WORD} under")


def replies_are_fresh(turns: Turns) -> Iterator[Fault]:
    for talk in talks_in(turns):
        found = (_stale(talk, at) or _mixed(talk[at], at) for at in range(len(talk)))
        if fault := next(filter(None, found), None):
            yield fault


def questions_are_sent(turns: Turns) -> Iterator[Fault]:
    for talk in talks_in(turns):
        for at, turn in enumerate(talk):
            answers_a_pause = at and talk[at - 1].paused is not None
            if turn.is_bare or answers_a_pause or not turn.returned_calls or turn.holds(turn):
                continue
            if turn.key not in covered(talk, turn):
                what = f"The model answered turn {at + 1} from a prompt that lacked its question."
                guess = "a trim drops a message that is larger than its limit, also the newest"
                yield Fault("question_not_sent", turn, what, guess=guess, lesson="04")
                break


def repeated_words_are_kept(turns: Turns) -> Iterator[Fault]:
    for talk in talks_in(turns):
        for first, second, later in zip(talk, talk[1:], talk[2:], strict=False):
            is_repeated = first.text == second.text and not (second.repeats or second.act)
            is_due = is_repeated and {first.mark, second.mark} <= set(later.tags)
            if is_due and sum(m.text.count(first.text) for m in later.messages) == 1:
                what = "The same words were said twice, and a later prompt held them once."
                guess = "messages are told apart by their text, or get an id made from it"
                yield Fault("repeat_dropped", later, what, guess=guess, lesson="06")


def only_the_model_speaks_for_it(turns: Turns) -> Iterator[Fault]:
    """A fixed sentence of the bot's own, such as a stand-in for a reply, does no harm."""
    for talk in talks_in(turns):
        results = {run.said[-40:] for turn in talk for run in turn.runs if run.said.strip()}
        read: set[str] = set()
        for turn in talk:
            new = {m.text for m in turn.messages if m.role == "assistant"} - read
            read |= new
            if words := min(filter(None, (_foreign(text, results) for text in new)), default=""):
                what = f"A prompt gave the assistant {words} as its own words."
                guess = "what the customer was shown is saved, and not the model's message"
                yield Fault("foreign_words", turn, what, guess=guess, lesson="05")
                break


def _foreign(text: str, results: set[str]) -> str:
    if OVERLOADED in text:
        return "the provider's error"
    if any(f"{result}{FIRST_WORD} under" in text for result in results):
        return "a tool's result"
    return "the reply to another call" if _RUN_TOGETHER.search(text) else ""


def _stale(talk: Talk, at: int) -> Fault | None:
    """A retry, or text while a call waits, may rightly get what was said before."""
    turn = talk[at]
    if turn.returned_calls or turn.repeats or turn.act or any(t.tools for t in talk[: at + 1]):
        return None
    shown = set(tags_in(turn.reply or ""))
    if any(each.key in shown for each in talk[:at]):
        return None  # the bot returns the whole conversation
    if old := next((n for n, each in enumerate(talk[:at], 1) if each.mark in shown), None):
        what = f"The reply to turn {at + 1} was the model's answer to turn {old}."
        guess = "a cache is keyed on the question, or the newest stored reply is returned"
        return Fault("stale_reply", turn, what, guess=guess, lesson="08")
    return None


def _mixed(turn: TaggedTurn, at: int) -> Fault | None:
    """Parts that the bot has set apart, as in the fields of JSON, may be meant for the customer."""
    calls, reply = turn.returned_calls, turn.reply or ""
    if turn.stopped or not calls[1:]:
        return None
    for side in calls[:-1]:
        start, end = sorted(reply.find(call.key) for call in (side, calls[-1]))
        is_one_text = not re.search(r"""["']""", reply[start:end])
        lines = [_envelope(reply, call.key) for call in (side, calls[-1])]
        is_one_stream = lines[0] == lines[1] and "\n" in reply[start:end] and "{" in lines[0]
        if is_one_stream or _RUN_TOGETHER.search(reply) or (is_one_text and side.is_summary):
            other = "a summary" if side.is_summary else "the words of another model call"
            what = f"The reply to turn {at + 1} showed the customer {other}, beside the answer."
            lesson = "15" if side.is_summary else "14"
            return Fault("other_call_in_reply", turn, what, guess=_EVERY_TOKEN, lesson=lesson)
    return None


def _envelope(reply: str, mark: str) -> str:
    """What the stream's event round a mark says, beside our words and its ids."""
    line = next((line for line in reply.splitlines() if mark in line), "")
    return re.sub(r"\d+", "", without_ids(line))
