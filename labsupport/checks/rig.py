"""A bot's processes, model and stores for one run, and the turns that the checks take with them."""

import os
import re
import tempfile
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from pathlib import Path

from labsupport.bots import BotError, BotProcess, Call, Spares, library_imports
from labsupport.checks.plan import Plan, address_of, find_target, processes_needed
from labsupport.checks.player import Player, Turn
from labsupport.checks.script import TAG, Line, Script
from labsupport.checks.waiting import await_prompt, stillness
from labsupport.environment import addresses
from labsupport.errors import LabError
from labsupport.model import Endpoint

_CHANGES_EACH_RUN = re.compile(
    rf"[0-9a-f]{{8}}(-?[0-9a-f]{{4}}){{3}}-?[0-9a-f]{{12}}|0x[0-9a-f]+|\d{{5,}}|{TAG.pattern}"
)


class Raised(Exception):
    """The bot raised, and its process is still there to be judged."""


def new_session() -> str:
    return str(uuid.uuid4())


class Rig:
    """Everything that it opens is closed by `cleanup`."""

    def __init__(self, plan: Plan, spares: Spares | None, cleanup: ExitStack) -> None:
        self.plan, self._cleanup = plan, cleanup
        self.target = find_target(plan.bot)
        self._project = [] if plan.path else self.target.project()
        self._allowed, python = plan.allowed(), plan.interpreter()
        scratch = tempfile.TemporaryDirectory(prefix="labsupport-", ignore_cleanup_errors=True)
        self._folder = Path(cleanup.enter_context(scratch)).resolve()
        file = self.target.file()
        self._imports = library_imports(file, [*plan.path, *self._project]) if file else []
        self._spares = spares or Spares(python)
        if not spares:
            cleanup.callback(self._spares.close)
        self._to_start = processes_needed(plan.checks)
        try:
            # One a core for now. The rest import while the first takes its turns.
            self._spares.warm(self._imports, min(self._to_start, os.cpu_count() or 1))
        except OSError as error:
            raise LabError(f"Cannot start {python}: {error.strerror}") from None

        from labsupport.stores import Stores  # slow to import, so the processes start first

        stores = cleanup.enter_context(Stores(self._folder))
        self.script = Script()
        self.player = Player(self.script)
        model = cleanup.enter_context(Endpoint(self.player.respond))
        cleanup.callback(self._release_all)
        self._allowed += [address_of(model.url), address_of(stores.redis_url)]
        self._environment = addresses(
            model.url, plan.redis_url or stores.redis_url, plan.database_url or stores.database_url
        )
        self._cwd = Path(plan.cwd or self._folder / "bot").absolute()
        self._cwd.mkdir(exist_ok=True)
        self.overlapped: set[str] = set()  # sessions whose turns were not taken one by one
        self.live: list[BotProcess] = []

    def start(self) -> BotProcess:
        """One more process with the bot loaded."""
        process = self._spares.take()
        self._cleanup.callback(process.kill)
        try:
            with self._watching(process):
                process.preload(self._imports)
        except LabError as error:
            python = self.plan.python or "Python"
            raise LabError(f"Cannot run a bot on {python} (3.9 or later?). {error}") from None
        try:
            where = self.target.source, self._cwd, self._environment, self.plan.path
            process.load(*where, self.plan.timeout, self.target.name, self._allowed, self._project)
        except BotError as error:
            self._stop_if_refused(process)
            raise (LabError if str(error).startswith("Timeout:") else Raised)(str(error)) from None
        self.live.append(process)
        self._to_start = max(0, self._to_start - 1)
        self._spares.warm(self._imports, self._to_start)
        return process

    def kill_all(self) -> None:
        while self.live:
            process = self.live.pop()
            process.kill()
            self._stop_if_refused(process)

    def say(self, session: str, line: Line, process: BotProcess | None = None) -> Turn:
        process, turn = process or self.live[0], Turn(session, line)
        started = time.monotonic()
        self._finish(turn, process, self._begin(turn, process))
        turn.seconds = time.monotonic() - started
        self._ask(process, "settle")
        return turn

    def overlap(
        self, first: Turn, second: Turn, processes: list[BotProcess], measured: Turn
    ) -> bool:
        """Put both turns in flight, then let them finish in order. False if the second waited.

        `measured` is an ordinary turn. It shows which of the bot's calls to hold, since a router
        may call the model before the history is read, and how slow this machine is.
        """
        self.overlapped |= {first.session, second.session}
        calls = [call.mark for call in measured.own_calls]
        first.hold_at = second.hold_at = calls.index(measured.mark) if measured.mark in calls else 0
        patience = min(0.75 + 4 * measured.seconds, self.plan.timeout)
        one, other = processes[0], processes[-1]
        first_call = self._begin(first, one)
        await_prompt(first, first_call, self.plan.timeout)
        second_call = self._begin(second, other)
        second_call.entered.wait(self.plan.timeout)
        await_prompt(
            second, second_call, patience, stillness(other.cpu_seconds, 4 * measured.seconds)
        )
        together = second.held.is_set()
        if together:
            self._ask(one, "note_turns_in_flight")
        first.released.set()
        if together:
            # Bounded, because the second turn may hold something that the first one needs.
            wait([first_call.answer], 5 * patience)
            self._ask(one, "settle")
        second.released.set()
        try:
            self._finish(first, one, first_call)
        finally:
            self._finish(second, other, second_call)
        for process in processes:
            self._ask(process, "settle")
        return together

    def steady(self, message: str) -> str:
        """A bot's error on one line, less the ids, ports and folders of this run."""
        message = message.replace(str(self._folder), "...")
        return _CHANGES_EACH_RUN.sub("...", " ".join(message.replace("\n  ", "; ").split()))

    def _begin(self, turn: Turn, process: BotProcess) -> Call:
        self.player.begin(turn)
        return process.send("chat", turn.session, turn.line.text)

    def _finish(self, turn: Turn, process: BotProcess, call: Call) -> None:
        reply = None
        try:
            with self._watching(process):
                reply = process.wait(call, self.plan.timeout)
        finally:
            self.player.end(turn, reply or "")

    def _ask(self, process: BotProcess, op: str) -> None:
        with self._watching(process):
            process.wait(process.send(op), self.plan.timeout + 5)

    @contextmanager
    def _watching(self, process: BotProcess) -> Iterator[None]:
        try:
            yield
        except BotError as error:
            self._stop_if_refused(process)
            if process.alive:
                raise Raised(str(error)) from None
            last_words = process.take_output().strip()[-300:].splitlines()[-3:]
            printed = "".join(f"\n  It printed: {line}" for line in last_words)
            raise LabError(f"{error}{printed}") from None

    def _stop_if_refused(self, process: BotProcess) -> None:
        if address := process.refused:
            raise LabError(
                f"The bot tried to reach {address}, and was refused: a diagnosis must not touch "
                "production. Have it read OPENAI_BASE_URL, REDIS_URL and DATABASE_URL, or opt in "
                f"with --allow {address}."
            ) from None

    def _release_all(self) -> None:
        for turn in self.player.turns:
            turn.released.set()
