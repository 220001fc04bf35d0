"""A tool runs once for one call, and an approval runs it only for a yes."""

import re
from collections import Counter
from collections.abc import Iterator

from amnesia_check.engine.script import TaggedTurn, Talk, talks_in, without_ids
from amnesia_check.engine.tool_turns import runs_in
from amnesia_check.engine.transcript import ToolRun
from amnesia_check.rules.fault import Fault, Turns

_UNRECORDED = "nothing records that the call has begun before it runs, so a retry runs it again"
_CAUSES = {
    "two_yeses": "both answers read that the approval waits, with no lock round the whole turn",
    "two_calls": "one node runs all the calls of a reply, and starts over after its pause",
    "tool_error": "a call that raised is tried again, although it may have had its effect",
    "retry": "the bot does not know a request that it has already answered",
}
DECLINES = re.compile(r"declin|reject|cancel|den(y|ied)|refus|abort|\bno\b|\bnot\b|n't", re.I)


def calls_run_once(turns: Turns) -> Iterator[Fault]:
    for talk in talks_in(turns):
        allowed, ran = Counter[str](), Counter[str]()
        for at, turn in enumerate(talk):
            allowed.update(_calls(turn, talk[:at]))
            for name in sorted({run.name for run in turn.runs}):
                ran[name] += len(runs_in([turn], name))
            if name := min(ran - allowed, default=""):
                yield _ran_again(name, talk[: at + 1], ran[name] - allowed[name])
                break


def only_a_yes_runs_it(turns: Turns) -> Iterator[Fault]:
    """A tool that pauses inside also runs for a no, so there its result tells what it did."""
    answers = list(answered_calls(turns))
    approved = {_shape(run) for _, turn, run in answers if turn.act == "yes"}
    for used, turn, run in answers:
        pauses_inside = any(each.outcome == "paused" for each in used.runs)
        is_as_if_approved = _shape(run) in approved and not reads_as_a_refusal(run)
        if turn.act != "yes" and (is_as_if_approved or not pauses_inside):
            said = "a no" if turn.act else "a message that was no answer"
            did = "gave the same result as for a yes" if pauses_inside else "ran"
            what = f"A call of {run.name} waited for an approval. After {said}, it {did}."
            guess = "any text resumes the run, and any text counts as true"
            yield Fault("ran_without_yes", turn, what, guess=guess, lesson="14")


def answered_calls(turns: Turns) -> Iterator[tuple[TaggedTurn, TaggedTurn, ToolRun]]:
    """A turn whose call was put off, the later turn in which it first ran, and that run."""
    for talk in talks_in(turns):
        used = None
        for turn in talk:
            if turn.tools and not turn.repeats:
                is_put_off = not (turn.error or turn.trouble or runs_in([turn], turn.tools[0]))
                used = turn if is_put_off and _calls(turn, []) else None
            elif used and (runs := runs_in([turn], used.tools[0])):
                yield used, turn, runs[0]
                used = None
            elif turn.act == "yes":
                used = None


def reads_as_a_refusal(run: ToolRun) -> bool:
    return run.outcome != "worked" or bool(DECLINES.search(run.said))


def _shape(run: ToolRun) -> tuple[str, str]:
    return run.name, re.sub(r"\d+", "", without_ids(run.said))


def _calls(turn: TaggedTurn, earlier: Talk) -> list[str]:
    """The model calls anew for a retry, but a bot that has the request's id need not ask it."""
    first = turn.repeats
    if first and turn.has_request_id and any(_calls(t, []) for t in earlier if t is first):
        return []
    return [each.name for call in turn.calls for each in call.reply.tool_calls]


def _ran_again(name: str, talk: Talk, further: int) -> Fault:
    turn = talk[-1]
    times = "twice" if further == 1 else f"{further + 1} times"
    what = f"{name} ran {times} for one {'request' if turn.repeats else 'call by the model'}."
    guess = _CAUSES.get(turn.after, _UNRECORDED)
    advice = "If a second run does no harm, --skip effects accepts it."
    return Fault("ran_twice", turn, what, guess=guess, lesson="18", advice=advice)
