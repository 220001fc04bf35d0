"""What a rule finds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from amnesia_check.engine.script import TaggedTurn


@dataclass(frozen=True)
class Fault:
    name: str  # the same on every run
    turn: TaggedTurn  # whose prompt shows it
    what: str
    cause: str = ""  # that the transcript shows
    guess: str = ""  # the likely cause otherwise, as a clause
    lesson: str = ""  # its number, if the check's own lesson is not the best
    advice: str = ""  # on an option of the command
    # What is missing, if a window could have dropped it. Such a fault counts only if it does not
    # happen in the same talk with nothing going on.
    lacks: str = ""
    source: TaggedTurn | None = None  # whose text has leaked

    @property
    def full_name(self) -> str:
        """With the event that brought it on, since each such pair has a fix of its own."""
        return f"{self.name}_after_{self.turn.after}" if self.turn.after else self.name


Turns = Sequence[TaggedTurn]
Rule = Callable[[Turns], Iterator[Fault]]


def crash(turn: TaggedTurn, error: str, overlapped: bool = False) -> Fault:
    cause = "This is a crash: the bot's first turn worked, and this one raised. "
    if overlapped:
        cause += (
            "Most likely two turns use something at once that serves only one, or only one thread."
        )
    else:
        cause += "The check could not be finished, so mend the error first."
    return Fault("crash", turn, f"The bot raised {error}", cause, lesson="08")


def likely(guess: str) -> str:
    return f"Most likely {guess}."
