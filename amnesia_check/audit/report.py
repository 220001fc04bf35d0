"""What an audit found, as text, HTML and JSON. Of a healthy thread it keeps only counts."""

import json
import textwrap
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from html import escape
from typing import Any

from amnesia_check.audit import drawing
from amnesia_check.audit.drawing import printable
from amnesia_check.audit.scan import Scan, Unread
from amnesia_check.audit.stored import Stored
from amnesia_check.audit.thread import LESSONS, NOTES, Finding, Note, Row, Thread, counted
from amnesia_check.audit.times import in_utc
from amnesia_check.markup import BLUE, GREEN, GREY, RED, as_text, banner

JSON_VERSION = 1
# These count threads. Past the second limit, a kind of finding lists only the threads' names.
LARGEST, EXPLAINED = 3, 10
Section = tuple[str, list[str], str]  # a heading, its lines and its colour


@dataclass(repr=False)
class Report:
    _scan: Scan
    _show_text: bool
    _show_times: bool
    threads: int = 0
    findings: list[Finding] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    _stores: Counter[str] = field(default_factory=Counter)
    _counts: Counter[str] = field(default_factory=Counter)
    _largest: list[tuple[int, str]] = field(default_factory=list)
    _ttls: list[int] = field(default_factory=list)  # the shortest and the longest
    _stories: list[tuple[str, list[Row]]] = field(default_factory=list)  # of one thread, by store
    _examples: list[tuple[str, list[Row]]] = field(default_factory=list)  # of a scan, by thread

    def add(self, thread: Thread) -> None:
        self.threads += 1
        self._stores[thread.store] += 1
        for finding in thread.findings:
            self.findings.append(
                finding if self._show_text else replace(finding, lost=(), calls=())
            )
        self.notes += thread.notes
        roles = [message.role for message in thread.messages]
        self._counts["one_turn"] += roles.count("user") == 1 and "summary" not in roles
        self._counts["unfinished"] += thread.is_unfinished and not thread.findings
        self._counts["pruned"] += thread.is_pruned
        self._largest = sorted([*self._largest, (-len(roles), thread.name)])[:LARGEST]
        if thread.ttl is not None:
            self._counts["lasting" if thread.ttl < 0 else "expiring"] += 1
            if thread.ttl >= 0:
                self._ttls = [pick([thread.ttl, *self._ttls]) for pick in (min, max)]
        if self._scan.only is not None:
            self._stories.append((thread.store, thread.story))
        elif thread.story:
            self._examples.append((thread.name, thread.story))
            self._scan.stories -= 1

    @property
    def not_read(self) -> list[Unread]:
        return list(self._scan.unread.values())

    @property
    def passed(self) -> bool:
        return not (self.findings or any(each.holds_threads for each in self.not_read))

    def to_json(self) -> str:
        counts = self._counts
        summary: dict[str, Any] = {
            "stores": self._stores,
            "one_turn_share": counts["one_turn"] / (self.threads or 1),
            "largest": [{"thread": name, "messages": -size} for size, name in self._largest],
            "unfinished": counts["unfinished"],
            "pruned": counts["pruned"],
            "not_read": list(map(asdict, self.not_read)),
            "has_store": self._scan.has_store,
        }
        if self._scan.since is not None:
            summary["since"] = in_utc(self._scan.since)
        if counts["expiring"] or counts["lasting"]:
            summary["ttl"] = {"expiring": counts["expiring"], "lasting": counts["lasting"]}
            summary["ttl"] |= zip(("shortest", "longest"), self._ttls, strict=False)
        report: dict[str, Any] = {"version": JSON_VERSION, "threads": self.threads}
        report["findings"] = list(map(self._plain_finding, self.findings))
        report |= {"notes": list(map(asdict, self.notes)), "summary": summary}
        if self._stories:
            report["story"] = [
                vars(row) | {"store": store, "messages": list(map(self._plain, row.messages))}
                for store, rows in self._stories
                for row in rows
            ]
        return json.dumps(report, indent=2)

    def _plain_finding(self, finding: Finding) -> dict[str, object]:
        fields = asdict(replace(finding, lost=())) | {"lost": tuple(map(self._plain, finding.lost))}
        return {name: value for name, value in fields.items() if value or name == "thread"}

    def _plain(self, message: Stored) -> dict[str, object]:
        tools = [call.name for call in message.tool_calls]
        text = {"text": message.text, "arguments": [call.arguments for call in message.tool_calls]}
        shown = text if self._show_text else {}
        return {"role": message.role, "id": message.id, "calls": tools, **shown}

    def _headline(self) -> str:
        hit = len({(finding.store, finding.thread) for finding in self.findings})
        unread = ", ".join(printable(each.name) for each in self.not_read)
        unread = f" Not read: {unread}." * bool(unread)
        if self._stories:
            name = printable(self._largest[0][1])
            return f"Thread {name}: {counted(len(self.findings), 'finding')}.{unread}"
        stores = [f"{number:,} in {printable(store)}" for store, number in self._stores.items()]
        # A store on MongoDB is named with its database, which the audit may have had to look for.
        where = f" ({', '.join(stores)})" * (len(stores) > 1 or "." in "".join(stores))
        read = f"{counted(self.threads, 'thread')} read{where}"
        return f"{read}, {hit or 'none'} with a finding.{unread}"

    def _summary(self) -> list[str]:
        counts, scan, lines = self._counts, self._scan, []
        if scan.since is not None:
            lines.append(
                f"Only threads that have changed since {in_utc(scan.since)} were read, and those "
                "that were in mid-turn then."
                + " A history has no times, so each was read."
                * scan.has_no_times
            )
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
        if scan.has_store:
            lines.append(
                "This database also has a LangGraph store, which was not read. Deleting a thread "
                "leaves what the store holds about its customer."
            )
        return lines

    def _sections(self) -> list[Section]:
        sections = []
        for kind, lesson in LESSONS.items():
            if found := [finding for finding in self.findings if finding.kind == kind]:
                heading = f"{kind}: {counted(len(found), 'thread')}. Lesson {lesson}"
                sections.append((heading, self._lines(found), RED))
        if unread := [f"{each.name}: {each.reason}" for each in self.not_read]:
            sections.append(("Not read, and so not judged:", unread, BLUE))
        apart = []
        for kind, meaning in NOTES.items():
            if names := [note.thread for note in self.notes if note.kind == kind]:
                more = f" and {len(names) - EXPLAINED:,} more" * (len(names) > EXPLAINED)
                apart.append(f"{kind} ({', '.join(names[:EXPLAINED])}{more}): {meaning}.")
        sections += [("Not findings:", apart, GREY)] * bool(apart)
        return [(heading, list(map(printable, lines)), tint) for heading, lines, tint in sections]

    def _lines(self, found: list[Finding]) -> list[str]:
        lines, most = [], len(found) if self._show_text else EXPLAINED
        for finding in found[:most]:
            store = f" ({finding.store})" * (len(self._stores) > 1)
            lines.append(f"{finding.thread}{store}: {finding.evidence}")
            lines += [f"    {call.name} {call.arguments}" for call in finding.calls]
            if not self._stories:
                lines += [f"    {drawing.line(message)}" for message in finding.lost]
        rest = (f"{f.thread} ({', '.join(f.tools)})" if f.tools else f.thread for f in found[most:])
        return lines + [f"And: {', '.join(rest)}"] * bool(found[most:])

    def __repr__(self) -> str:
        parts = [self._headline()]
        for store, rows in self._stories:
            title = f"In {printable(store)}:\n" * (len(self._stories) > 1)
            parts.append(title + drawing.as_lines(rows, self._show_text, self._show_times))
        for heading, lines, _ in self._sections():
            parts.append("\n".join([heading, *map(_wrapped, lines)]))
        return "\n\n".join(filter(None, [*parts, "\n".join(self._summary())]))

    def _repr_html_(self) -> str:
        colour = BLUE if self.findings or self.not_read else GREEN
        parts = [banner(f"<b>{escape(self._headline())}</b>", colour)]
        for store, rows in self._stories:
            parts += [f"<b>In {escape(printable(store))}:</b>"] * (len(self._stories) > 1)
            parts.append(drawing.as_picture(rows, self._show_text, self._show_times))
        for heading, lines, colour in self._sections():
            body = "".join(f'<div style="white-space:pre-wrap">{escape(x)}</div>' for x in lines)
            parts.append(banner(f"<b>{escape(heading)}</b>{body}", colour))
        parts += [f"<div>{escape(line)}</div>" for line in self._summary()]
        for name, rows in self._examples:
            parts.append(f"<h2>Thread {escape(printable(name))}</h2>")
            parts.append(drawing.as_picture(rows, self._show_text, self._show_times))
        return as_text('<div style="max-width:62em">' + "\n".join(parts) + "</div>")


def _wrapped(line: str) -> str:
    if line.startswith(" "):  # a lost message stays as it was written
        return f"  {line}"
    indents: dict[str, Any] = {"initial_indent": "  ", "subsequent_indent": "    "}
    return textwrap.fill(line, 100, break_long_words=False, break_on_hyphens=False, **indents)
