"""Find and kill all that a bot has started, also what it put in the background.

Run as a script, this does so for a parent that was killed, and could not do it itself.
"""

import os
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

import psutil

DYING_SECONDS = 5.0
# The watcher is started through a process that ends at once, so it is in nobody's tree.
_DETACH = "import subprocess, sys; subprocess.Popen(sys.argv[1:])"


class Descendants:
    """One worker and its descendants. Those that leave its tree still inherit `badge`."""

    def __init__(self) -> None:
        self.badge = {f"LABSUPPORT_WORKER_{uuid.uuid4().hex.upper()}": _watched_owner()}
        self._older = set(psutil.pids())

    def kill(self, worker: subprocess.Popen[bytes]) -> None:
        if worker.poll() is None:
            with suppress(psutil.Error):
                _kill_each(psutil.Process(worker.pid).children(recursive=True))
            if sys.platform != "win32":
                with suppress(OSError):
                    os.killpg(worker.pid, signal.SIGKILL)
            worker.kill()
        worker.wait()
        _kill_all(lambda environment: self.badge.keys() <= environment.keys(), self._older)


@cache
def _watched_owner() -> str:
    """The value of each badge of this process. A watcher kills their wearers when it has gone."""
    owner = uuid.uuid4().hex
    # Only this process holds the other end of the pipe, and the system closes that when it dies.
    watched, _held = os.pipe()
    subprocess.run(
        [sys.executable, "-I", "-S", "-c", _DETACH, sys.executable, "-P", __file__, owner],
        stdin=watched,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=os.path.abspath(os.sep),
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    os.close(watched)
    return owner


def _kill_all(has_badge: Callable[[dict[str, str]], bool], older: set[int]) -> None:
    def wearers() -> Iterator[psutil.Process]:
        for pid in set(psutil.pids()) - older:
            with suppress(psutil.Error, OSError):
                if has_badge((process := psutil.Process(pid)).environ()):
                    yield from (process, *process.children(recursive=True))

    # Repeat until none is left, since one process can start another before it dies.
    deadline = time.monotonic() + DYING_SECONDS
    while (left := list(wearers())) and time.monotonic() < deadline:
        _kill_each(left)


def _kill_each(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    sys.stdin.buffer.read()
    _kill_all(lambda environment: sys.argv[1] in environment.values(), set())
