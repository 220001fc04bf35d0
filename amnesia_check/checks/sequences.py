"""The check `sequences`: play generated scenarios, and shrink one that breaks a rule."""

import time
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from random import Random

from amnesia_check.bots import BotTimeout
from amnesia_check.checks.generating import Repertoire, generate
from amnesia_check.checks.judging import Judged, judge, steps_up_to
from amnesia_check.checks.scenario import Scenario, listed
from amnesia_check.checks.shrinking import shrink
from amnesia_check.checks.table import SEQUENCES, TABLE
from amnesia_check.checks.trial import Trial
from amnesia_check.checks.verdict import Run, Verdict, passed, skipped, unknown
from amnesia_check.checks.weighing import blame, verdict_on
from amnesia_check.engine.play import Play
from amnesia_check.engine.script import TaggedTurn
from amnesia_check.engine.steps import Restart, Step, Stop, calm
from amnesia_check.engine.story import told
from amnesia_check.engine.tool_turns import calls_made
from amnesia_check.rules.answering import awaits_a_dead_lock, silence
from amnesia_check.rules.fault import Fault

BY_DEFAULT = 6  # scenarios
BATCH = 12  # so many share their restarts, in a longer search
_READ_EVERYWHERE = ("isolation", "duplication", "structure")


def run(trial: Trial, earlier: Mapping[str, Run], progress: Callable[[str], object]) -> Run:
    this = Run(trial.player.options, trial.traits, lambda name: False, earlier)
    search, before = _Search(trial, this, progress), set(trial.turns)
    this.verdict = search.replay() if trial.plan.replay else search.explore()
    this.apart = set(trial.turns) - before
    return this


class _Search:
    def __init__(self, trial: Trial, run: Run, progress: Callable[[str], object]) -> None:
        self._trial, self._run, self._progress = trial, run, progress
        self._start = len(trial.engine.transcript.events)

    def replay(self) -> Verdict | None:
        judged = self._play_together(self._trial.plan.replay)
        for scenario, each in judged.items():
            self._note(scenario, each, "")
        for scenario, each in judged.items():
            if missed := _not_taken(scenario, each.play):
                return unknown(f"The bot gave no occasion for this step: {told(missed[0])}")
        return passed(f"No rule was broken in the replayed scenario{'s' * (len(judged) > 1)}.")

    def explore(self) -> Verdict | None:
        plan, runs = self._trial.plan, self._run.earlier
        found = blame(runs, self._trial.turns)
        if broken := [name for name in _READ_EVERYWHERE if found[name]]:
            return skipped(
                f"It means nothing until {listed(broken)} pass{'es' * (not broken[1:])}."
            )
        good = {name for name in runs if verdict_on(name, runs[name], found[name]).status == "pass"}
        harmful = {fault.turn.after for faults in found.values() for _, fault in faults}
        # A kill costs a process of its own, which the default run does not pay for.
        if not plan.explore or any(map(awaits_a_dead_lock, self._trial.turns)):
            harmful.add("kill")
        repertoire = Repertoire.of(runs, good, harmful)
        deadline, doubt = time.monotonic() + plan.explore, ""
        size = BATCH if plan.explore else BY_DEFAULT
        for played in count(size, size):
            numbers = range(played - size, played)
            batch = [generate(repertoire, Random(f"{plan.seed} {n}")) for n in numbers]
            for scenario, judged in self._play_together(batch).items():
                if judged.faults and self._is_confirmed(scenario, judged):
                    return None
                if judged.faults and not doubt:
                    doubt = f"{' '.join(map(told, scenario.steps))} {judged.faults[0].what}"
            self._trial.engine.discard(self._start)
            self._progress(f"{SEQUENCES}, {played} scenarios")
            if time.monotonic() >= deadline:
                break
        if doubt:
            return unknown(f"This broke a rule once, and not when it was played again. {doubt}")
        left_out = [name for name in runs if found[name]]
        remark = f" They had no step that fails {listed(left_out, 'or')}." * bool(left_out)
        return passed(f"No rule was broken in {played} scenarios from seed {plan.seed}.{remark}")

    def _is_confirmed(self, scenario: Scenario, judged: Judged) -> bool:
        name = judged.faults[0].name

        def fails(steps: Sequence[Step]) -> list[Step] | None:
            self._progress(f"{SEQUENCES}, shrinking {len(steps)} steps")
            self._trial.engine.discard(self._start)
            [(again, result)] = self._play_together([steps]).items()
            if not (same := [fault for fault in result.faults if fault.name == name]):
                return None
            story = f"Seed {self._trial.plan.seed} gave this scenario:"
            self._run.faults.clear()
            self._note(again, replace(result, faults=same), story)
            return steps_up_to(same[0], again, result.play)

        steps = shrink(steps_up_to(judged.faults[0], scenario, judged.play), fails)
        if not (is_real := bool(fails(steps) or fails(steps))):
            self._run.faults.clear()
        return is_real

    def _note(self, scenario: Scenario, judged: Judged, story: str) -> None:
        scenario = replace(scenario, story=story)
        self._run.plays[scenario] = judged.play
        self._run.faults += [(scenario, fault) for fault in judged.faults]

    def _play_together(self, batch: Sequence[Sequence[Step]]) -> dict[Scenario, Judged]:
        scenarios = [Scenario(steps) for steps in batch]
        restarts = max(each.steps.count(Restart()) for each in scenarios)
        needs_b = any("B" in each.further_processes for each in scenarios)
        lacks_b = needs_b and "B" not in self._trial.engine.replicas
        self._trial.expect(restarts + lacks_b + sum(each.kills for each in scenarios))
        judged = self._trial.player.together(list(map(self._judge, scenarios)))
        return dict(zip(scenarios, judged, strict=True))

    def _judge(self, scenario: Scenario) -> Generator[None, None, Judged]:
        player, play = self._trial.player, Play()
        try:
            judged = yield from judge(player, TABLE[SEQUENCES].rules, scenario, play)
        except BotTimeout:
            turn, guess = player.last_turn, "an earlier turn has left a lock held"
            return Judged(play, [Fault("stuck", turn, f"A turn {silence(turn)}", guess=guess)])
        if all(calm(step) == step for step in play.steps):  # then `retention` has the last word
            judged.faults = [fault for fault in judged.faults if not fault.lacks]
        return judged


def _not_taken(scenario: Scenario, play: Play) -> list[Step]:
    def has_happened(turn: TaggedTurn) -> bool:
        is_unstopped = isinstance(play.steps[turn.step], Stop) and not turn.stopped
        is_uncalled = turn.tools and not (turn.repeats or calls_made(turn))
        return not (is_unstopped or is_uncalled or (turn.trouble and not turn.met_trouble))

    places = {play.places[turn.step] for turn in play.turns if has_happened(turn)}
    steps = enumerate(scenario.steps)
    return [step for at, step in steps if at not in places and step != Restart()]
