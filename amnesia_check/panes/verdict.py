"""The one line under the panes."""

from collections import Counter
from typing import Literal

from amnesia_check.markup import clip
from amnesia_check.panes.rows import Panes, Row

Mood = Literal["well", "by design", "fault"]
_BY_DESIGN = {
    "masked": "Masked: {}.",
    "summarised": "Summarised: {}.",
    "omitted": "Left out of the summary: {}.",
    "trimmed": "Trimmed: the prompt leaves out {} from earlier turns.",
    "stale": "Stale read: the prompt was built without {} from an overlapping turn.",
    "stopped": "Stopped: the history leaves out {} that the customer cut short.",
    "mended": "Mended: the store lacks {}, and the prompt makes up for it.",
}
_ALONE = [
    ("unanswered", "a tool call without its result"),
    ("stray", "a tool result without its call"),
]
_NOUNS = {"assistant": ("reply", "replies"), "result": ("tool result", "tool results")}


def verdict(panes: Panes) -> tuple[Mood, str]:
    if panes.last is None:
        return "well", "Nothing has been said yet."
    unapproved = _unapproved(panes)
    if faults := _faults(panes):
        return "fault", " ".join(faults + unapproved)
    if any(row.turn and not row.turn.is_over for row in panes.rows):
        return "by design", "A turn is still under way."
    notes = [
        line.format(_count(rows))
        for state, line in _BY_DESIGN.items()
        if (rows := [row for row in panes.rows if state in (row.stored.state, row.sent.state)])
    ]
    if panes.waiting:
        notes.insert(0, "Paused: the run waits for an answer.")
    if notes or unapproved:
        return "by design", " ".join(notes + unapproved)
    if any(row.sent.state == "missing" for row in panes.rows):
        return "by design", "Only a turn that failed is missing from the prompt."
    if unheard := _unheard(panes):
        return "by design", (
            "The last prompt holds all that was said, "
            f"but another model call of this turn lacks {_count(unheard)}."
        )
    if any("resumed" in (row.stored.state, row.sent.state) for row in panes.rows):
        return "well", "Nothing is lost: the answer resumed the paused run."
    return "well", "Nothing is lost: the prompt holds all that was said."


def _unapproved(panes: Panes) -> list[str]:
    lines = []
    for turn, results in panes.unapproved[-3:]:
        lines.append(f"The answer “{clip(turn.text, 60)}” is no plain yes.")
        lines += [f"The call that waited then gave: “{clip(text, 120)}”" for text in results[:3]]
    return lines


def _unheard(panes: Panes) -> list[Row]:
    """What the last prompt holds, and the prompt of another agent in that turn does not."""
    last = panes.last
    if not (last and last.prompt and last.calls[1:]):
        return []
    whole, seen, unheard = last.prompt.text, Counter[str](), []
    others = [call.prompt.text for call in last.calls if call is not last.answer]
    for row in panes.rows:
        if row.turn and row.sent.state == "kept":
            text = row.text.strip()
            seen[text] += 1  # replies repeat, and each copy counts
            if any(other.count(text) < min(seen[text], whole.count(text)) for other in others):
                unheard.append(row)
    return unheard


def _faults(panes: Panes) -> list[str]:
    rows, last, faults = panes.rows, panes.last, []
    if last and last.error:
        faults.append("The last turn failed.")
    elif last and any(turn.error for turn in last.beside if turn.session == last.session):
        faults.append("A turn failed.")
    elif last and last.is_over and not (last.answer or panes.has_resumed or last is panes.waiting):
        faults.append("The bot did not call the model in the last turn.")
    if last and last.answer and last.answer.refusal:
        faults.append("The model refused the last prompt.")
    if leaks := [row for row in rows if row.leaked_from is not None]:
        where = "prompt" if any(row.sent.state == "extra" for row in leaks) else "store"
        source = leaks[0].leaked_from
        faults.append(f"Crossed: the {where} holds {_count(leaks)} from session “{source}”.")
    elif panes.leaked_aside is not None:
        faults.append(f"Crossed: another model call held text of session “{panes.leaked_aside}”.")
    answered = [row for row in rows if row.turn and row.turn.reply is not None]
    if lost := [row for row in answered if row.stored.state == "missing"]:
        faults.append(f"Lost between said and stored: {_count(lost)}.")
    unsent = [row for row in rows if row.sent.state == "missing"]
    if hidden := [row for row in unsent if row.stored.state not in ("missing", "blank")]:
        faults.append(f"Lost between the store and the prompt: {_count(hidden)}.")
    if unknown := [row for row in unsent if row.stored.state == "blank"]:
        faults.append(f"Missing from the prompt: {_count(unknown)}.")
    if doubles := [row for row in rows if row.is_double]:
        faults.append(f"Doubled: {_count(doubles)}.")
    faults += [f"Out of order: {how}." for how in dict.fromkeys(panes.shuffled.values())]
    return faults + _of_tools_and_form(panes)


def _of_tools_and_form(panes: Panes) -> list[str]:
    faults = []
    dropped = [row for row in panes.rows if row.role == "result" and row.sent.state == "dropped"]
    if unsaved := [row for row in dropped if row.stored.state == "dropped"]:
        faults.append(f"Lost between the tool and the store: {_count(unsaved)}.")
    if unsent := [row for row in dropped if row not in unsaved]:
        faults.append(f"Left out of the prompt: {_count(unsent)}.")
    in_store = [what for state, what in _ALONE if any(r.stored.state == state for r in panes.rows)]
    holders = dict.fromkeys(panes.malformed, "the prompt holds")
    for what in in_store[:1]:
        holders[what] = "the store and the prompt hold" if what in holders else "the store holds"
    return faults + [f"Malformed: {who} {what}." for what, who in holders.items()]


def _count(rows: list[Row]) -> str:
    roles = {row.role for row in rows}
    one, many = _NOUNS.get(roles.pop() if len(roles) == 1 else "", ("message", "messages"))
    return f"1 {one}" if len(rows) == 1 else f"{len(rows)} {many}"
