"""Find and kill all that a bot has started, also what it put in the background."""

import os
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress

import psutil

DYING_SECONDS = 5.0


class Descendants:
    """One worker and its descendants. Those that leave its tree still inherit `badge`."""

    def __init__(self) -> None:
        self.badge = {f"LABSUPPORT_WORKER_{uuid.uuid4().hex.upper()}": "1"}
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
        # Repeat until none is left, since one process can start another before it dies.
        deadline = time.monotonic() + DYING_SECONDS
        while (left := list(self._with_badge())) and time.monotonic() < deadline:
            _kill_each(left)

    def _with_badge(self) -> Iterator[psutil.Process]:
        for pid in set(psutil.pids()) - self._older:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if self.badge.keys() <= process.environ().keys():
                    yield process


def _kill_each(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
