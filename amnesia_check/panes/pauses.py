"""A pause, its answer and a stopped reply are said, and need not become messages."""

import re

from amnesia_check.engine.transcript import Turn
from amnesia_check.panes.rows import Row

# Any other answer may say something that the model should have been told, however short it is.
_YES = re.compile(r"(?i)(y|yes|yeah|yep|ok|okay|true|approved?)(,? (please|thanks))?[.!]*")
_NO = re.compile(r"(?i)(n|no|nope|false|reject|decline)(,? (thanks|thank you))?[.!]*")


def follow(talk: list[Turn]) -> tuple[dict[Turn, Turn], Turn | None]:
    """Each turn that met a pause, with the turn that had paused; and one that still waits."""
    met: dict[Turn, Turn] = {}
    waiting = None
    for turn in talk:
        if turn.has_checkpointer is None and not turn.calls:
            continue  # no graph ran
        if waiting:
            met[turn] = waiting
        if turn.paused is None:
            waiting = None
        elif turn.calls or not waiting:  # else the same calls wait on a further question
            waiting = turn
    return met | _tried_again(talk), waiting


def _tried_again(talk: list[Turn]) -> dict[Turn, Turn]:
    """Yeses in a row that all went to one paused run, as a second click or a retry does."""
    met: dict[Turn, Turn] = {}
    for at, paused in enumerate(talk):
        yeses = []
        for turn in talk[at + 1 :] if paused.paused is not None else ():
            if not (_YES.fullmatch(turn.text.strip()) and _goes_on_with(paused, turn)):
                break
            yeses.append(turn)
        if any(turn.calls for turn in yeses):
            met |= dict.fromkeys(yeses, paused)
    return met


def resumed(met: dict[Turn, Turn]) -> dict[Turn, Turn]:
    """Those of the turns that went on with the paused run, and began no new one."""
    return {turn: paused for turn, paused in met.items() if _goes_on_with(paused, turn)}


def without_a_yes(met: dict[Turn, Turn]) -> list[tuple[Turn, list[str]]]:
    """Each turn that met a pause with anything but a yes, and what the waiting calls then gave.

    A transcript does not show whether a tool paid or declined, so the reader gets its result.
    """
    found = []
    for turn, paused in met.items():
        if not _YES.fullmatch(turn.text.strip()):
            waited = {call.id for each in paused.calls[-1:] for call in each.reply.tool_calls}
            found.append((turn, [m.text for m in turn.messages if m.tool_call_id in waited]))
    return found


def _goes_on_with(paused: Turn, turn: Turn) -> bool:
    """The newest question in this turn's prompt is still that of the turn that paused."""
    asked = next((m.text.strip() for m in reversed(turn.messages) if m.role == "user"), None)
    return asked is None or (paused.text.strip() in asked and not asked.endswith(turn.text.strip()))


def is_bare_answer(turn: Turn | None, answered: dict[Turn, Turn]) -> bool:
    if turn is None or turn not in answered:
        return False
    return any(words.fullmatch(turn.text.strip()) for words in (_YES, _NO))


def explain(rows: list[Row], answered: dict[Turn, Turn]) -> None:
    for row in rows:
        for cell in (cell for cell in (row.stored, row.sent) if cell.state == "missing"):
            if row.role == "user":
                cell.state = "resumed" if is_bare_answer(row.turn, answered) else "missing"
            elif row.turn and row.turn.paused is not None:
                cell.state = "paused"
            elif row.turn and row.turn.stopped:
                cell.state = "stopped"
            elif row.turn and is_bare_answer(row.turn, answered) and not row.turn.returned_calls:
                cell.state = "blank"  # the handler's own words
