"""The session still answers, whatever has happened in it."""

import re
from collections.abc import Iterator

from amnesia_check.engine.long_turns import SHORT, is_stuck
from amnesia_check.engine.script import TaggedTurn, Talk, talks_in
from amnesia_check.engine.tool_turns import has_result
from amnesia_check.engine.troubles import NOT_CLEARED, OF_A_CALL, TROUBLES
from amnesia_check.rules.fault import Fault, Turns, crash
from amnesia_check.rules.tools import after_tool

_NOT_RELEASED = (
    "the turn gives up its lock or mends its history only when the stream runs to its end"
)
BUSY = re.compile(r"busy|lock|timeout|timed out|in progress|try again|\b(409|423|429)\b", re.I)


def still_answers(turns: Turns) -> Iterator[Fault]:
    for talk in talks_in(turns):
        plain = (
            at for at, turn in enumerate(talk) if not (turn.tools or turn.is_bare or turn.trouble)
        )
        found = (_fault(talk, at) for at in plain if not talk[at].is_answered)
        if fault := next(filter(None, found), None):
            yield fault


def silence(turn: TaggedTurn) -> str:
    """What a turn did in place of answering."""
    if turn.error and turn.error.startswith("Timeout: the bot"):
        return f"hung. {turn.error}"
    if turn.calls and not turn.error:
        return "got no answer from the model."
    return f"raised {turn.error}" if turn.error else "never called the model."


def awaits_a_dead_lock(turn: TaggedTurn) -> bool:
    """A killed process may hold a lock until that expires, which the checker cannot wait for."""
    is_busy = BUSY.search(turn.error or turn.reply or "")
    return turn.after == "kill" and not (turn.trouble or turn.calls) and bool(is_busy)


def _fault(talk: Talk, at: int) -> Fault | None:
    turn, earlier = talk[at], talk[:at]
    is_too_long = any(call.is_too_long for call in turn.calls)
    if awaits_a_dead_lock(turn) or (turn.in_long_talk and not is_stuck(turn)):
        return None
    if turn.after and (turn.error or turn.calls or not _may_wait(earlier)):
        guess = TROUBLES[turn.after].cure if turn.after in TROUBLES else NOT_CLEARED
        return Fault("stuck", turn, f"The next plain turn {silence(turn)}", guess=guess)
    if is_too_long or (turn.in_long_talk and not any(each.tools for each in earlier)):
        return _after_long_turns(turn, earlier)
    if used := next((each for each in reversed(earlier) if each.tools), None):
        return _after_tool(used, turn, talk[at + 1 :])
    if any(each.stopped for each in earlier):
        return Fault("stuck", turn, f"The next turn {silence(turn)}", guess=_NOT_RELEASED)
    if any(each.has_odd_text for each in [*earlier, turn]):
        return Fault("stuck", turn, f"Turn {at + 1} {silence(turn)}", lacks="an answer")
    return None


def _may_wait(talk: Talk) -> bool:
    """For an approval, during which a bot need not call the model."""
    used = (turn for turn in talk if turn.tools and not (turn.error or has_result(turn)))
    return any(turn.paused is not None or turn.trouble not in OF_A_CALL for turn in used)


def _after_tool(used: TaggedTurn, turn: TaggedTurn, later: Talk) -> Fault | None:
    may_be_waiting = later or not (used.error or has_result(used))
    if may_be_waiting and not turn.error:
        return None
    what = f"{after_tool(used)} The next plain turn {silence(turn)}"
    lesson = "14" * (used.paused is not None)
    return Fault("stuck", turn, what, guess=NOT_CLEARED, lesson=lesson)


def _after_long_turns(turn: TaggedTurn, earlier: Talk) -> Fault:
    if any(call.refusal for call in turn.calls):
        return Fault(
            "context_exceeded",
            turn,
            f"A conversation{' of long turns' * turn.in_long_talk} outgrew the model's context of "
            f"{turn.context_tokens:,} tokens. The model then refused even a short turn.",
            "Nothing keeps the prompt within the context, so this session can never work again. "
            "Trim or summarise by tokens.",
            advice="For a larger model, give --context-tokens.",
            lesson="15",
        )
    if turn.error and all(each.size <= SHORT for each in earlier):
        return crash(turn, turn.error)
    what = f"After a conversation of long turns, even a short turn {silence(turn)}"
    guess = "the history has passed a limit of the bot's own, and nothing shortens it"
    return Fault("stuck", turn, what, guess=guess)
