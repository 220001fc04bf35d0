"""Messages that a program stored again, as against those that a customer said again."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

from amnesia_check.audit.judging import UUID, as_prompt
from amnesia_check.audit.stored import Stored
from amnesia_check.audit.thread import counted, in_turns
from amnesia_check.rules import messages as faults


def doubled(messages: Sequence[Stored], is_history: bool = False) -> str | None:
    if copies := len(_copies_by_id(messages)):
        return f"It holds {counted(copies, 'surplus copy')} of messages, with the same ids."
    if copies := _copies_of_turns(messages, is_history) or is_history * _copies_of_replies(
        messages
    ):
        return f"Turns are stored again, word for word: it holds {counted(copies, 'surplus copy')}."
    if copies := len(_copies_of_instructions(messages)):
        return f"A system message is stored {copies} times. It is added again with each turn."
    return None


def surplus(messages: Sequence[Stored]) -> list[int]:
    """The places of the copies in a doubled list. Each has an earlier twin that stays."""
    kept = list(range(len(messages)))
    for find in (_starts_over, _copies_by_id, _turns_twice, _later_instructions):
        if doubled(rest := [messages[at] for at in kept]):
            copies = set(find(rest))
            kept = [at for number, at in enumerate(kept) if number not in copies]
    return sorted({*range(len(messages))} - {*kept})


def _are_copies(later: Sequence[Stored], earlier: Sequence[Stored]) -> bool:
    return len(later) == len(earlier) and all(
        a[:4] == b[:4] and (a.id == b.id or not _is_a_models(a.id))
        for a, b in zip(later, earlier, strict=True)
    )


def _starts_over(messages: Sequence[Stored]) -> list[int]:
    """A node returned the whole list, or a client sent all that it had shown."""
    if not (_copies_by_id(messages) or _copies_of_turns(messages, False)):
        return []
    copies, kept, at = list[int](), list[Stored](), 0
    while at < len(messages):
        shown = [m for m in kept if m.role in ("user", "system") or m.is_reply]
        for earlier in (messages[:at], kept, shown, [m for m in shown if m.role != "system"]):
            if earlier and _are_copies(messages[at : at + len(earlier)], earlier):
                copies += range(at, at := at + len(earlier))
                break
        else:
            kept.append(messages[at])
            at += 1
    return copies


def _turns_twice(messages: Sequence[Stored]) -> list[int]:
    copies, at = list[int](), 0
    if _copies_of_turns(messages, False):
        for before, turn in pairwise(in_turns(messages)):
            at += len(before)
            if _are_copies(turn[: len(before)], before):
                copies += range(at, at + len(before))
    return copies


def _later_instructions(messages: Sequence[Stored]) -> list[int]:
    return _copies_of_instructions(messages)[1:]


def _copies_by_id(messages: Sequence[Stored]) -> list[int]:
    ids = [message.id for message in messages if message.id]
    if len(set(ids)) == len(ids):
        return []
    # A canned reply keeps its id from turn to turn, so a reply counts with its question.
    asked: Stored | None = None
    keys = []
    for message in messages:
        asked = message if message.role == "user" else asked
        keys.append((asked, message) if message.id and message.role != "system" else None)
    questions = Counter(key[1] for key in set(keys) if key)
    return faults.doubled(key if key and questions[key[1]] == 1 else None for key in keys)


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


def _copies_of_instructions(messages: Sequence[Stored]) -> list[int]:
    system = [message for message in messages if message.role == "system"]
    for first in [*system[:2], *system[-2:]] if system[2:] else ():
        early, late = as_prompt([first]), as_prompt(system)
        words = faults.repeated_instructions(first.text, early, late) or first.text
        places = [at for at, m in enumerate(messages) if m.role == "system" and words in m.text]
        # A note such as "An agent has joined" also comes again, but not with most turns.
        turns = sum(message.role == "user" for message in messages[places[0] : places[-1]])
        if words and len(places) > 2 and 0 < turns < 2 * (len(places) - 1):
            return places
    return []
