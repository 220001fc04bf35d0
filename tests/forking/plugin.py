"""Starts the templates, one set for the whole run, and keeps some tests away from them."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

import pytest

import forking_popen
from amnesia_check.checks.table import EVERY_CHECK, processes_needed
from amnesia_check.environment import offline_environment

TEMPLATE = Path(__file__).with_name("template.py")
# These start every process from nothing, as the lab does for a learner.
COLD = [
    "notebooks/00_*",
    "tests/bots/test_process.py::*",
    "tests/bots/test_windows_ways.py::*",
    "tests/checks/test_guard*",
    "tests/exercises/test_exercises.py::test_the_solution_passes?0[26]?",
]
# A script or a kernel may be a test of what gets imported, so only these have theirs forked.
FORKED_SCRIPTS = [
    "tests/audit/test_histories.py::*",
    "tests/snippets/test_hybrid_bot.py::*",
    "tests/snippets/test_migrate_histories.py::*",
    "tests/snippets/test_released_*",
    "tests/snippets/test_the_test_file.py::*",
    "tests/test_real_server_cells.py::*",
    "tests/test_released.py::*",
]


def pytest_configure(config):
    if sys.platform != "linux":
        return
    forking_popen.install()
    if hasattr(config, "workerinput"):  # xdist's workers inherit the variable
        return
    cleanup = ExitStack()
    config.add_cleanup(cleanup.close)
    folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="templates-"))
    os.environ[forking_popen.VARIABLE] = folder
    start_template(cleanup, Path(folder, "kernel"), "kernel")
    for number in range(processes_needed(EVERY_CHECK)):
        start_template(cleanup, Path(folder, f"bot{number}"), "bot")


def start_template(cleanup, address, kind):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(address))
        listener.listen()
        template = subprocess.Popen(
            [sys.executable, "-X", "utf8", TEMPLATE, str(listener.fileno()), kind],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            cwd=TEMPLATE.anchor,
            env=offline_environment() | {"PYDEVD_DISABLE_FILE_VALIDATION": "1"},  # a notice
            start_new_session=True,
        )
    cleanup.enter_context(template)


@cache
def counts_children(file):
    """A fork is not its caller's child, so such a test could not fail."""
    return b".children(" in file.read_bytes()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with pytest.MonkeyPatch.context() as patch:
        if counts_children(item.path) or any(fnmatch(item.nodeid, name) for name in COLD):
            patch.delenv(forking_popen.VARIABLE, raising=False)
        if any(fnmatch(item.nodeid, name) for name in FORKED_SCRIPTS):
            patch.setenv(forking_popen.SCRIPTS_TOO, "1")
        return (yield)
