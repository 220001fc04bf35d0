"""The verdicts, as text, HTML and JSON. They read the same on every run."""

import json
import textwrap
from dataclasses import asdict, dataclass
from html import escape

from labsupport.markup import as_text

# Each check, and the lesson that it sends a failing bot to unless it knows a better one.
LESSONS = {
    "recall": "01_new_memory_every_request",
    "isolation": "07_whose_memory_is_it",
    "restart": "02_lost_on_restart",
    "replicas": "02_lost_on_restart",
    "concurrency": "03_two_messages_at_once",
    "retention": "04_evicted_by_token_limit",
    "duplication": "06_langgraph_without_checkpointer",
    "structure": "05_mismatched_memory_key",
}
CHECKS = tuple(LESSONS)
JSON_VERSION = 1
_LOOKS = {"pass": ("✓", "#2e9e4f"), "fail": ("✗", "#e5484d"), "skip": ("–", "#8b8d98")}


@dataclass(frozen=True)
class Check:
    name: str
    status: str  # pass, fail or skip
    evidence: str
    cause: str
    lesson: str


def passed(name: str, evidence: str) -> Check:
    return Check(name, "pass", evidence, "", LESSONS[name])


def skipped(name: str, evidence: str) -> Check:
    return Check(name, "skip", evidence, "", LESSONS[name])


def failed(name: str, evidence: str, cause: str, lesson_of: str | None = None) -> Check:
    return Check(name, "fail", evidence, cause, LESSONS[lesson_of or name])


@dataclass(frozen=True, repr=False)
class Report:
    bot: str
    checks: tuple[Check, ...]
    largest_prompt_tokens: int = 0

    @property
    def failed(self) -> list[str]:
        return [check.name for check in self.checks if check.status == "fail"]

    @property
    def passed(self) -> bool:
        return not self.failed

    def to_json(self) -> str:
        checks = [asdict(check) for check in self.checks]
        return json.dumps({"version": JSON_VERSION, "bot": self.bot, "checks": checks}, indent=2)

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
        return "\n".join([*lines, "", self._headline()])

    def _repr_html_(self) -> str:
        rows = []
        for check in self.checks:
            sign, colour = _LOOKS[check.status]
            text = escape(check.evidence)
            if check.status == "fail":
                text += f"<br><b>Likely cause:</b> {escape(check.cause)}"
                text += f"<br><b>Lesson:</b> {escape(check.lesson)}"
            rows.append(
                f'<div style="display:flex;gap:1em;margin:3px 0;padding:4px 10px;'
                f'border-left:4px solid {colour};background:{colour}18">'
                f'<span style="flex:0 0 3.5em">{sign} {check.status}</span>'
                f'<b style="flex:0 0 7em">{check.name}</b>'
                f'<span style="overflow-wrap:anywhere">{text}</span></div>'
            )
        heading = f"<b>{escape(self._headline())}</b>"
        return as_text(f'<div style="max-width:62em">{heading}{"".join(rows)}</div>')
