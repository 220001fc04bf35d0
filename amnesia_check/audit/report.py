"""What an audit found, as text, HTML and JSON. Of a healthy thread it keeps only counts."""

import json
import textwrap
from collections import Counter
from dataclasses import dataclass, field
from html import escape
from typing import Any

from amnesia_check.audit import drawing
from amnesia_check.audit.drawing import printable
from amnesia_check.audit.records import Stored
from amnesia_check.audit.thread import LESSONS, Finding, Row, Thread, counted
from amnesia_check.markup import BLUE, GREEN, RED, as_text, banner

JSON_VERSION = 1
# These count threads. Past the second limit, a kind of finding lists only the threads' names.
LARGEST, EXPLAINED = 3, 10


@dataclass(repr=False)
class Report:
    _show_text: bool
    _show_times: bool
    threads: int = 0
    findings: list[Finding] = field(default_factory=list)
    _stores: Counter[str] = field(default_factory=Counter)
    _counts: Counter[str] = field(default_factory=Counter)
    _largest: list[tuple[int, str]] = field(default_factory=list)
    _ttls: list[int] = field(default_factory=list)  # the shortest and the longest
    _stories: list[tuple[str, list[Row]]] = field(default_factory=list)

    def add(self, thread: Thread, keep_story: bool) -> None:
        self.threads += 1
        self._stores[thread.store] += 1
        self.findings += thread.findings
        roles = [message.role for message in thread.messages]
        self._counts["one_turn"] += roles.count("user") == 1 and "summary" not in roles
        self._counts["unfinished"] += thread.is_unfinished and not thread.findings
        self._counts["pruned"] += thread.is_pruned
        self._largest = sorted([*self._largest, (-len(roles), thread.name)])[:LARGEST]
        if thread.ttl is not None:
            self._counts["lasting" if thread.ttl < 0 else "expiring"] += 1
            if thread.ttl >= 0:
                self._ttls = [pick([thread.ttl, *self._ttls]) for pick in (min, max)]
        if keep_story:
            self._stories.append((thread.store, thread.story))

    @property
    def passed(self) -> bool:
        return not self.findings

    def to_json(self) -> str:
        counts = self._counts
        summary: dict[str, Any] = {
            "stores": self._stores,
            "one_turn_share": counts["one_turn"] / (self.threads or 1),
            "largest": [{"thread": name, "messages": -size} for size, name in self._largest],
            "unfinished": counts["unfinished"],
            "pruned": counts["pruned"],
        }
        if counts["expiring"] or counts["lasting"]:
            summary["ttl"] = {"expiring": counts["expiring"], "lasting": counts["lasting"]}
            summary["ttl"] |= zip(("shortest", "longest"), self._ttls, strict=False)
        findings = [vars(f) | {"lost": list(map(self._plain, f.lost))} for f in self.findings]
        findings = [{k: v for k, v in finding.items() if v != []} for finding in findings]
        report = {"version": JSON_VERSION, "threads": self.threads, "findings": findings}
        report["summary"] = summary
        if self._stories:
            report["story"] = [
                vars(row) | {"store": store, "messages": list(map(self._plain, row.messages))}
                for store, rows in self._stories
                for row in rows
            ]
        return json.dumps(report, indent=2)

    def _plain(self, message: Stored) -> dict[str, object]:
        tools = [call.name for call in message.tool_calls]
        text = {"text": message.text} if self._show_text else {}
        return {"role": message.role, "id": message.id, "calls": tools, **text}

    def _headline(self) -> str:
        hit = len({(finding.store, finding.thread) for finding in self.findings})
        if self._stories:
            name = printable(self._largest[0][1])
            return f"Thread {name}: {counted(len(self.findings), 'finding')}."
        stores = [f"{number:,} in {printable(store)}" for store, number in self._stores.items()]
        where = f" ({', '.join(stores)})" * (len(stores) > 1)
        return f"{counted(self.threads, 'thread')} read{where}, {hit or 'none'} with a finding."

    def _summary(self) -> list[str]:
        counts, lines = self._counts, []
        if self.threads and not self._stories:
            share = counts["one_turn"] / self.threads
            is_odd = share > 0.5 and self.threads > 4
            sign = " That many can mean a new id for each request (lesson 06)." * is_odd
            lines.append(f"Threads with one turn: {counts['one_turn']:,} ({share:.0%}).{sign}")
            sizes = (f"{printable(name)} ({-size:,})" for size, name in self._largest)
            lines.append(f"Largest, in messages: {', '.join(sizes)}.")
        if counts["expiring"] or counts["lasting"]:
            left = ", in {:,} to {:,} seconds".format(*self._ttls) if self._ttls else ""
            lines.append(
                f"TTL: {counts['expiring']:,} will expire{left}; {counts['lasting']:,} never."
            )
        if number := counts["unfinished"]:
            lines.append(
                f"The last turn failed, was stopped or still runs in {counted(number, 'thread')}."
            )
        if number := counts["pruned"]:
            lines.append(
                f"Old checkpoints were deleted in {counted(number, 'thread')}. A turn that was "
                "lost there may have left no trace."
            )
        return lines

    def _kinds(self) -> list[tuple[str, list[str]]]:
        """A heading for each kind that was found, and its lines."""
        sections = []
        for kind, lesson in LESSONS.items():
            lines, found = [], [finding for finding in self.findings if finding.kind == kind]
            most = len(found) if self._show_text else EXPLAINED
            for finding in found[:most]:
                store = f" ({finding.store})" * (len(self._stores) > 1)
                lines.append(f"{finding.thread}{store}: {finding.evidence}")
                if not self._stories:
                    lines += [f"    {drawing.line(message)}" for message in finding.lost]
            if rest := found[most:]:
                lines.append(f"And: {', '.join(finding.thread for finding in rest)}")
            if found:
                heading = f"{kind}: {counted(len(found), 'thread')}. Lesson {lesson}"
                sections.append((heading, list(map(printable, lines))))
        return sections

    def __repr__(self) -> str:
        parts = [self._headline()]
        for store, rows in self._stories:
            title = f"In {printable(store)}:\n" * (len(self._stories) > 1)
            parts.append(title + drawing.as_lines(rows, self._show_text, self._show_times))
        for heading, lines in self._kinds():
            parts.append("\n".join([heading, *map(_wrapped, lines)]))
        return "\n\n".join(filter(None, [*parts, "\n".join(self._summary())]))

    def _repr_html_(self) -> str:
        parts = [banner(f"<b>{escape(self._headline())}</b>", BLUE if self.findings else GREEN)]
        for store, rows in self._stories:
            parts += [f"<b>In {escape(printable(store))}:</b>"] * (len(self._stories) > 1)
            parts.append(drawing.as_picture(rows, self._show_text, self._show_times))
        for heading, lines in self._kinds():
            body = "".join(f'<div style="white-space:pre-wrap">{escape(x)}</div>' for x in lines)
            parts.append(banner(f"<b>{escape(heading)}</b>{body}", RED))
        parts += [f"<div>{escape(line)}</div>" for line in self._summary()]
        return as_text('<div style="max-width:62em">' + "\n".join(parts) + "</div>")


def _wrapped(line: str) -> str:
    if line.startswith(" "):  # a lost message stays as it was written
        return f"  {line}"
    indents: dict[str, Any] = {"initial_indent": "  ", "subsequent_indent": "    "}
    return textwrap.fill(line, 100, break_long_words=False, break_on_hyphens=False, **indents)
