"""Play the checks' scenarios, and let each check's rules read them."""

from collections.abc import Callable, Collection, Generator, Iterator
from itertools import chain

from amnesia_check.checks import sequences
from amnesia_check.checks.judging import judge
from amnesia_check.checks.scenario import HOSTED, Scenario
from amnesia_check.checks.table import SEQUENCES, TABLE, Row, to_play
from amnesia_check.checks.trial import Trial
from amnesia_check.checks.verdict import Run
from amnesia_check.checks.weighing import verdict_on
from amnesia_check.engine.play import Play
from amnesia_check.engine.steps import Restart
from amnesia_check.rules.fault import Fault


class Checks:
    """The checks of one trial. `runs` has those that have ended."""

    def __init__(self, trial: Trial, leaving_out: Collection[str] = ()) -> None:
        self.runs: dict[str, Run] = {}
        self._trial, self._player = trial, trial.player
        self._shared: dict[str, Play] = {}
        self._leaving_out = leaving_out

    def play(self, on_start: Callable[[str], object]) -> Iterator[str]:
        """Yields each check's name as it ends. Checks that restart the bot share the restart."""
        plan = self._trial.plan
        names = ["recall", SEQUENCES] if plan.replay else to_play(plan.checks)
        waiting = [name for name in names if name not in self._leaving_out]
        while waiting:
            name = waiting.pop(0)
            if self.runs and not (TABLE[name].is_about_leaks or self._has_passed("recall")):
                continue
            on_start(name)
            if name == SEQUENCES:
                self.runs[name] = sequences.run(self._trial, self.runs, on_start)
                yield name
                continue
            under_way = {name: self._check(name)}
            if not _advance(under_way[name]):
                yield name
                continue
            for other in [other for other in waiting if _restarts(TABLE[other])]:
                waiting.remove(other)
                under_way[other] = self._check(other)
                if not _advance(under_way[other]):
                    del under_way[other]
                    yield other
            while under_way:
                self._trial.engine.restart()
                self._shared.clear()
                for ended in [each for each in under_way if not _advance(under_way[each])]:
                    del under_way[ended]
                    yield ended

    def _check(self, name: str) -> Iterator[None]:
        row = TABLE[name]
        run = Run(self._player.options, self._trial.traits, self._has_passed, self.runs)
        for scenario in filter(self._applies, chain(row.scenarios, row.more(run))):
            if faults := (yield from self._scenario(row, run, scenario)):
                for narrower in scenario.narrower if faults[0].name != "crash" else ():
                    if closer := (yield from self._scenario(row, run, narrower)):
                        scenario, faults = narrower, closer
                        break
                run.faults += [(scenario, fault) for fault in faults]
                if scenario in row.scenarios or run.plays[scenario].hang:
                    break
        self.runs[name] = run

    def _applies(self, scenario: Scenario) -> bool:
        traits, needs = self._trial.traits, scenario.needs
        if HOSTED in traits and scenario.is_the_hosts_job:
            return False
        return self._has_passed(needs) if needs in TABLE else not needs or needs in traits

    def _has_passed(self, name: str) -> bool:
        run = self.runs.get(name)
        return run is not None and verdict_on(name, run, run.faults).status == "pass"

    def _scenario(
        self, row: Row, run: Run, scenario: Scenario
    ) -> Generator[None, None, list[Fault]]:
        play = self._shared.pop(scenario.shares, None) or Play()
        judged = yield from judge(self._player, row.rules, scenario, play)
        run.plays[scenario] = judged.play
        run.excused |= judged.excused
        if scenario.shares and not any(t.fails_on or t.restarts for t in play.turns):
            self._shared[scenario.shares] = play
        return judged.faults


def _advance(check: Iterator[None]) -> bool:
    """Play on. True if the check now waits for a restart."""
    return next(check, "ended") is None


def _restarts(row: Row) -> bool:
    return any(Restart() in scenario.steps for scenario in row.scenarios)
