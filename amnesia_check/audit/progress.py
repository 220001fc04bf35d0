"""A line on standard error, for an audit that takes a while."""

import sys
import time

SECONDS = 2
LEAST = 100  # things read. A small store stays quiet, however slowly the libraries load.


class Progress:
    def __init__(self) -> None:
        self._shown, self._threads, self._checkpoints = time.monotonic(), 0, 0
        self._is_on_a_terminal = sys.stderr.isatty()

    def thread(self) -> None:
        self._threads, self._checkpoints = self._threads + 1, 0
        self.say("Read {:,} threads", self._threads)

    def checkpoints(self, number: int) -> None:
        self._checkpoints += number
        self.say("Read {:,} checkpoints of thread {:,}", self._checkpoints, self._threads + 1)

    def say(self, form: str, *numbers: int) -> None:
        if numbers[0] >= LEAST and time.monotonic() - self._shown >= SECONDS:
            self._print(f"{form.format(*numbers)} ...")
            self._shown = time.monotonic()

    def close(self) -> None:
        if self._is_on_a_terminal:
            self._print("")

    def _print(self, text: str) -> None:
        line = f"{text:60}\r" if self._is_on_a_terminal else f"{text}\n"
        print(line, end="", file=sys.stderr, flush=True)
