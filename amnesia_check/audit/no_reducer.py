"""A graph whose messages have no reducer, so that each turn replaces those of the last."""

from amnesia_check.audit.checkpoints import Checkpoint, Tree
from amnesia_check.audit.judging import absent
from amnesia_check.audit.stored import Stored
from amnesia_check.audit.thread import questions

EVIDENCE = (
    "It holds nothing of the turns before its last. Most likely its messages have no reducer, "
    "such as add_messages, so each turn replaces them."
)


def evidence(tree: Tree, live: list[str]) -> str | None:
    newest = tree.newest[""]
    if newest.is_in_first_turn or len(questions(newest.messages)) > 1 or not newest.messages:
        return None
    if newest.has_deltas or "one_turn" in newest.metadata:  # both need a reducer
        return None
    if any("summar" in str(name) and value for name, value in newest.values.items()):
        return None
    after = newest
    for before in filter(None, map(tree.load, live[-2::-1])):
        if before.metadata.get("step", 0) + 1 != after.metadata.get("step"):
            return EVIDENCE if _ends_differ(before, newest) else None
        if before.source == "input" and before.messages:
            return EVIDENCE if _input_replaced(before, after, newest) else None
        after = before
    return EVIDENCE if len(live) == 1 and _looks_replaced(newest) else None


def _input_replaced(before: Checkpoint, after: Checkpoint, newest: Checkpoint) -> bool:
    """The input became the whole list, where a reducer would have added it."""
    given = before.values.get("__start__")
    if not isinstance(given, dict) or before.channel not in given:
        return _ends_differ(before, newest)
    is_plain = given[before.channel] == after.items
    return is_plain and absent(before.messages, after.messages) == before.messages


def _ends_differ(before: Checkpoint, newest: Checkpoint) -> bool:
    """Where no step shows what became of an input's messages."""
    old, now = before.messages, newest.messages
    is_alike = bool(old and _said(now)) and len(questions(old)) == len(questions(now))
    has_grown = len(now) > len(old) and now[: len(old)] == old
    shares_an_id = bool({m.id for m in old} & {m.id for m in now} - {None})
    # A system message with new words may be a summary.
    notes = [{m.text for m in some if m.role in ("system", "summary")} for some in (old, now)]
    return is_alike and not (has_grown or shares_an_id) and notes[0] == notes[1]


def _looks_replaced(newest: Checkpoint) -> bool:
    """With no earlier state. A thread that was only cleared has a question, and ids."""
    said = _said(newest.messages)
    starts_bare = bool(said) and said[0].role == "user" and not said[0].id
    return starts_bare or [message.role for message in said] == ["assistant"]


def _said(messages: list[Stored]) -> list[Stored]:
    return [message for message in messages if message.role != "system"]
