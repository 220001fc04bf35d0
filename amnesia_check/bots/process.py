"""The parent's side of one worker process."""

import itertools
import json
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from amnesia_check.bots.addresses import Refusal
from amnesia_check.bots.descendants import Descendants
from amnesia_check.bots.worker.serve import END_OF_OUTPUT
from amnesia_check.environment import offline_environment
from amnesia_check.errors import LabError
from amnesia_check.run_secrets import hidden, hidden_bytes, secrets_in

BOOT = Path(__file__).parent / "worker" / "boot.py"
KEPT_OUTPUT_BYTES = 20_000
LOAD_TIMEOUT = 180.0  # a first import compiles the libraries, perhaps on a busy laptop


class BotError(LabError):
    """The bot raised, exited or hung."""


class BotRaised(BotError):
    """The bot raised, and its process is still there."""


class BotTimeout(BotError):
    """The bot hung, and was killed."""


@dataclass
class Call:
    """A request under way."""

    entered: threading.Event = field(default_factory=threading.Event)
    answer: Future[Any] = field(default_factory=Future)


class BotProcess:
    """Starts empty, may import libraries ahead, and then loads one bot."""

    def __init__(self, python: str = sys.executable) -> None:
        self._descendants = Descendants()
        self._process = self._launch(python, offline_environment() | self._descendants.badge)
        self.pid = self._process.pid
        self.refused: Refusal | None = None  # where the guard stopped the bot
        self.on_tool_run: Callable[[dict[str, Any]], None] = lambda event: None
        self.at_a_gate = threading.Event()  # the bot has come to a place that "arm" has named
        self._ids = itertools.count()
        self._calls: dict[int, Call] = {}
        self._sending = threading.Lock()
        self._death: str | None = None
        self._secrets: list[str] = []  # the user's own, which an error or a log may quote
        self._output = b""
        self._output_marks = 0
        self._output_arrived = threading.Condition()
        threading.Thread(target=self._read_answers, daemon=True).start()
        threading.Thread(target=self._read_output, daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._death is None

    def preload(self, imports: list[list[str]]) -> None:
        """Import libraries, so that their time does not count against the bot's own timeout."""
        self.wait(self.send("preload", imports), LOAD_TIMEOUT)

    def cpu_seconds(self) -> float:
        with suppress(psutil.Error):
            return sum(psutil.Process(self.pid).cpu_times()[:2])
        return 0.0

    def load(
        self,
        file: Path | str,
        cwd: Path,
        environment: Mapping[str, str],
        path: Sequence[Path] = (),
        timeout: float = LOAD_TIMEOUT,
        name: str = "chat",
        allowed: Sequence[tuple[str, int]] | None = None,
        project: Sequence[Path] = (),
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """Load a file, or a module by name. With `allowed`, any other address ends the process.

        The folders of `project` are searched before the libraries, and those of `path` after.
        With an empty `name` the worker finds the bot. `options` are those of worker/finding.py.
        """
        self._secrets = secrets_in(environment)
        source = str(file.absolute() if isinstance(file, Path) else file)
        settings = str(cwd), dict(environment), list(map(str, path)), name, allowed
        call = self.send("load", source, *settings, list(map(str, project)), dict(options or {}))
        self.wait(call, timeout)

    def send(self, op: str, *args: Any) -> Call:
        call, call_id = Call(), next(self._ids)
        with self._sending:
            if self._death:
                call.entered.set()
                call.answer.set_exception(BotError(self._death))
                return call
            self._calls[call_id] = call
            assert self._process.stdin
            with suppress(OSError):  # the reader sees the death, and fails the call
                line = json.dumps({"id": call_id, "op": op, "args": args})
                self._process.stdin.write(line.encode() + b"\n")
                self._process.stdin.flush()
        return call

    def wait(self, call: Call, timeout: float) -> Any:
        """The call's value. A bot that takes too long is killed, and the error says where."""
        try:
            return call.answer.result(timeout)
        except TimeoutError:
            lines = []
            with suppress(TimeoutError, BotError):
                lines = self.send("where").answer.result(3)
            self.kill()
            message = f"Timeout: the bot did not answer in {timeout:g} s, and was stopped."
            raise BotTimeout("\n  ".join([message, *lines])) from None

    def take_output(self) -> str:
        """The end of what the bot has printed or logged since the last time."""
        with self._output_arrived:
            output, self._output = self._output, b""
        return hidden(output.decode("utf-8", "replace").replace("\r\n", "\n"), self._secrets)

    def kill(self) -> None:
        """Kill the process and all that it started, giving it no chance to save anything."""
        self._death = self._death or "The bot's process was killed."
        self._descendants.kill(self._process)

    def _launch(self, python: str, environment: dict[str, str]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [python, "-u", "-X", "utf8", str(BOOT)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=BOOT.anchor,
            env=environment,
            # Out of reach of the Ctrl-C that interrupts a kernel.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def _read_answers(self) -> None:
        assert self._process.stdin and self._process.stdout
        answers = 0
        with self._process.stdout as lines:
            for line in lines:
                if not line.endswith(b"\n"):
                    break  # killed in mid-answer
                if not line.startswith((b'{"id"', b'{"refused"', b'{"pid"', b'{"event"')):
                    continue  # printed while the interpreter started, before the worker ran
                message = json.loads(hidden_bytes(line))
                if "pid" in message:
                    # A Windows venv's python.exe is a launcher, and the worker is its child.
                    self.pid = message["pid"]
                    continue
                if "refused" in message:
                    self.refused = Refusal(message["refused"], message["by_model_client"])
                    self._death = self.refused.message(in_lesson=True)
                    self.kill()
                    break
                if event := message.get("event"):
                    self.at_a_gate.set() if "held" in event else self.on_tool_run(event)
                    continue
                if "entered" in message:
                    self._calls[message["id"]].entered.set()
                    continue
                answers += 1
                self._await_output(answers)
                answer = self._calls.pop(message["id"]).answer
                if "error" in message:
                    answer.set_exception(BotRaised(hidden(message["error"], self._secrets)))
                else:
                    answer.set_result(message["value"])
        code = self._process.wait()
        with self._sending, suppress(OSError):
            self._death = self._death or f"The bot's process exited with code {code}."
            self._process.stdin.close()
        for call in self._calls.values():
            call.entered.set()
            call.answer.set_exception(BotError(self._death))

    def _await_output(self, marks: int) -> None:
        with self._output_arrived:
            # The wait has a limit, since a bot may have closed its standard error.
            self._output_arrived.wait_for(lambda: self._output_marks >= marks, timeout=2)

    def _read_output(self) -> None:
        stream: Any = self._process.stderr
        with stream:
            while chunk := stream.read1(1 << 20):
                with self._output_arrived:
                    output = hidden_bytes(self._output + chunk)  # before a cut hides its start
                    self._output_marks += output.count(END_OF_OUTPUT)
                    self._output = output.replace(END_OF_OUTPUT, b"")[-KEPT_OUTPUT_BYTES:]
                    self._output_arrived.notify_all()
