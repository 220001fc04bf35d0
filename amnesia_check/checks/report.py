"""The verdicts, as text, HTML and JSON. They read the same on every run."""

import json
import os
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

from amnesia_check.checks.table import SEQUENCES, TABLE
from amnesia_check.engine.story import numbered
from amnesia_check.errors import LabError, printable
from amnesia_check.markup import as_text

JSON_VERSION = 1
INDENT = 19
# For each status: its sign, its colour, and its word in the last line.
_LOOKS = {
    "fail": ("✗", "#e5484d", "failed"),
    "pass": ("✓", "#2e9e4f", "passed"),
    "unknown": ("?", "#c98a00", "unknown"),
    "skip": ("–", "#8b8d98", "skipped"),
}


@dataclass(frozen=True)
class Check:
    name: str
    status: str  # pass, fail, skip or unknown
    evidence: str
    cause: str
    lesson: str
    faults: tuple[str, ...] = ()  # the name of each that a failed check found
    where: str = ""  # FILE:LINE
    fix: str = ""
    scenario: dict[str, Any] | None = None

    def lines(self) -> list[str]:
        """The evidence, with each step of its story on a line."""
        if not (story := numbered(self.scenario)):
            return [self.evidence]
        before, _, after = self.evidence.partition(printable(" ".join(story)))
        return list(filter(None, [before.strip(), *map(printable, story), after.strip()]))

    def details(self) -> dict[str, str]:
        if self.status != "fail":
            return {}
        parts = {"also": ", ".join(self.faults[1:]), "cause": self.cause, "where": self.where}
        parts |= {"fix": self.fix, "lesson": self.lesson}
        if self.name == SEQUENCES and self.scenario:
            parts["replay"] = json.dumps({key: self.scenario[key] for key in ("version", "steps")})
        return {label: text for label, text in parts.items() if text}


def _wrapped(*paragraphs: str) -> list[str]:
    return [line for text in paragraphs for line in textwrap.wrap(text, 100 - INDENT)]


def _prose_and_code(label: str, text: str) -> tuple[str, str]:
    """Code is for copying, so it is never wrapped."""
    if label == "replay":
        return "Save this as a file, and give that as --replay FILE.", text
    prose, _, code = text.partition("\n")
    return prose, code


def _notebook_of(lesson: str) -> str:
    """A link from the working folder, which is a notebook's own. Outside a lab there is none."""
    here = Path.cwd().resolve()
    files = (lab / "notebooks" / f"{lesson}.ipynb" for lab in (here, *here.parents))
    file = next(filter(Path.is_file, files), None)
    return quote(Path(os.path.relpath(file)).as_posix()) if file else ""


@dataclass(frozen=True, repr=False)
class Report:
    bot: str
    checks: tuple[Check, ...]
    uncalled_tools: tuple[str, ...] = ()

    @property
    def failed(self) -> list[str]:
        return [check.name for check in self.checks if check.status == "fail"]

    @property
    def passed(self) -> bool:
        return not self.failed

    @property
    def unknown(self) -> list[str]:
        return [check.name for check in self.checks if check.status == "unknown"]

    @property
    def is_judged(self) -> bool:
        return any(check.status in ("pass", "fail") for check in self.checks)

    def to_json(self) -> str:
        checks = [asdict(check) for check in self.checks]
        report = {"version": JSON_VERSION, "bot": self.bot, "checks": checks}
        return json.dumps(report | {"not_tried": self._not_tried()}, indent=2)

    def _not_tried(self) -> dict[str, list[str]]:
        statuses = {check.name: check.status for check in self.checks}
        return {
            "left_out": [name for name in TABLE if name not in statuses],
            "skipped": [name for name in statuses if statuses[name] == "skip"],
            "unknown": self.unknown,
            "tools": list(self.uncalled_tools),
        }

    def _ending(self) -> str:
        why = {"left_out": "left out", "tools": "tools offered, never called"}
        lists = self._not_tried().items()
        kinds = [f"{', '.join(of)} ({why.get(kind, kind)})" for kind, of in lists if of]
        return f"Not tried: {'; '.join(kinds)}." * bool(kinds)

    def _headline(self) -> str:
        statuses = [check.status for check in self.checks]
        counts = [f"{statuses.count(key)} {_LOOKS[key][2]}" for key in _LOOKS if key in statuses]
        return f"{self.bot}: {', '.join(counts)}"

    def _shown(self) -> Iterator[tuple[Check, list[str], dict[str, str]]]:
        """An error that ends several checks is told once."""
        first: dict[tuple[str, str], str] = {}
        for check in self.checks:
            earlier = first.setdefault((check.lines()[-1], check.cause), check.name)
            if earlier != check.name and check.faults[:1] and check.faults[0].startswith("crash"):
                yield check, [f"The same error as in {earlier}."], {}
            else:
                yield check, check.lines(), check.details()

    def __repr__(self) -> str:
        lines = []
        for check, evidence, details in self._shown():
            status = "FAIL" if check.status == "fail" else check.status
            parts = {f"{status}  {check.name} ": _wrapped(*evidence)}
            for label, text in details.items():
                prose, code = _prose_and_code(label, text)
                parts[f"        {label}"] = [*_wrapped(prose), *code.splitlines()]
            for label, texts in parts.items():
                lines += [label.ljust(INDENT) + texts[0], *(" " * INDENT + t for t in texts[1:])]
        return "\n".join([*lines, "", self._headline(), *textwrap.wrap(self._ending(), 100)])

    def _repr_html_(self) -> str:
        return self._html(_notebook_of)

    def _html(self, address_of: Callable[[str], str]) -> str:
        rows = []
        for check, evidence, details in self._shown():
            sign, colour, _ = _LOOKS[check.status]
            text = "<br>".join(map(escape, evidence))
            for label, detail in details.items():
                prose, code = map(escape, _prose_and_code(label, detail))
                if label == "lesson" and (address := escape(address_of(check.lesson))):
                    prose = f'<a href="{address}">{prose}</a>'
                text += f"<div><b>{label.title()}:</b> {prose}</div>"
                text += f'<pre style="margin:2px 0;white-space:pre-wrap">{code}</pre>' * bool(code)
            rows.append(
                f'<div style="display:flex;flex-wrap:wrap;gap:0 1em;margin:3px 0;padding:4px 10px;'
                f'border-left:4px solid {colour};background:{colour}18">'
                f'<span style="flex:0 0 6em">{sign} {check.status}</span>'
                f'<b style="flex:0 0 7em">{check.name}</b>'
                f'<div style="flex:1 1 22em;min-width:0">{text}</div></div>'
            )
        heading = f"<b>{escape(self._headline())}</b>"
        body = f"{heading}{''.join(rows)}{escape(self._ending())}"
        return as_text(f'<div style="max-width:62em">{body}</div>')


class NothingJudged(LabError):
    """Every check that was chosen is skipped or unknown."""

    def __init__(self, report: Report) -> None:
        reasons = (f"Cannot carry out {check.name}. {check.evidence}" for check in report.checks)
        super().__init__(f"Nothing was judged. {' '.join(reasons)}")
        self.report = report
