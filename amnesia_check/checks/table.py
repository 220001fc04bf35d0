"""The checks. Each is one row: a lesson, scenarios, the words of a pass, and rules."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from amnesia_check.checks import effects, forgetting, odd_ids, outcomes, recovery
from amnesia_check.checks.odd_text import ODD_TEXT
from amnesia_check.checks.scenario import HOSTED, Scenario
from amnesia_check.checks.verdict import Run, Verdict
from amnesia_check.engine.long_turns import (
    FailSummary,
    OutgrowContext,
    UntilNextSummary,
    UntilSummary,
    UntilSummaryOfLongTurns,
)
from amnesia_check.engine.script import SAME_WORDS
from amnesia_check.engine.steps import (
    Ask,
    Overlap,
    Restart,
    Say,
    SmallTalk,
    Step,
    Stop,
    TalkOn,
    Tell,
)
from amnesia_check.engine.tool_turns import MixToolTurns, UseEachTool
from amnesia_check.errors import LabError
from amnesia_check.rules.answering import still_answers
from amnesia_check.rules.doubles import nothing_doubles
from amnesia_check.rules.effects import calls_run_once, only_a_yes_runs_it
from amnesia_check.rules.fault import Rule
from amnesia_check.rules.forgetting import deleted_text_stays_gone
from amnesia_check.rules.keeping import (
    facts_are_kept,
    history_moves_on,
    overlapping_turns_are_whole,
)
from amnesia_check.rules.leaks import nothing_crosses
from amnesia_check.rules.providers import prompts_are_accepted, prompts_fit
from amnesia_check.rules.reading import LENGTH
from amnesia_check.rules.replies import (
    only_the_model_speaks_for_it,
    questions_are_sent,
    repeated_words_are_kept,
    replies_are_fresh,
)
from amnesia_check.rules.structure import history_is_well_formed
from amnesia_check.rules.summaries import summary_is_carried, turns_are_read_before_they_go
from amnesia_check.rules.text import words_stay_whole
from amnesia_check.rules.tools import calls_have_results, results_are_kept, specialists_are_told

_WELL_FORMED = (
    history_is_well_formed,
    calls_have_results,
    prompts_are_accepted,
    questions_are_sent,
    replies_are_fresh,
    repeated_words_are_kept,
    only_the_model_speaks_for_it,
)
# These read every conversation of a run, whichever check held it.
EVERYWHERE = (nothing_crosses, nothing_doubles, *_WELL_FORMED, prompts_fit)
SEQUENCES = "sequences"
_ONCE = (calls_run_once, only_a_yes_runs_it)
USUAL = (still_answers, facts_are_kept)


@dataclass(frozen=True)
class Row:
    lesson: str  # its number, unless a fault knows a better one
    scenarios: Sequence[Scenario]  # played in order, until one has a fault
    outcome: str | Callable[[Run], Verdict]  # what to say when no rule was broken
    rules: Sequence[Rule] = USUAL
    # Scenarios that depend on what the bot has done so far. All are played, whatever they find.
    more: Callable[[Run], Iterable[Scenario]] = lambda run: ()
    needs: Sequence[str] = ()  # the checks whose verdicts those ask for

    @property
    def is_about_leaks(self) -> bool:
        """Such a check runs even without recall, and is blamed for no other kind of fault."""
        return list(self.rules) == [nothing_crosses]


def _race(replica: str, where: str, needs: str = "") -> Scenario:
    overlap = Overlap(Tell(), Tell("ticket", replica=replica))
    story = f"Two turns of one session overlapped {where}."
    return Scenario([SmallTalk(replica=replica), overlap, _ASK_BOTH], story, needs=needs)


_ASK_BOTH = Ask(("locker", "ticket"))
_SMALL_TALK = Scenario([TalkOn(LENGTH - 1)], shares="small talk")
_SUMMARIES: list[Step] = [
    UntilSummary(),
    UntilNextSummary(),
    Ask(),
    UntilSummaryOfLongTurns(),
    FailSummary(),
    Ask(),
]
# Ben's short history shows whether the bot keeps anything through a restart.
_RESTART: list[Step] = [Tell(session="{ben}"), Restart(), Ask(session="{ben}"), Ask()]

# In the order of the report.
TABLE = {
    "recall": Row(
        "01",
        [Scenario([Tell(), Ask()], "Turn 1 gave a locker number and turn 2 asked for it.")],
        "The prompt of turn 2 held turn 1.",
    ),
    "isolation": Row(
        "07",
        [
            odd_ids.UNRELATED,
            odd_ids.THE_SAME_WORDS,
            odd_ids.THROUGH_TOOLS,
            *odd_ids.SIMILAR_IDS,
            odd_ids.OVERLAPPING,
        ],
        outcomes.isolation,
        [nothing_crosses],
    ),
    "restart": Row(
        "02",
        [
            Scenario(
                [Tell(), Restart(), Ask()],
                "Turn 1 gave a locker number. The process was killed and started again, and turn "
                "2 asked for it.",
            )
        ],
        "After a kill and a new start, the prompt held the earlier turn.",
    ),
    "replicas": Row(
        "02",
        [
            Scenario(
                [Tell(), Tell("ticket", replica="B"), _ASK_BOTH],
                "Two live processes took turns A, B, A.",
            )
        ],
        outcomes.replicas,
    ),
    "concurrency": Row(
        "03",
        [_race("A", "in one process"), _race("B", "across two processes", needs="replicas")],
        outcomes.concurrency,
        [facts_are_kept, overlapping_turns_are_whole],
    ),
    "retention": Row(
        "04",
        [
            Scenario([TalkOn(), Ask()], shares="small talk"),
            Scenario([Tell("ticket"), Ask(("ticket",), reworded=True)], shares="small talk"),
        ],
        outcomes.retention,
        [facts_are_kept, history_moves_on],
    ),
    "duplication": Row(
        "06", [_SMALL_TALK], "No message stood twice in a prompt.", [nothing_doubles]
    ),
    "structure": Row(
        "05",
        [_SMALL_TALK, Scenario([Say(SAME_WORDS), Say(SAME_WORDS), SmallTalk()])],
        "No repr, missing reply, wrong order or stray tool result was seen.",
        _WELL_FORMED,
    ),
    "text": Row("05", [ODD_TEXT], outcomes.text, [*USUAL, words_stay_whole]),
    "tools": Row(
        "13",
        [Scenario([MixToolTurns()])],
        outcomes.tools,
        [calls_have_results, *USUAL, results_are_kept, specialists_are_told],
    ),
    "stop": Row(
        "14",
        [
            Scenario(
                [SmallTalk(), Tell(), Stop(Tell("ticket")), Ask(("ticket", "locker"))],
                "A reply was streamed, and the caller closed the stream after its first word.",
            )
        ],
        outcomes.stop,
    ),
    "overflow": Row(
        "15",
        [
            Scenario(
                [OutgrowContext(), Tell("ticket"), Ask(("ticket",)), UseEachTool()],
                shares="long turns",
            )
        ],
        outcomes.overflow,
        [*USUAL, prompts_fit],
    ),
    "summary": Row(
        "15",
        [
            Scenario([*_SUMMARIES, *_RESTART], shares="long turns"),
            Scenario(_SUMMARIES, shares="long turns", needs=HOSTED),
        ],
        outcomes.summary,
        [turns_are_read_before_they_go, summary_is_carried],
    ),
    "users": Row(
        "07",
        [
            odd_ids.USERS_APART,
            odd_ids.USERS_ALIKE,
            odd_ids.SAME_SESSION,
            odd_ids.JOINED_IDS,
            odd_ids.ROUND_A_SEPARATOR,
        ],
        outcomes.users,
        [nothing_crosses],
    ),
    "effects": Row("18", [], effects.outcome, _ONCE, effects.scenarios, ["restart", "replicas"]),
    "recovery": Row(
        "08", [], recovery.outcome, USUAL, recovery.scenarios, ["restart", "tools", "summary"]
    ),
    "forget": Row(
        "07",
        [],
        forgetting.outcome,
        [deleted_text_stays_gone, *USUAL],
        forgetting.scenarios,
        ["restart", "replicas", "summary"],
    ),
    SEQUENCES: Row(
        "08",
        [],
        "",
        [*_ONCE, *EVERYWHERE, *USUAL, overlapping_turns_are_whole, deleted_text_stays_gone],
    ),
}
EVERY_CHECK = tuple(TABLE)
_SHARING_A_TALK = "retention", "duplication", "structure"
# These are played first, while further processes start. The others follow in the table's order,
# which puts last what may leave a lock held or a store damaged.
FIRST = ("recall", *_SHARING_A_TALK, "isolation", "users", "summary", "overflow")


def select(only: Iterable[str] = (), skip: Iterable[str] = ()) -> tuple[str, ...]:
    wanted, unwanted = (
        ",".join([names] if isinstance(names, str) else names).replace(",", " ").split()
        for names in (only, skip)
    )
    for name in [*wanted, *unwanted]:
        if name not in TABLE:
            raise LabError(f"There is no check {name!r}. The checks: {', '.join(TABLE)}.")
    wanted = wanted or list(TABLE)
    chosen = tuple(name for name in TABLE if name in wanted and name not in unwanted)
    if not chosen:
        raise LabError("--only and --skip leave no check to run.")
    return chosen


def to_play(chosen: Sequence[str]) -> list[str]:
    """These checks and those that they need, in the order of play.

    `sequences` draws on the others that were chosen, and alone on all.
    """
    needed = {"recall"}.union(
        *([name, *TABLE[name].needs, *(s.needs for s in TABLE[name].scenarios)] for name in chosen),
        TABLE if list(chosen) == [SEQUENCES] else (),
    )
    return [name for name in dict.fromkeys([*FIRST, *TABLE]) if name in needed]


def processes_needed(only: Iterable[str]) -> int:
    scenarios = (each for name in to_play(select(only)) for each in TABLE[name].scenarios)
    return 1 + len(set().union(*(each.further_processes for each in scenarios)))
