"""What stands in a page where a lesson has a widget."""

import re
from html import escape

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_output

from amnesia_check.markup import GREY, banner, folded, pre, prose
from labsupport.notebook import exercises
from labsupport.notebook.widgets.quiz import feedback

_QUIZ = re.compile(r"""lab\.(predict|hints)\(["'](\w+)["']\)""")
_PLACEHOLDER = re.compile(r"Run this cell to open (.+)\.")
_INSPECTOR = "Run this cell to open the inspector."


def without_widgets(notebook: NotebookNode, recordings: list[tuple[int, str]]) -> NotebookNode:
    notebook.metadata = {"language_info": {"name": "python"}}
    for at, html in recordings:
        outputs = notebook.cells[at].outputs
        texts = [output.get("data", {}).get("text/plain") for output in outputs]
        # A cell that was saved without its outputs has no place kept for the inspector.
        place = texts.index(_INSPECTOR) if _INSPECTOR in texts else len(outputs)
        outputs[place : place + 1] = [new_output("display_data", {"text/html": html})]
    notebook.cells = list(map(_readable, notebook.cells))
    return notebook


def _readable(cell: NotebookNode) -> NotebookNode:
    if cell.cell_type == "code" and (call := _QUIZ.fullmatch(cell.source.strip())):
        html = (_answers if call[1] == "predict" else _hints)(exercises.load(call[2]))
        shown = new_output("display_data", {"text/html": f'<div class="lab-quiz">{html}</div>'})
        return new_code_cell(outputs=[shown], metadata={"transient": {"remove_source": True}})
    for at, output in enumerate(cell.get("outputs", ())):
        if widget := _PLACEHOLDER.fullmatch(output.get("data", {}).get("text/plain", "")):
            note = banner(f"In JupyterLab, this cell opens {escape(widget[1])}.", GREY)
            cell.outputs[at] = new_output("display_data", {"text/html": note})
    return cell


def _answers(exercise: exercises.Exercise) -> str:
    return "".join(
        folded(answer.text.replace("`", ""), feedback(answer)) for answer in exercise.answers
    )


def _hints(exercise: exercises.Exercise) -> str:
    hints = (
        folded(f"Hint {n}", f"<p>{prose(hint)}</p>") for n, hint in enumerate(exercise.hints, 1)
    )
    return "".join(hints) + folded("The solution", pre(exercise.solution))
