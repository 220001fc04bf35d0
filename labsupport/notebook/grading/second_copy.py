"""Play an exercise's longest check on a second copy of the bot, while the first takes the others.

A diagnosis never does so: a stranger's bot may keep a store that both copies would write to.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from amnesia_check.checks.playing import Checks
from amnesia_check.checks.trial import Trial


class SideBySide(Checks):
    """It ends with the runs and turns of both copies, so they are judged as one trial's."""

    def __init__(self, trial: Trial, second: Trial) -> None:
        super().__init__(trial, leaving_out=second.plan.checks)
        self._second = second

    def play(self, on_start: Callable[[str], object]) -> Iterator[str]:
        theirs = Checks(self._second)
        with ThreadPoolExecutor(1) as pool:
            playing = pool.submit(lambda: list(theirs.play(on_start)))
            try:
                yield from super().play(on_start)
                playing.result()
            finally:  # or an error or an interrupt would wait for the second copy's last turn
                for process in list(self._second.engine.replicas.values()):
                    process.kill()
        self.runs = theirs.runs | self.runs
        self._trial.engine.transcript.events += self._second.turns
