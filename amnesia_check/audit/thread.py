"""What an audit learns of one thread, as plain data."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from amnesia_check.audit.records import Stored, Unreadable, Unsupported

LESSONS = {
    "lost_turn": "03_two_messages_at_once",
    "unanswered_tool_call": "13_a_tool_call_with_no_result",
    "paused": "14_paused_or_stopped",
    "doubled": "06_langgraph_without_checkpointer",
    "out_of_order": "03_two_messages_at_once",
    "unreadable": "17_reading_a_stored_thread",
}


@dataclass(frozen=True)
class Finding:
    thread: str
    kind: str
    evidence: str
    lesson: str
    store: str
    lost: tuple[Stored, ...] = ()  # only with show_text


@dataclass
class Row:
    """A turn in a thread's story, or the part of one that stands on one branch."""

    messages: list[Stored]
    state: str = "live"  # or: removed, lost, recovered
    time: str = ""
    checkpoint: str = ""  # the last one that added to it
    after: int | None = None  # the number of the row that it continues

    @property
    def is_dead(self) -> bool:
        return self.state in ("lost", "recovered")


@dataclass
class Thread:
    name: str
    store: str
    messages: list[Stored] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    story: list[Row] = field(default_factory=list)
    ttl: int | None = None  # on Redis: seconds, or -1 for no expiry
    is_unfinished: bool = False
    is_pruned: bool = False
    unsupported: str = ""

    def note(self, kind: str, evidence: str | None, lost: Iterable[Stored] = ()) -> None:
        """One finding of a kind, so that findings count threads."""
        if evidence and all(finding.kind != kind for finding in self.findings):
            found = Finding(self.name, kind, evidence, LESSONS[kind], self.store, tuple(lost))
            self.findings.append(found)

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


def counted(number: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"
