"""The faults of a stored list of messages.

Nobody recorded what was said, so the work here is to tell which messages are one and the same, and
which reply is whose. The verdicts are those of rules/messages.py.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import cast

from amnesia_check.audit.records import Stored
from amnesia_check.audit.thread import counted, in_turns
from amnesia_check.model import Message, ToolCall
from amnesia_check.model.refusals import unpaired
from amnesia_check.rules import messages as faults

_ONE_TURN = ["user", "assistant"]
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def absent(messages: Sequence[Stored], others: Sequence[Stored]) -> list[Stored]:
    """Those that `others` lacks. A second "yes" with no id is another message than the first."""

    def numbered(some: Sequence[Stored]) -> Iterable[tuple[Stored, int]]:
        copies = Counter[Stored]()
        for message in some:
            copies[message] += not message.id
            yield message, copies[message]

    return [message for message, _ in faults.missing(numbered(messages), numbered(others))]


def _as_prompt(messages: Sequence[Stored]) -> tuple[Message, ...]:
    return cast(tuple[Message, ...], tuple(messages))


def _last_but_results(messages: Sequence[Stored]) -> int:
    return next((at for at in reversed(range(len(messages))) if messages[at].role != "tool"), 0)


def open_calls(messages: Sequence[Stored]) -> list[ToolCall]:
    """The calls at the very end, which a turn that goes on would still answer."""
    return unpaired(_as_prompt(messages)).get(_last_but_results(messages), [])


def unanswered(messages: Sequence[Stored], but_the_last: bool = False) -> str | None:
    found = unpaired(_as_prompt(messages))
    if but_the_last:
        found.pop(_last_but_results(messages), None)
    for at, calls in found.items():
        names = ", ".join(dict.fromkeys(call.name for call in calls))
        what = f"calls {names}, and no result follows" if calls else "is a result with no call"
        more = f" (and {len(found) - 1} more like it)" * (len(found) > 1)
        return f"Message {at + 1} {what}{more}. A provider refuses such a prompt."
    return None


def doubled(messages: Sequence[Stored], is_history: bool = False) -> str | None:
    if copies := _copies_by_id(messages):
        return f"It holds {counted(copies, 'surplus copy')} of messages, with the same ids."
    if copies := _copies_of_turns(messages, is_history) or is_history * _copies_of_replies(
        messages
    ):
        return f"Turns are stored again, word for word: it holds {counted(copies, 'surplus copy')}."
    if copies := _copies_of_instructions(messages):
        return f"A system message is stored {copies} times. It is added again with each turn."
    return None


def _copies_by_id(messages: Sequence[Stored]) -> int:
    ids = [message.id for message in messages if message.id]
    if len(set(ids)) == len(ids):
        return 0
    # A canned reply keeps its id from turn to turn, so a reply counts with its question.
    asked: Stored | None = None
    keys = []
    for message in messages:
        asked = message if message.role == "user" else asked
        if message.id and message.role != "system":
            keys.append((asked, message))
    questions = Counter(message for _, message in set(keys))
    return len(faults.doubled(key for key in keys if questions[key[1]] == 1))


def _copies_of_turns(messages: Sequence[Stored], is_history: bool) -> int:
    """Customers repeat themselves too, so only a pattern that a program leaves counts."""
    texts = [message.text for message in messages if message.role == "user"]
    if len(set(texts)) == len(texts) or not (repeats := faults.doubled(texts)):
        return 0
    if len(set(texts)) > 2 and all(len(list(run)) == 2 for _, run in groupby(texts)):
        return len(repeats)
    turns = [t for t in in_turns(m for m in messages if m.role != "system") if t[0].role == "user"]
    if not (runs := _runs_of_copies(turns)):
        return 0
    copied = [[texts[at] for at in run] for run in runs]
    telling = [set(filter(_is_telling, run)) for run in copied]
    is_unbroken = set(texts[runs[0][0] : runs[-1][-1]]) <= set().union(*copied)
    restarts = [set(run) for run in copied if run[0] == texts[0]]
    patterns = [
        is_unbroken and len(set().union(*telling)) > 1 and len(runs) > 1,  # A A B B
        is_unbroken and len(restarts) > 1 and max(map(len, restarts)) > 1,  # A, A B, A B C
    ]
    # In a graph each of these turns is a run, which a customer may have asked for.
    patterns += (
        is_history
        * [
            max(map(len, telling)) > 2,  # A B C A B C
            any(  # A A A. With no replies, the model failed and the customer tried again.
                texts[a - 1] == texts[a] == texts[b] and _is_telling(texts[a]) and turns[a][1:]
                for run in runs
                for a, b in pairwise(run)
            ),
        ]
    )
    return sum(map(len, runs)) * any(patterns)


def _runs_of_copies(turns: list[list[Stored]]) -> list[list[int]]:
    """A copy follows its original or another copy, or the history starts over with it."""
    runs: list[list[int]] = []
    replies: dict[str, set[str]] = {}
    for at, (question, *rest) in enumerate(turns):
        earlier = replies.get(question.text)
        replies[question.text] = (earlier or set()) | {reply.text for reply in rest[-1:]}
        if earlier is None:
            continue
        # Other words, or an id that a model gave, show a model call of its own: a new turn.
        if rest and earlier and (rest[-1].text not in earlier or _is_a_models(rest[-1].id)):
            continue
        if runs and runs[-1][-1] == at - 1:
            runs[-1].append(at)
        elif question.text in (turns[at - 1][0].text, turns[0][0].text):
            runs.append([at])
    return runs


def _is_a_models(message_id: str | None) -> bool:
    """A reducer gives a message a bare UUID, and its constructor one with lc_ before it."""
    return bool(message_id) and not UUID.fullmatch(str(message_id).removeprefix("lc_"))


def _is_telling(text: str) -> bool:
    """More than a "yes", a "thank you" or a choice from a menu."""
    return len(text.encode(errors="replace")) > 16 or bool(re.search(r"[^\W\d].*\d", text))


def _copies_of_replies(messages: Sequence[Stored]) -> int:
    replies = (
        b for a, b in pairwise(messages) if a.role == b.role == "assistant" and a.text == b.text
    )
    copies = sum(bool(reply.text) and not _is_a_models(reply.id) for reply in replies)
    return copies if copies > 1 else 0


def _copies_of_instructions(messages: Sequence[Stored]) -> int:
    system = [message for message in messages if message.role == "system"]
    for first in [*system[:2], *system[-2:]] if system[2:] else ():
        early, late = _as_prompt([first]), _as_prompt(system)
        words = faults.repeated_instructions(first.text, early, late) or first.text
        places = [at for at, m in enumerate(messages) if m.role == "system" and words in m.text]
        # A note such as "An agent has joined" also comes again, but not with most turns.
        turns = sum(message.role == "user" for message in messages[places[0] : places[-1]])
        if words and len(places) > 2 and 0 < turns < 2 * (len(places) - 1):
            return len(places)
    return 0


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
