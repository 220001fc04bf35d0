"""The provider takes every prompt: the answer's, a summariser's and a specialist's."""

from collections.abc import Iterator
from itertools import pairwise

from amnesia_check.engine.long_turns import SHORT, is_stuck
from amnesia_check.engine.script import TaggedTurn, Talk, talks_in, without_ids
from amnesia_check.engine.summaries import are_alike
from amnesia_check.engine.transcript import ModelCall
from amnesia_check.rules.fault import Fault, Turns

_LARGER = "For a larger model, give --context-tokens."
_GUESSES = {
    "thinking_changed": "a reply is stored as less than it was, or the prompt before it is cut",
    "empty_message": "an empty message is stored, and sent again",
    "role_order": "a trim or a failed turn leaves the history in an order that is not allowed",
}


def prompts_are_accepted(turns: Turns) -> Iterator[Fault]:
    """Tool pairs have a rule of their own, which knows more of the cause."""
    for talk in talks_in(turns):
        for at, turn in enumerate(talk, 1):
            errors = [call.refusal for call in turn.calls if call.refusal and call.refusal.rule]
            errors = [error for error in errors if error.rule != "unpaired_tool_call"]
            if errors and (turn.repeats or turn).trouble != "empty_message":
                what = f"The provider refused a prompt of turn {at}. {without_ids(str(errors[0]))}"
                guess = _GUESSES.get(errors[0].rule, "the history is changed on its way")
                yield Fault(errors[0].rule, turn, what, guess=guess, lesson="05")
                break


def prompts_fit(turns: Turns) -> Iterator[Fault]:
    """A short turn that goes unanswered is for `still_answers`. This finds the other prompts."""
    for talk in talks_in(turns):
        for at, turn in enumerate(talk):
            is_short = turn.size <= SHORT and turn.trouble != "paste" and not turn.repeats
            if is_short and (turn.is_answered or turn.tools or turn.act):
                refused = (c for c in turn.calls if c.is_too_long)
                if call := next((c for c in refused if not _recovered(c, talk[at:])), None):
                    yield _too_long(turn, call)
                    break
        # One refusal may be how a bot learns that it must shorten its history.
        lost = [b for a, b in pairwise(talk) if _is_lost_to_length(a) and _is_lost_to_length(b)]
        if lost and not any(map(is_stuck, talk)):
            yield Fault(
                "context_exceeded",
                lost[0],
                f"A conversation of long turns outgrew the model's context of "
                f"{lost[0].context_tokens:,} tokens, and the model refused turn after turn.",
                guess="the prompt is limited by its messages and not its tokens, or the provider "
                "keeps what the bot has cut",
                lesson="15",
                advice=_LARGER,
            )


def _is_lost_to_length(turn: TaggedTurn) -> bool:
    return turn.size > SHORT and bool(turn.answer and turn.answer.is_too_long)


def _recovered(refused: ModelCall, talk: Talk) -> bool:
    """A bot may shorten a prompt only once it is refused."""
    calls = talk[0].calls[talk[0].calls.index(refused) + 1 :]
    calls += [call for turn in talk[1:] for call in turn.calls if talk[0].is_answered]
    if refused.prompt.messages[-1].role == "tool":  # it has the words of the result
        return any(not c.refusal and c.prompt.messages[-1].role == "tool" for c in calls)
    return any(not call.refusal and are_alike(call, refused) for call in calls)


def _too_long(turn: TaggedTurn, call: ModelCall) -> Fault:
    limit = f"the model's context of {turn.context_tokens:,} tokens"
    largest = max(call.prompt.messages, key=lambda message: len(message.text))
    if largest.role == "tool" and 2 * len(largest.text) > len(call.prompt.text):
        what = f"A tool's result of {len(largest.text):,} characters made a prompt outgrow {limit}."
        guess = "a result is stored and sent whole, however large it is"
        return Fault("result_exceeds_context", turn, what, guess=guess, lesson="15", advice=_LARGER)
    what = f"The prompt of a model call beside the answer's outgrew {limit}, and was refused."
    guess = "a summariser, a router or a specialist is sent the whole history"
    return Fault("side_call_exceeds_context", turn, what, guess=guess, lesson="15", advice=_LARGER)
