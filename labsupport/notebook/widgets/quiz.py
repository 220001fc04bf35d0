"""The prediction at the start of a lesson, and the hints at its end."""

from functools import partial

import ipywidgets as w

from amnesia_check.markup import BLUE, GREEN, RED, as_text, banner, folded, pre, prose
from labsupport.notebook import exercises
from labsupport.notebook.widgets import parts


def feedback(answer: exercises.Answer) -> str:
    opening = "✓ Yes" if answer.right else "✗ No"
    text = f"<b>{opening}</b> (“{prose(answer.text)}”). {prose(answer.why)}"
    return banner(text, GREEN if answer.right else RED)


def predict(name: str) -> parts.Panel:
    """The answers to a lesson's question, each of which explains itself when clicked."""
    shown = w.HTML()

    def choose(answer: exercises.Answer) -> None:
        shown.value = as_text(feedback(answer))

    buttons = [
        parts.button(answer.text.replace("`", ""), partial(choose, answer))
        for answer in exercises.load(name).answers
    ]
    return parts.Panel("the answers", [parts.row(*buttons), shown])


def hints(name: str) -> parts.Panel:
    """An exercise's hints, one a click, and then its solution."""
    exercise = exercises.load(name)
    pieces = [
        banner(f"<b>Hint {number}.</b> {prose(hint)}", BLUE)
        for number, hint in enumerate(exercise.hints, 1)
    ]
    # Folded, so that a double click on the last hint gives nothing away.
    pieces.append(folded("The solution (click to open)", pre(exercise.solution)))
    labels = [f"Show hint {n} of {len(exercise.hints)}" for n in range(1, len(pieces))]
    labels += ["Show the solution", "Hide all"]
    shown = w.HTML()

    def advance() -> None:
        count = (labels.index(more.description) + 1) % len(labels)
        shown.value, more.description = as_text("".join(pieces[:count])), labels[count]

    more = parts.button(labels[0], advance)
    return parts.Panel("the hints", [parts.row(more), shown])
