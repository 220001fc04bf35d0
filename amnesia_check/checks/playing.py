"""Play the checks' scenarios, and let each check's rules read them."""

from collections.abc import Callable, Collection, Generator, Iterator
from dataclasses import replace

from amnesia_check.checks.scenario import HOSTED, Scenario
from amnesia_check.checks.table import TABLE, Row, to_play
from amnesia_check.checks.trial import Trial
from amnesia_check.checks.verdict import Run
from amnesia_check.checks.weighing import verdict_on
from amnesia_check.engine.play import Play
from amnesia_check.engine.steps import Restart, calm
from amnesia_check.rules.fault import Fault, crash


class Checks:
    """The checks of one trial. `runs` has those that have ended."""

    def __init__(self, trial: Trial, leaving_out: Collection[str] = ()) -> None:
        self.runs: dict[str, Run] = {}
        self._trial, self._player = trial, trial.player
        self._shared: dict[str, Play] = {}
        self._leaving_out = leaving_out

    def play(self, on_start: Callable[[str], object]) -> Iterator[str]:
        """Yields each check's name as it ends. Checks that restart the bot share the restart."""
        waiting = [n for n in to_play(self._trial.plan.checks) if n not in self._leaving_out]
        while waiting:
            name = waiting.pop(0)
            if self.runs and not (TABLE[name].is_about_leaks or self._has_passed("recall")):
                continue
            on_start(name)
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
        run = Run(self._player.options, self._trial.traits)
        for scenario in filter(self._applies, row.scenarios):
            if faults := (yield from self._scenario(row, run, scenario)):
                for narrower in scenario.narrower if faults[0].name != "crash" else ():
                    if closer := (yield from self._scenario(row, run, narrower)):
                        scenario, faults = narrower, closer
                        break
                run.faults = [(scenario, fault) for fault in faults]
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
        yield from self._player.until_restarts(scenario.steps, play, scenario.may_raise)
        # A later check may go on with this conversation.
        run.plays[scenario] = replace(play, turns=list(play.turns))
        if scenario.shares and not any(t.fails_on or t.restarts for t in play.turns):
            self._shared[scenario.shares] = play
        faults = self._faults(row, play)
        steps = play.steps[: max((f.turn.step + 1 for f in faults if f.lacks), default=0)]
        if (control := list(map(calm, steps))) == steps:
            return faults
        anyway = self._faults(row, self._player.play(control))
        if crashes := [fault for fault in anyway if fault.name == "crash"]:
            return crashes
        by_design = {(fault.turn.step, fault.lacks) for fault in anyway if fault.lacks}
        run.excused |= {f.lacks for f in faults if (f.turn.step, f.lacks) in by_design}
        return [fault for fault in faults if (fault.turn.step, fault.lacks) not in by_design]

    def _faults(self, row: Row, play: Play) -> list[Fault]:
        faults = [fault for rule in row.rules for fault in rule(play.turns)]
        if any(fault.turn.error for fault in faults):
            return faults  # a rule has explained the error
        if play.hang:
            raise play.hang
        if play.crash:
            overlapped = any(turn.beside for turn in play.turns)
            return [*faults, crash(self._trial.turns[-1], play.crash, overlapped)]
        return faults


def _advance(check: Iterator[None]) -> bool:
    """Play on. True if the check now waits for a restart."""
    return next(check, "ended") is None


def _restarts(row: Row) -> bool:
    return any(Restart() in scenario.steps for scenario in row.scenarios)
