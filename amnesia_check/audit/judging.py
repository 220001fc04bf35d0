"""The faults of a stored list of messages.

Nobody recorded what was said, so the work here is to tell which messages are one and the same, and
which reply is whose. The verdicts are those of rules/messages.py.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import cast

from amnesia_check.audit.stored import Stored
from amnesia_check.audit.thread import Thread, counted
from amnesia_check.model import Message, ToolCall
from amnesia_check.model.refusals import unpaired
from amnesia_check.rules import messages as faults

_ONE_TURN = ["user", "assistant"]
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def absent(messages: Sequence[Stored], others: Sequence[Stored]) -> list[Stored]:
    return [messages[at] for at in absent_at(messages, others)]


def absent_at(messages: Sequence[Stored], others: Sequence[Stored]) -> list[int]:
    """The places of those that `others` lacks. A second "yes" with no id is another message."""

    def numbered(some: Sequence[Stored]) -> Iterable[tuple[Stored, int]]:
        copies = Counter[Stored]()
        for message in some:
            copies[message] += not message.id
            yield message, copies[message]

    if messages[: len(others)] == others:  # as in most steps, so a long story stays quick
        rest = range(len(others), len(messages))
        return [at for at in rest if not messages[at].id or messages[at] not in others]
    own = list(numbered(messages))
    gone = set(faults.missing(own, numbered(others)))
    return [at for at, each in enumerate(own) if each in gone]


def as_prompt(messages: Sequence[Stored]) -> Sequence[Message]:
    return cast(Sequence[Message], messages)


def _last_but_results(messages: Sequence[Stored]) -> int:
    return next((at for at in reversed(range(len(messages))) if messages[at].role != "tool"), 0)


def open_calls(messages: Sequence[Stored]) -> list[ToolCall]:
    """The calls at the very end, which a turn that goes on would still answer."""
    return unpaired(as_prompt(messages)).get(_last_but_results(messages), [])


def note_unpaired(
    thread: Thread,
    messages: Sequence[Stored],
    may_be_open: bool = False,
    gets_results: bool = False,
    form: str = "{}",
) -> None:
    """With `gets_results`, the bot's next turn gives each open call a result."""
    if not any(message.tool_calls or message.role == "tool" for message in messages):
        return
    found = unpaired(as_prompt(messages))
    if may_be_open:
        found.pop(_last_but_results(messages), None)
    # A provider that has answered since has taken the prompt, so something mends it on its way.
    answered = max((at for at, m in enumerate(messages) if m.is_a_providers), default=0)
    refused = {
        at: calls for at, calls in found.items() if at >= answered and not (calls and gets_results)
    }
    if found and not refused:
        thread.set_apart("kept_working")
    for at, calls in islice(refused.items(), 1):
        names = tuple(dict.fromkeys(call.name for call in calls))
        what = "is a result with no call"
        what = f"calls {', '.join(names)}, and no result follows" if calls else what
        more = f" (and {len(found) - 1} more like it)" * (len(found) > 1)
        evidence = f"Message {at + 1} {what}{more}. A provider refuses such a prompt."
        thread.note("unanswered_tool_call", form.replace("{}", evidence), tools=names)


def parted(messages: Sequence[Stored]) -> str | None:
    """A question with no reply is a failed turn. It takes a reply too many to show a shuffle."""
    said: list[tuple[int, str]] = []  # a turn is known by the place of its question
    waiting: list[int] = []
    for at, message in enumerate(messages):
        last_three = [role for _, role in said[-3:]]
        if message.role == "user":
            if last_three == ["assistant", *_ONE_TURN]:
                waiting.clear()  # a whole turn has passed since
            waiting.append(at)
            said.append((at, "user"))
        elif message.role == "assistant" and not message.tool_calls:
            if waiting:
                said.append((waiting.pop(), "assistant"))
            elif last_three in (_ONE_TURN, ["assistant", *_ONE_TURN]):
                return None  # this bot answers in several messages
    if not (turns := faults.parted(said)):
        return None
    return (
        f"Another turn stands between a question and its reply in {counted(len(turns), 'place')}, "
        f"from message {min(turns) + 1} on. Most likely two turns saved at once."
    )
