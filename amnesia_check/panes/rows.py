"""The panes as data: one row for each message, with a cell for the store and one for the prompt."""

from dataclasses import dataclass, field
from typing import Literal

from amnesia_check.engine.transcript import Look, Turn

State = Literal[
    "kept",
    "masked",
    "quoted",  # word for word, inside another message
    "summarised",  # its facts are inside another message
    "omitted",  # a summariser read it, and kept nothing of it
    "trimmed",
    "stale",  # its turn was still under way when the prompt was built
    "missing",
    "extra",  # there, but not said in this session, or there once more
    "paused",  # the reply of a turn that paused
    "resumed",  # the answer to a pause
    "stopped",  # a reply that the customer cut short
    "unanswered",  # the place of a result, after a call that has none
    "awaited",  # the same, while its turn is paused or under way
    # A result is missing from the store, and a later prompt did not suffer from that.
    "mended",
    "uncalled",  # the place of a call, before a result that has none
    "stray",  # a result that does not follow its call
    "dropped",  # a result that the model once had, in a turn that is still there; or a lost call
    "blank",
]


@dataclass(slots=True)
class Cell:
    state: State = "blank"
    position: int = 0  # counted from 1, in the store or the prompt
    text: str | None = None  # if it is not the row's


@dataclass(slots=True, eq=False)
class Row:
    role: str  # also "call", "result", "pause", "event" and "error"
    text: str
    turn: Turn | None = None
    stored: Cell = field(default_factory=Cell)
    sent: Cell = field(default_factory=Cell)
    leaked_from: str | None = None
    is_double: bool = False
    happened: bool = False  # a call that the model made, or a result that its tool gave

    def cell(self, pane: str) -> Cell:
        return self.stored if pane == "stored" else self.sent


@dataclass
class Panes:
    last: Turn | None
    look: Look
    rows: list[Row] = field(default_factory=list)
    shuffled: dict[str, str] = field(default_factory=dict)  # by pane: how its order is wrong
    malformed: list[str] = field(default_factory=list)  # what the prompt holds
    leaked_aside: str | None = None  # the session whose text another call of the turn held
    waiting: Turn | None = None  # a turn whose pause has had no answer
    # A turn that met a pause with no yes, and the results that the waiting calls then had.
    unapproved: list[tuple[Turn, list[str]]] = field(default_factory=list)
    has_resumed: bool = False  # the last turn answered a pause
