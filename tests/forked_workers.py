"""The `forked_workers` fixture: bots start from a process that has imported their libraries.

Importing is most of what a short run of a bot costs. Each bot still gets a process of its own, with
the real worker and the real libraries. The templates take turns, so any three bots in a row have
three hash seeds, as a first process, a restarted one and a replica must.
"""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle
from pathlib import Path

import pytest

from labsupport.bots import BotProcess, spares
from labsupport.bots.process import BOOT
from labsupport.checks.table import EVERY_CHECK, processes_needed
from labsupport.environment import offline_environment

TEMPLATE = Path(__file__).with_name("worker_template.py")


class Fork:
    """What BotProcess uses of a Popen."""

    def __init__(self, template, environment):
        stdin, stdout, stderr, status = (os.pipe() for _ in range(4))
        theirs = [stdin[0], stdout[1], stderr[1], status[1]]
        socket.send_fds(template, [json.dumps(environment).encode()], theirs)
        for pipe in theirs:
            os.close(pipe)
        self.stdin = os.fdopen(stdin[1], "wb")
        self.stdout, self.stderr, self._status = (
            os.fdopen(pipe[0], "rb") for pipe in (stdout, stderr, status)
        )
        self.pid = int(self._status.readline())
        self._exit = ThreadPoolExecutor(1).submit(self._read_exit_code)

    def _read_exit_code(self):
        with self._status:
            return int(self._status.readline())

    def poll(self):
        return self.wait() if self._exit.done() else None

    def wait(self):
        return self._exit.result()

    def kill(self):
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)


def start_template(cleanup):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    environment = offline_environment() | {"PYTHONHASHSEED": "random"}
    command = [sys.executable, "-uPX", "utf8", TEMPLATE, BOOT]
    with theirs:
        process = subprocess.Popen(
            command, stdin=theirs, stderr=subprocess.DEVNULL, cwd=BOOT.anchor, env=environment
        )
    cleanup.enter_context(process)
    cleanup.callback(process.kill)
    return cleanup.enter_context(ours)


@pytest.fixture(scope="session")
def forked_process():
    """A kind of BotProcess. It starts as usual on another Python or path, and outside Linux."""
    if sys.platform != "linux":
        yield BotProcess
        return
    with ExitStack() as cleanup:
        templates = [start_template(cleanup) for _ in range(processes_needed(EVERY_CHECK))]
        next_template = cycle(templates).__next__
        their_python = sys.executable, os.environ.get("PYTHONPATH")

        class ForkedProcess(BotProcess):
            def _launch(self, python, environment):
                if (python, environment.get("PYTHONPATH")) != their_python:
                    return super()._launch(python, environment)
                return Fork(next_template(), environment)

            def send(self, op, *args):
                if op == "preload" and isinstance(self._process, Fork):
                    for template in templates:
                        template.send(json.dumps(args[0]).encode())
                return super().send(op, *args)

        yield ForkedProcess


@pytest.fixture
def forked_workers(forked_process, monkeypatch):
    monkeypatch.setattr(spares, "BotProcess", forked_process)
