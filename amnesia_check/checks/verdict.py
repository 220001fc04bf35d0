"""What came of one check."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from amnesia_check.checks.scenario import Scenario
from amnesia_check.engine.play import Play
from amnesia_check.engine.script import TaggedTurn
from amnesia_check.engine.steps import Options
from amnesia_check.rules.fault import Fault


@dataclass
class Run:
    """The scenarios that a check has played, and what its rules found in them."""

    options: Options
    traits: set[str]  # of the bot, as a scenario's `needs` names them
    has_passed: Callable[[str], bool]  # of an earlier check
    earlier: Mapping[str, "Run"]
    plays: dict[Scenario, Play] = field(default_factory=dict)
    faults: list[tuple[Scenario, Fault]] = field(default_factory=list)
    excused: set[str] = field(default_factory=set)  # what a calm talk lacks as well
    unnamed_tools: tuple[str, ...] = ()  # offered in any check, and never called
    verdict: "Verdict | None" = None  # of a check that knows it best by itself
    apart: set[TaggedTurn] = field(default_factory=set)  # which no other check is to read

    @property
    def turns(self) -> list[TaggedTurn]:
        return [turn for play in self.plays.values() for turn in play.turns]


@dataclass(frozen=True)
class Verdict:
    status: str
    evidence: str
    cause: str = ""
    lesson: str = ""  # its number; by default, that of the check's row
    advice: str = ""  # on an option, which follows the evidence unless the options are fixed
    faults: tuple[str, ...] = ()
    turn: TaggedTurn | None = None  # whose prompt shows a failure
    holds_in_part: bool = False  # it is unknown only because of what could not be tried
    scenario: dict[str, Any] | None = None  # that failed, as --replay reads it


passed, failed, skipped, unknown = (
    partial(Verdict, s) for s in ("pass", "fail", "skip", "unknown")
)
