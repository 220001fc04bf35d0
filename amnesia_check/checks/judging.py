"""Play one scenario, and let rules read it. A loss counts only if a calm talk does not have it."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace

from amnesia_check import tokens
from amnesia_check.checks.scenario import Scenario
from amnesia_check.engine.long_turns import SHORT
from amnesia_check.engine.play import Play
from amnesia_check.engine.player import Player
from amnesia_check.engine.steps import Restart, Step, calm
from amnesia_check.engine.tool_turns import calls_made, results
from amnesia_check.rules.answering import awaits_a_dead_lock
from amnesia_check.rules.fault import Fault, Rule, crash
from amnesia_check.rules.providers import prompts_are_accepted
from amnesia_check.rules.tools import calls_have_results


@dataclass
class Judged:
    play: Play
    faults: list[Fault]
    excused: set[str] = field(default_factory=set)  # what the calm talk lacks as well


def judge(
    player: Player, rules: Sequence[Rule], scenario: Scenario, play: Play
) -> Generator[None, None, Judged]:
    """Yields where the caller must restart the bot."""
    yield from player.until_restarts(scenario.steps, play, scenario.may_raise)
    # A later check may go on with this conversation.
    played, faults = replace(play, turns=list(play.turns)), faults_in(player, rules, play)
    steps = play.steps[: max((f.turn.step + 1 for f in faults if f.lacks), default=0)]
    control = [calm(step, *_room_taken(play, at)) for at, step in enumerate(steps)]
    if control == steps:
        return Judged(played, faults)
    anyway = faults_in(player, rules, player.play(control))
    if crashes := [fault for fault in anyway if fault.name == "crash"]:
        return Judged(played, crashes)
    by_design = {(fault.turn.step, fault.lacks) for fault in anyway if fault.lacks}
    excused = {f.lacks for f in faults if (f.turn.step, f.lacks) in by_design}
    return Judged(played, [f for f in faults if (f.turn.step, f.lacks) not in by_design], excused)


def steps_up_to(fault: Fault, scenario: Scenario, play: Play) -> list[Step]:
    """Without those in which nothing happened, such as an answer that nothing waited for."""
    last = play.places[fault.turn.step] if fault.turn in play.turns else len(scenario.steps)
    taken = {play.places[turn.step] for turn in play.turns}
    steps = enumerate(scenario.steps[: last + 1])
    return [step for at, step in steps if at in taken or step == Restart()]


def _room_taken(play: Play, at: int) -> tuple[int, int]:
    """The calls of a step, and a little more than the tokens of any long results."""
    turns = [turn for turn in play.turns if turn.step == at]
    calls = max(1, sum(len(calls_made(turn)) for turn in turns))
    size = sum(tokens.count(text) for turn in turns for _, text in results(turn, play.turns))
    return calls, (size * 6 // 5 + SHORT * calls) * (size > 2 * SHORT * calls)


def faults_in(player: Player, rules: Sequence[Rule], play: Play) -> list[Fault]:
    faults = [fault for rule in rules for fault in rule(play.turns)]
    if play.crash:  # a provider's refusal says more than the error that it ends in
        faults += [*calls_have_results(play.turns[-1:]), *prompts_are_accepted(play.turns)]
    if any(fault.turn.error for fault in faults):
        return faults  # a rule has explained the error
    if play.hang and not awaits_a_dead_lock(play.turns[-1]):
        raise play.hang
    if play.crash:
        overlapped = any(turn.beside for turn in play.turns)
        return [*faults, crash(player.last_turn, play.crash, overlapped)]
    return faults
