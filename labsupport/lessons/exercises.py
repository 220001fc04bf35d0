"""An exercise's file, its grading, and the learner's progress."""

import json
import os
import re
import tomllib
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from labsupport import checks
from labsupport.errors import LabError
from labsupport.lessons.bot import Bot
from labsupport.lessons.folder import lab_folder

PROGRESS_VERSION = 1
_ADVICE_ON_OPTIONS = re.compile(r" [^.]* --turns [^.]*\.")  # an exercise fixes its own


@dataclass(frozen=True)
class Answer:
    text: str
    right: bool
    why: str


@dataclass(frozen=True)
class Exercise:
    name: str
    answers: list[Answer]
    checks: list[str] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    turns: int = 30
    max_prompt_tokens: int | None = None
    fold: bool = False  # the findings would give the answer away

    @property
    def solution(self) -> str:
        return (_solutions() / f"{self.name}.py").read_text(encoding="utf-8-sig")


@dataclass(frozen=True)
class Finding:
    name: str
    evidence: str
    cause: str = ""


def _solutions() -> Path:
    return lab_folder() / "notebooks" / "solutions"


def names() -> list[str]:
    """Every graded exercise, in order."""
    # An upgrade may leave a newer copy, with a second suffix, beside a file that was edited.
    return sorted(f.stem for f in _solutions().glob("*.py") if re.fullmatch(r"\w+", f.stem))


def load(name: str) -> Exercise:
    file = _solutions() / f"{name}.toml"
    if not file.is_file():
        raise LabError(f"There is no exercise {name!r}. There are: {', '.join(names())}.")
    try:
        data = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        return Exercise(name, [Answer(**answer) for answer in data.pop("answers", [])], **data)
    except (ValueError, TypeError) as error:
        raise LabError(f"notebooks/solutions/{file.name} cannot be read: {error}") from None


def findings(bot: Bot, exercise: Exercise) -> list[Finding]:
    """What still stands between this bot and a pass. The offline model always does the grading."""
    bot.warm(checks.processes_needed(exercise.checks))
    try:
        plan = checks.Plan(bot, checks.select(exercise.checks), exercise.turns, path=bot.path)
        report = checks.examine(plan, bot.spares)
    except LabError as error:
        return [Finding("the bot could not be checked", str(error))]
    # A check that was skipped has not been passed. Beside a failure it would only be noise.
    wanting = "fail" if report.failed else "skip"
    found = [
        Finding(check.name, _ADVICE_ON_OPTIONS.sub("", check.evidence), check.cause)
        for check in report.checks
        if check.status == wanting
    ]
    most = exercise.max_prompt_tokens
    if most and report.largest_prompt_tokens > most:
        found.append(
            Finding("prompt size", f"A prompt was larger than the budget of {most} tokens.")
        )
    return found


def _marker(name: str) -> Path | None:
    if os.environ.get("LAB_PROGRESS") == "off":
        return None
    return lab_folder() / "progress" / f"{name}.json"


def has_passed(name: str) -> bool:
    marker = _marker(name)
    return marker is not None and marker.is_file()


def record_pass(name: str) -> None:
    marker = _marker(name)
    if marker and not marker.exists():
        marker.parent.mkdir(exist_ok=True)
        content = {"version": PROGRESS_VERSION, "exercise": name, "passed": str(date.today())}
        marker.write_text(json.dumps(content) + "\n", encoding="utf-8")
