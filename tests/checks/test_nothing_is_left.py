"""However a run ends, no process of the bot's and no folder stays behind."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress

import psutil
import pytest

from amnesia_check.scratch_folder import scratch_folder

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

BOT = """
import socket, subprocess, tempfile
tempfile.mkdtemp()
# The shell ends at once, so its child is in no tree and no group of the bot's.
shell = subprocess.run(
    "sleep 600 >/dev/null 2>&1 & echo $!", shell=True, start_new_session=True, capture_output=True
)
def chat(s, text):
    if not memory:
        with socket.create_connection({address}) as test:
            test.sendall(shell.stdout + b"%d" % os.getpid())
            test.recv(1)
    return answer(memory[s], text)
"""
# A test run in the background inherits an ignored SIGINT.
MAIN = """import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
from labsupport.cli import main
sys.exit(main())"""


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(("ending", "code"), [("", 0), ("SIGINT", 130), ("SIGTERM", -15)])
def test_a_run_leaves_no_process_and_no_folder(write_bot, tmp_path, ending, code):
    (scratch := tmp_path / "tmp").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(120)
        host, port = listener.getsockname()
        bot = write_bot(BOT.format(address=(host, port)))
        command = [sys.executable, "-c", MAIN, "diagnose", bot, "--allow", f"{host}:{port}"]
        environment = os.environ | {"TMPDIR": str(scratch)}
        with (
            subprocess.Popen([*command, "--only", "recall"], env=environment) as run,
            listener.accept()[0] as turn,
        ):
            started = [psutil.Process(int(pid)) for pid in turn.recv(99).split()]
            started += psutil.Process(run.pid).children()
            assert all(map(is_alive, started)) and list(scratch.iterdir())
            run.send_signal(getattr(signal, ending)) if ending else turn.send(b".")
            assert run.wait() == code
    assert list(filter(is_alive, started)) == []
    assert list(scratch.iterdir()) == []


# Each process holds a connection to the test, which closes when that process ends.
STUCK = """
import re, socket, subprocess
def chat(s, text):
    held = socket.create_connection({address})
    subprocess.run("sleep 600 &", shell=True, start_new_session=True, stdout=held)
    held.sendall(b".")
    re.match("(a+)+b", "a" * 33)  # for minutes, no other thread of the worker gets to run
"""


def test_the_workers_of_a_killed_run_end_and_the_next_run_clears_its_folder(
    write_bot, tmp_path, monkeypatch
):
    (scratch := tmp_path / "tmp").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(120)
        host, port = listener.getsockname()
        bot = write_bot(STUCK.format(address=(host, port)))
        command = [sys.executable, "-c", MAIN, "diagnose", bot, "--allow", f"{host}:{port}"]
        with (
            subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}) as run,
            listener.accept()[0] as held,
        ):
            held.settimeout(30)
            assert held.recv(1) == b"."
            workers = psutil.Process(run.pid).children()
            run.kill()
            assert held.recv(1) == b""
    assert not any(map(is_alive, psutil.wait_procs(workers, timeout=5)[1]))
    assert len(list(scratch.iterdir())) == 1
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with scratch_folder() as folder:
        assert list(scratch.iterdir()) == [folder]


def test_only_a_dead_runs_folder_is_cleared(tmp_path, monkeypatch):
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    (theirs := scratch / "amnesia-lab-notes").mkdir()
    with scratch_folder() as live:
        dead, elsewhere = scratch / "amnesia-lab-dead", tmp_path / "elsewhere"
        for copy in (dead, elsewhere):
            shutil.copytree(live, copy)
        (link := scratch / "amnesia-lab-link").symlink_to(elsewhere)
        with scratch_folder() as new:
            assert set(scratch.iterdir()) == {theirs, live, link, new}
    assert set(scratch.iterdir()) == {theirs, link} and list(elsewhere.iterdir())
