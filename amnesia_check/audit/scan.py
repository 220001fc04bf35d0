"""What one audit was asked for, and what it has learnt of the store as a whole."""

from collections.abc import Collection
from dataclasses import dataclass, field

from amnesia_check.audit.progress import Progress


@dataclass(frozen=True)
class Unread:
    """A table, a collection or a kind of key that was not judged."""

    name: str
    reason: str
    holds_threads: bool  # False where it only might


@dataclass
class Scan:
    only: str | None
    since: float | None
    paused_for: float
    may_repeat: Collection[str]  # names of tools
    stories: int  # how many more of the threads with a finding are to be drawn
    progress: Progress = field(default_factory=Progress)
    unread: dict[str, Unread] = field(default_factory=dict)
    has_store: bool = False
    has_no_times: bool = False
    has_read_checkpoints: bool = False  # though with `since` it may have met no thread

    def pass_over(self, name: str, reason: str, holds_threads: bool) -> None:
        self.unread.setdefault(name, Unread(name, reason, holds_threads))
