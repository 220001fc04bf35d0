"""What an audit learns of one thread, as plain data."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from amnesia_check.audit.records import Unreadable, Unsupported
from amnesia_check.audit.stored import Stored
from amnesia_check.model import ToolCall

LESSONS = {
    "tool_ran_twice": "18_the_refund_paid_twice",
    "lost_turn": "03_two_messages_at_once",
    "no_reducer": "06_langgraph_without_checkpointer",
    "unanswered_tool_call": "13_a_tool_call_with_no_result",
    "paused": "14_paused_or_stopped",
    "doubled": "06_langgraph_without_checkpointer",
    "out_of_order": "03_two_messages_at_once",
    "unreadable": "17_reading_a_stored_thread",
}
NOTES = {
    "edited": "A message was edited or a reply regenerated, which leaves a dead branch",
    "waiting": "It waits for an answer, which is a finding only after the time of --paused-for",
    "kept_working": "A call has no result, or a result no call, and the bot makes up for it",
}


@dataclass(frozen=True, slots=True)
class Loss:
    """Where repair_threads.py finds lost messages."""

    checkpoint: str
    places: tuple[int, ...]  # in that checkpoint's list, from 0
    is_certain: bool  # nobody can have meant them to go


@dataclass(frozen=True, slots=True)
class Finding:
    thread: str
    kind: str
    evidence: str
    lesson: str
    store: str
    checkpoint: str = ""  # the newest, as the audit found it
    channel: str = ""  # the key of the messages in its state
    losses: tuple[Loss, ...] = ()
    surplus: tuple[int, ...] = ()  # the places of copies in the newest checkpoint
    tools: tuple[str, ...] = ()
    lost: tuple[Stored, ...] = ()  # only with show_text
    calls: tuple[ToolCall, ...] = ()  # only with show_text


@dataclass(frozen=True, slots=True)
class Note:
    """What looks like a fault, and is none."""

    thread: str
    kind: str
    store: str


@dataclass
class Row:
    """A turn in a thread's story, or the part of one that stands on one branch."""

    messages: list[Stored]
    state: str = "live"  # or: removed, lost, recovered, replaced
    time: str = ""
    checkpoint: str = ""  # the last one that added to it
    after: int | None = None  # the number of the row that it continues

    @property
    def is_dead(self) -> bool:
        return self.state in ("lost", "recovered", "replaced")


@dataclass
class Thread:
    name: str
    store: str
    messages: list[Stored] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    story: list[Row] = field(default_factory=list)
    ttl: int | None = None  # on Redis: seconds, or -1 for no expiry
    checkpoint: str = ""
    channel: str = ""
    is_unfinished: bool = False
    is_pruned: bool = False
    unsupported: str = ""

    def note(self, kind: str, evidence: str | None, **details: Any) -> None:
        """One finding of a kind, so that findings count threads."""
        if evidence and all(finding.kind != kind for finding in self.findings):
            where = self.store, self.checkpoint, self.channel
            evidence = sys.intern(evidence)  # thousands of threads may have the same
            found = Finding(self.name, kind, evidence, LESSONS[kind], *where, **details)
            self.findings.append(found)

    def set_apart(self, kind: str) -> None:
        if (note := Note(self.name, kind, self.store)) not in self.notes:
            self.notes.append(note)

    def note_unreadable(self, record: str, error: Unreadable) -> None:
        self.note("unreadable", f"{record} {error}.")
        if isinstance(error, Unsupported) and not self.messages:
            self.unsupported = f"{record} {error}."


def in_turns(messages: Iterable[Stored]) -> list[list[Stored]]:
    """A turn begins at each question, or at the system messages just before it."""
    turns: list[list[Stored]] = []
    for message in messages:
        if not turns or (message.role in ("user", "system") and turns[-1][-1].role != "system"):
            turns.append([])
        turns[-1].append(message)
    return turns


def questions(messages: Iterable[Stored]) -> list[Stored]:
    return [message for message in messages if message.role == "user"]


def counted(number: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"
