"""A tool that ran more than once for one question, with the same arguments.

Only a stored result shows that a tool ran. One that is an error shows nothing, but for the result
that our snippets give a call whose outcome is unknown.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from amnesia_check.audit.branches import Branch
from amnesia_check.audit.checkpoints import Checkpoint, Tree
from amnesia_check.audit.judging import absent_at
from amnesia_check.audit.scan import Scan
from amnesia_check.audit.stored import Stored
from amnesia_check.audit.thread import Thread
from amnesia_check.model import ToolCall

_UNKNOWN = "outcome is unknown"
_HANDOFFS = "transfer_to_", "transfer_back_to_"  # the usual names, between agents


class Run(NamedTuple):
    at: int  # the place of its result
    turn: int
    question: str
    call: ToolCall
    result: Stored


Repeats = list[list[Run]]


def _runs(messages: Sequence[Stored]) -> Iterator[Run]:
    """A question that comes again before it has a reply is a retry, or a double click."""
    turn, question, is_answered, calls = 0, "", True, dict[str | None, ToolCall]()
    for at, message in enumerate(messages):
        if message.role == "user" and (is_answered or message.text != question):
            turn, question, is_answered = at, message.text, False
        is_answered |= message.is_reply
        calls.update((call.id, call) for call in message.tool_calls)
        if message.role == "tool" and message.tool_call_id in calls:
            call = calls[message.tool_call_id]
            if not message.is_error or _UNKNOWN in message.text:
                yield Run(at, turn, question, call, message)


def _repeats(runs: Iterable[tuple[Hashable, Hashable, Run]]) -> Repeats:
    """From each run's question, what tells it from a copy of itself, and the run."""
    alike: dict[Hashable, dict[Hashable, Run]] = defaultdict(dict)
    for question, identity, run in runs:
        alike[question, run.call.name, run.call.arguments][identity] = run
    return [list(some.values()) for some in alike.values() if len(some) > 1]


def repeated(messages: Sequence[Stored]) -> Repeats:
    if sum(message.role == "tool" for message in messages) < 2:
        return []
    return _repeats((r.turn, (r.call.id, r.result.id), r) for r in _runs(messages))


def across(tree: Tree, branches: list[Branch]) -> Repeats:
    """On a dead branch, or in two of the turns that leave one checkpoint."""
    found, sides = Repeats(), dict[str | None, dict[str, Checkpoint]]()
    for branch in (b for b in branches if any(message.role == "tool" for message in b.said)):
        new = set(branch.said)
        found += [runs for runs in repeated(branch.tip.messages) if runs[-1].result in new]
        ends = sides.setdefault(branch.fork, {})
        ends[branch.ids[0]] = branch.tip
        if branch.rival and (rival := tree.load(tree.end_of_run(branch.rival))):
            ends.setdefault(branch.rival, rival)
    for fork, ends in sides.items():
        before = start.messages if (start := tree.load(fork)) else []
        runs = ((run, end) for end in ends.values() for run in _of_first_turn(end.messages, before))
        found += _repeats((run.question, _identity(run, end), run) for run, end in runs)
    return found


def _of_first_turn(messages: list[Stored], before: list[Stored]) -> Iterator[Run]:
    new = absent_at(messages, before)
    end = next((at for at in new if messages[at].is_reply), len(messages))
    return (run for run in _runs(messages[:end]) if run.at in new)


def _identity(run: Run, end: Checkpoint) -> Hashable:
    if "one_turn" in end.metadata and not end.is_a_repair:  # it runs no call a second time
        return run.call.id
    # Both sides of a DeltaChannel are rebuilt from the write that was stored first.
    return run.call.id, end.id if end.has_deltas or not run.result.id else run.result.id


def _may_repeat(call: ToolCall, scan: Scan) -> bool:
    is_a_handoff = call.name.startswith(_HANDOFFS) and call.arguments == "{}"
    return is_a_handoff or call.name in scan.may_repeat


def note(thread: Thread, repeats: Repeats, scan: Scan) -> None:
    if not (repeats := [runs for runs in repeats if not _may_repeat(runs[0].call, scan)]):
        return

    def told(runs: list[Run]) -> str:
        verb = "may have run" if any(run.result.is_error for run in runs) else "ran"
        return f"{runs[0].call.name} {verb} {'twice' if len(runs) == 2 else f'{len(runs)} times'}"

    what = ", and ".join(dict.fromkeys(map(told, repeats)))
    calls = {(runs[0].call.name, runs[0].call.arguments): runs[0].call for runs in repeats}
    thread.note(
        "tool_ran_twice",
        f"For one question and with the same arguments, {what}.",
        tools=tuple(dict.fromkeys(name for name, _ in calls)),
        calls=tuple(calls.values()),
    )
