"""A pause, its answer and a stopped reply are said, and need not become messages."""

from amnesia_check.engine.transcript import Turn
from amnesia_check.model.words import is_question
from amnesia_check.panes.rows import Row

# A bare answer has at most this many words. A longer one says something that the model should have
# been told.
MOST_WORDS = 4


def follow(talk: list[Turn]) -> tuple[dict[Turn, Turn], Turn | None]:
    """Each turn that answered a pause, with the turn that had paused; and one that still waits."""
    answered: dict[Turn, Turn] = {}
    waiting = None
    for turn in talk:
        if turn.has_checkpointer is None and not turn.calls:
            continue  # no graph ran
        if waiting and _goes_on_with(waiting, turn):
            answered[turn] = waiting
        if turn.paused is None:
            waiting = None
        elif turn.calls or not waiting:  # else the same calls wait on a further question
            waiting = turn
    return answered, waiting


def _goes_on_with(paused: Turn, turn: Turn) -> bool:
    """The newest question in this turn's prompt is still that of the turn that paused."""
    asked = next((m.text.strip() for m in reversed(turn.messages) if m.role == "user"), None)
    return asked is None or (paused.text.strip() in asked and not asked.endswith(turn.text.strip()))


def is_bare_answer(turn: Turn | None, answered: dict[Turn, Turn]) -> bool:
    if turn is None or turn not in answered:
        return False
    return len(turn.text.split()) <= MOST_WORDS and not is_question(turn.text)


def explain(rows: list[Row], answered: dict[Turn, Turn]) -> None:
    for row in rows:
        for cell in (cell for cell in (row.stored, row.sent) if cell.state == "missing"):
            if row.role == "user":
                cell.state = "resumed" if is_bare_answer(row.turn, answered) else "missing"
            elif row.turn and row.turn.paused is not None:
                cell.state = "paused"
            elif row.turn and row.turn.stopped:
                cell.state = "stopped"
