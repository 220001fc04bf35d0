"""However a run ends, no process of the bot's and no folder stays behind."""

import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest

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
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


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
