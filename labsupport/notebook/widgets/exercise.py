"""The grade of an exercise, and the list of those passed."""

from dataclasses import dataclass
from html import escape
from pathlib import Path

from amnesia_check.markup import BLUE, GREEN, Page, banner, folded, prose
from labsupport.notebook import exercises, old_results
from labsupport.notebook.bot import Bot, require_bot
from labsupport.notebook.grading.findings import criteria, findings, processes_for
from labsupport.notebook.grading.learners_test import project_folder


@dataclass(frozen=True, repr=False)
class Grade(Page):
    bot_name: str
    files: list[Path]  # what was graded beside the bot

    def _ipython_display_(self) -> None:
        old_results.show(Page(self.html, self.text), self.bot_name, self.files)


def grade(bot: Bot, name: str) -> Page:
    """Judge a `%%bot` by its behaviour, on the exercise's checks and generated scenarios."""
    require_bot(bot)
    exercise = exercises.load(name)
    found = findings(bot, exercise)
    project = project_folder() if exercise.test else None
    files = [project / exercise.test, project / "conftest.py"] if project else []
    graded = f"Graded on: {', '.join(criteria(exercise))}."
    if not found:
        graded += _record(name)
        html = banner(f"<b>✓ Passed.</b> {escape(graded)}", GREEN)
        return Grade(html, f"Passed. {graded}", bot.file.stem, files)
    bot.warm(processes_for(exercise))  # for the next try
    html = "".join(
        f'<p style="white-space:pre-wrap;margin:6px 0"><b>✗ {escape(finding.name)}.</b> '
        f"{prose(f'{finding.evidence} {finding.cause}'.strip())}</p>"
        for finding in found
    )
    text = "".join(f"\n{finding.name}: {finding.evidence} {finding.cause}" for finding in found)
    if exercise.fold:
        html, text = folded("What the grader found", html), ""
    cell = "test" if found[0].name == "your test" else "bot"
    advice = f"Edit the {cell}'s cell, run it, then grade again."
    heading = banner(f"<b>Not yet.</b> {escape(graded)} {advice}", BLUE)
    return Grade(heading + html, f"Not yet. {graded}{text}", bot.file.stem, files)


def _record(name: str) -> str:
    try:
        exercises.record_pass(name)
    except OSError as error:
        return f" Your progress could not be saved: {error}."
    return ""
