"""The exercises that have been passed, as a list and along each reader's path."""

from html import escape

from amnesia_check.markup import Page, table
from labsupport.notebook import exercises
from labsupport.notebook.folder import lab_folder
from labsupport.notebook.widgets import parts
from labsupport.notebook.widgets.explore import explore

PATHS = {
    "have a chain, or are learning": "00 01 02 03 04 05 06 11",
    "run an agent": "00 06 03 13 14 18 15 16",
    "have an incident now": "12 08 17 07 09",
    "need memory for months": "10",
}


def progress() -> Page:
    """Which exercises have been passed in this folder."""
    rows = []
    for kind, are_lessons in (("Lessons", True), ("Incidents", False)):
        names = [name for name in exercises.names() if name.isdigit() == are_lessons]
        short = {name.rpartition("_")[2]: exercises.has_passed(name) for name in names}
        passed = ", ".join(name for name in short if short[name]) or "none yet"
        to_do = ", ".join(name for name in short if not short[name]) or "none"
        rows.append({"Exercises": kind, "Passed": passed, "To do": to_do})
    return table(rows)


def paths() -> parts.Panel:
    """Ask what the reader runs, and show that path with their progress on it."""
    return explore(_path, You=list(PATHS))


def _path(You: str) -> Page:
    items, lines = [], []
    for number in PATHS[You].split():
        # A copy that the learner or an upgrade has left beside a lesson has a longer name.
        files = (lab_folder() / "notebooks").glob(f"{number}_*.ipynb")
        if file := min(files, key=lambda file: len(file.name), default=None):
            title = f"{number} · {file.stem[3:].replace('_', ' ').capitalize()}"
            title = title.replace("Langgraph", "LangGraph").replace("langgraph", "LangGraph")
            state = "✓ passed" if exercises.has_passed(number) else "to do"
            state = state if number in exercises.names() else "no exercise"
            items.append(f'<li><a href="{escape(file.name)}">{escape(title)}</a>: {state}</li>')
            lines.append(f"{title}: {state}")
    return Page(f"<ul>{''.join(items)}</ul>", "\n".join(lines))
