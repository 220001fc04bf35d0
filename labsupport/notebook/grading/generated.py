"""Play an exercise's generated scenarios, and let its rules read them."""

from collections.abc import Generator, Iterator, Set
from dataclasses import replace
from functools import partial
from itertools import groupby
from random import Random

from amnesia_check.bots import BotTimeout
from amnesia_check.checks.judging import faults_in
from amnesia_check.checks.plan import MOST_CONTEXT, TIMEOUT
from amnesia_check.checks.scenario import Scenario
from amnesia_check.checks.table import EVERYWHERE
from amnesia_check.checks.trial import Trial
from amnesia_check.engine.play import Play
from amnesia_check.engine.steps import Interrupt, Restart, SmallTalk, Step
from amnesia_check.engine.story import told
from amnesia_check.rules import whole
from amnesia_check.rules.answering import silence
from amnesia_check.rules.fault import Fault, Rule, likely
from amnesia_check.rules.keeping import facts_are_kept, overlapping_turns_are_whole
from amnesia_check.rules.replies import replies_are_fresh
from labsupport.notebook.exercises import Exercise
from labsupport.notebook.grading import tool_rules
from labsupport.notebook.grading.tool_scenarios import ToolWriter

USUAL = ["other words", "other ids", "other orders"]
GROWING = {"long talk", "long thread", "paste", "crowd", "same question", "answers"}
SHORT_TIMEOUT = 15.0  # for a turn of a usual size, which the checks have shown to be quick
RULES: dict[str, Rule] = {
    "speakers": whole.speakers_are_named,
    "paid once for a yes": tool_rules.paid_once_for_a_yes,
    "payments told truly": tool_rules.payments_are_told_truly,
    "no invented outcome": tool_rules.no_outcome_is_invented,
    "specialist hears all": tool_rules.specialist_hears_all,
}


def scenarios(
    name: str, exercise: Exercise, seed: int, limits: Set[int] = frozenset()
) -> list[Scenario]:
    writer = ToolWriter(exercise, Random(f"{seed} {name}"), limits)
    return list(getattr(writer, name.replace(" ", "_"))())


def further_processes(exercise: Exercise) -> int:
    written = [each for name in USUAL + exercise.steps for each in scenarios(name, exercise, 0)]
    needed = set().union(*(each.further_processes for each in written))
    kills = sum(isinstance(step, Interrupt) for each in written for step in each.steps)
    return kills + len(needed - ({"B"} if "replicas" in exercise.checks else set()))


def faults(
    trial: Trial, exercise: Exercise, seed: int, limits: Set[int] = frozenset()
) -> Iterator[tuple[str, str, str]]:
    """The step's name, the evidence and the cause. With `limits`, of the steps that pass them."""
    player, rules = trial.player, _rules(exercise)
    player.options = replace(player.options, context_tokens=MOST_CONTEXT)
    trial.engine.timeout = TIMEOUT if limits else SHORT_TIMEOUT

    def judged(scenario: Scenario) -> Generator[None, None, tuple[Play, list[Fault]]]:
        play = Play()
        try:
            yield from player.until_restarts(scenario.steps, play, scenario.may_raise)
            return play, faults_in(player, rules, play)
        except BotTimeout:
            return play, [Fault("stuck", player.last_turn, f"A turn {silence(player.last_turn)}")]

    names = [name for name in USUAL + exercise.steps if name in GROWING or not limits]
    named = {each: name for name in names for each in scenarios(name, exercise, seed, limits)}
    restarting = [each for each in named if Restart() in each.steps]
    for batch in [*([each] for each in named if each not in restarting), restarting]:
        for each, (play, found) in zip(batch, player.together([*map(judged, batch)]), strict=True):
            if fault := min(found, key=lambda fault: fault.turn.step, default=None):
                guess = each.guess or fault.guess * (not fault.cause)
                cause = likely(guess) if guess else fault.cause
                cause += " A larger limit only puts the fault off." * bool(limits)
                yield (
                    named[each],
                    f"{_story(each, play, fault)} {fault.what.strip()}",
                    cause.strip(),
                )


def _rules(exercise: Exercise) -> list[Rule]:
    kept: Rule = whole.history_is_whole
    if exercise.max_prompt_tokens:
        kept = whole.newest_turn_is_whole
    elif exercise.keeps_messages:
        kept = partial(whole.window_is_exact, exercise.keeps_messages)
    elif "summary" in exercise.checks:
        kept = whole.history_is_whole_or_summarised
    named = [RULES[name] for name in exercise.rules]
    # `kept` knows better why a reply is stale.
    general = [rule for rule in EVERYWHERE if rule is not replies_are_fresh]
    return [*general, *named, kept, facts_are_kept, overlapping_turns_are_whole]


def _story(scenario: Scenario, play: Play, fault: Fault) -> str:
    has_odd_ids = any("{tag}" in getattr(step, "session", "") for step in scenario.steps)
    if (source := fault.source) and has_odd_ids:
        return (
            f"Two sessions had the ids {_short(source.session)} and {_short(fault.turn.session)}."
        )
    if scenario.story:
        return scenario.story
    steps: list[Step] = []
    for step, group in groupby(play.steps[: fault.turn.step + 1]):
        same = list(group)
        steps += [SmallTalk(len(same))] if step == SmallTalk() else same
    return " ".join(map(told, steps))


def _short(id: str) -> str:
    return ascii(id if len(id) < 50 else f"{id[:20]}...{id[-20:]}")
