"""The verdicts, as text, HTML and JSON. They read the same on every run."""

import json
import os
import textwrap
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from html import escape
from pathlib import Path
from urllib.parse import quote

from labsupport import content
from labsupport.checks.script import TaggedTurn
from labsupport.checks.table import CRASH_LESSON, TABLE
from labsupport.markup import as_text

JSON_VERSION = 1
_LOOKS = {"pass": ("✓", "#2e9e4f"), "fail": ("✗", "#e5484d"), "skip": ("–", "#8b8d98")}


@dataclass(frozen=True)
class Check:
    name: str
    status: str  # pass, fail or skip
    evidence: str
    cause: str
    lesson: str


@dataclass(frozen=True)
class Verdict:
    status: str
    evidence: str
    cause: str = ""
    lesson: str = ""  # by default, that of the check's row
    turn: TaggedTurn | None = None  # whose prompt shows a failure; by default, the check's last

    def at(self, turn: TaggedTurn) -> "Verdict":
        return replace(self, turn=turn)

    def on(self, name: str) -> Check:
        lesson = self.lesson or TABLE[name].lesson
        return Check(name, self.status, self.evidence, self.cause, lesson)


passed, failed, skipped = (partial(Verdict, status) for status in ("pass", "fail", "skip"))


def likely(guess: str) -> str:
    """A cause that was not seen."""
    return f"Most likely {guess}."


def crashed(error: str, guess: str = "") -> Verdict:
    cause = "This is a crash: the bot's first turn worked, and this one raised. "
    cause += likely(guess) if guess else "The check could not be finished, so mend the error first."
    return failed(f"The bot raised {error}", cause, CRASH_LESSON)


def _notebook_of(lesson: str) -> str:
    """A link from the working folder, which is a notebook's own. Outside a lab there is none."""
    lab = content.find_lab()
    if lab is None or not Path.cwd().resolve().is_relative_to(lab):
        return ""
    return quote(Path(os.path.relpath(lab / "notebooks" / f"{lesson}.ipynb")).as_posix())


@dataclass(frozen=True, repr=False)
class Report:
    bot: str
    checks: tuple[Check, ...]
    largest_prompt_tokens: int = 0
    uncalled_tools: tuple[str, ...] = ()

    @property
    def failed(self) -> list[str]:
        return [check.name for check in self.checks if check.status == "fail"]

    @property
    def passed(self) -> bool:
        return not self.failed

    def to_json(self) -> str:
        checks = [asdict(check) for check in self.checks]
        report = {"version": JSON_VERSION, "bot": self.bot, "checks": checks}
        return json.dumps(report | {"not_tried": self._not_tried()}, indent=2)

    def _not_tried(self) -> dict[str, list[str]]:
        statuses = {check.name: check.status for check in self.checks}
        return {
            "left_out": [name for name in TABLE if name not in statuses],
            "skipped": [name for name in statuses if statuses[name] == "skip"],
            "tools": list(self.uncalled_tools),
        }

    def _ending(self) -> str:
        why = {"left_out": "left out", "skipped": "skipped", "tools": "tools offered, never called"}
        kinds = [f"{', '.join(of)} ({why[kind]})" for kind, of in self._not_tried().items() if of]
        return f"Not tried: {'; '.join(kinds)}." * bool(kinds)

    def _headline(self) -> str:
        statuses = [check.status for check in self.checks]
        words = {"fail": "failed", "pass": "passed", "skip": "skipped"}
        counts = [f"{statuses.count(key)} {word}" for key, word in words.items() if key in statuses]
        return f"{self.bot}: {', '.join(counts)}"

    def __repr__(self) -> str:
        lines = []
        for check in self.checks:
            status = "FAIL" if check.status == "fail" else check.status
            parts = {f"{status}  {check.name}": check.evidence}
            if check.status == "fail":
                parts |= {"        cause": check.cause, "        lesson": check.lesson}
            for label, text in parts.items():
                lines += textwrap.wrap(
                    text, 100, initial_indent=label.ljust(19), subsequent_indent=" " * 19
                )
        return "\n".join([*lines, "", self._headline(), *textwrap.wrap(self._ending(), 100)])

    def _repr_html_(self) -> str:
        return self._html(_notebook_of)

    def _html(self, address_of: Callable[[str], str]) -> str:
        rows = []
        for check in self.checks:
            sign, colour = _LOOKS[check.status]
            text = escape(check.evidence)
            if check.status == "fail":
                text += f"<br><b>Cause:</b> {escape(check.cause)}"
                lesson, address = escape(check.lesson), escape(address_of(check.lesson))
                link = f'<a href="{address}">{lesson}</a>' if address else lesson
                text += f"<br><b>Lesson:</b> {link}"
            rows.append(
                f'<div style="display:flex;gap:1em;margin:3px 0;padding:4px 10px;'
                f'border-left:4px solid {colour};background:{colour}18">'
                f'<span style="flex:0 0 3.5em">{sign} {check.status}</span>'
                f'<b style="flex:0 0 7em">{check.name}</b>'
                f'<span style="overflow-wrap:anywhere">{text}</span></div>'
            )
        heading = f"<b>{escape(self._headline())}</b>"
        body = f"{heading}{''.join(rows)}{escape(self._ending())}"
        return as_text(f'<div style="max-width:62em">{body}</div>')
