"""An exercise's file, and the learner's progress."""

import json
import os
import re
import tomllib
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from amnesia_check.errors import LabError
from labsupport import content
from labsupport.notebook.folder import lab_folder

PROGRESS_VERSION = 1


@dataclass(frozen=True)
class Answer:
    text: str
    right: bool
    why: str


@dataclass(frozen=True)
class BrokenBot:
    """The solution, with `new` in place of `old`."""

    old: str
    new: str
    what: str


@dataclass(frozen=True)
class Exercise:
    name: str
    answers: list[Answer]
    broken_bots: list[BrokenBot]  # that the learner's test must fail on
    checks: list[str] = field(default_factory=list)
    second_copy: list[str] = field(default_factory=list)  # checks that are played meanwhile
    steps: list[str] = field(default_factory=list)  # of grading/scenarios.py, beside the usual ones
    rules: list[str] = field(default_factory=list)  # of grading/generated.py, likewise
    probes: list[str] = field(default_factory=list)  # for what no prompt shows
    reads_store: bool = False  # `stored` is judged as well as the prompts
    untouched: list[str] = field(default_factory=list)  # functions that a fix must leave alone
    hints: list[str] = field(default_factory=list)
    turns: int = 30
    tools: list[str] = field(default_factory=list)  # as --tool takes them
    context_tokens: int | None = None
    max_prompt_tokens: int | None = None
    keeps_messages: int | None = None  # the newest so many, and no older ones
    fold: bool = False  # the findings would give the answer away
    twist: str = ""  # code that is run in the bot halfway through a conversation
    twist_in_words: str = ""
    test: str = ""  # the file of the learner's test, if that is graded too

    @property
    def solution(self) -> str:
        return (_solutions() / f"{self.name}.py").read_text(encoding="utf-8-sig")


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
        if "steps" not in data and data.keys() & {"demands", "twist"}:
            data = _migrated(data, file.name)
        answers = [Answer(**answer) for answer in data.pop("answers", [])]
        broken_bots = [BrokenBot(**bot) for bot in data.pop("broken_bots", [])]
        return Exercise(name, answers, broken_bots, **data)
    except (ValueError, TypeError, OSError) as error:
        raise LabError(f"notebooks/solutions/{file.name} cannot be read: {error}") from None


def _migrated(data: dict[str, Any], name: str) -> dict[str, Any]:
    """An earlier release's file named graders of its own. It keeps its words, and gets today's."""
    today = content.SOURCE / "notebooks" / "solutions" / name
    words = {key: data[key] for key in ("answers", "hints") if key in data}
    return tomllib.loads(today.read_text(encoding="utf-8")) | words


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
        record = {"version": PROGRESS_VERSION, "exercise": name, "passed": str(date.today())}
        marker.write_text(json.dumps(record) + "\n", encoding="utf-8")
