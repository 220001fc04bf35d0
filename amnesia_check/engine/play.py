"""What is left of a scenario that has been played."""

import secrets
from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from amnesia_check.engine import steps as do
from amnesia_check.engine.script import TaggedTurn, Talk, new_session

if TYPE_CHECKING:  # or every command would import psutil as it starts
    from amnesia_check.bots import BotTimeout


def _new_ids() -> dict[str, str]:
    return defaultdict(new_session, tag=secrets.token_hex(6))


@dataclass(eq=False)
class Play:
    """A scenario as it happened."""

    steps: list[do.Step] = field(default_factory=list)  # with each Stretch written out
    places: list[int] = field(default_factory=list)  # of each, in the scenario
    turns: list[TaggedTurn] = field(default_factory=list)
    crash: str = ""  # the error that ended it
    hang: "BotTimeout | None" = None  # that ended it, where a lock may have been left held
    is_whole: bool = False  # it came to its last step
    slower: TaggedTurn | None = None  # what to expect, after a race that was missed
    ids: dict[str, str] = field(default_factory=_new_ids)
    talks: dict[str, Talk] = field(default_factory=lambda: defaultdict(list))

    def talk_of(self, line: do.Line) -> Talk:
        return self.talks[line.session.format_map(self.ids)]
