"""The suite's own short cut: a forked program acts like one that was started, or is not forked."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

import forking_popen

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the suite forks only on Linux")
IS_FORKED = "import sys; print('langchain_core' in sys.modules)"
STORY = """
import atexit, os, sys, near
atexit.register(print, "at exit")
print(input(), os.getcwd(), os.environ["COLOUR"], sys.argv[1:], near.__name__, __name__)
print("订单", file=sys.stderr)
sys.exit(7)
"""


@pytest.fixture(autouse=True)
def scripts_too(monkeypatch):
    monkeypatch.setenv(forking_popen.SCRIPTS_TOO, "1")


def run(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    return done.returncode, done.stdout, done.stderr


def test_a_bot_is_forked(make_bot):
    bot = make_bot("import os\ndef chat(session_id, text):\n    return str(os.getppid())")
    with bot.run(show=False) as chat:
        chat.say("Hello.")
    assert int(chat.reply) != os.getpid()


@pytest.mark.parametrize("program", [["-c", STORY], ["story.py"]], ids=["command", "file"])
def test_a_fork_gives_what_a_new_process_gives(program, tmp_path, monkeypatch):
    (tmp_path / "near.py").touch()
    (tmp_path / "story.py").write_text(STORY, "utf-8")
    monkeypatch.setenv("COLOUR", "blue")
    assert run("-c", IS_FORKED, cwd=tmp_path)[1] == "True\n"
    forked = run(*program, "more", cwd=tmp_path, input="Hello.\n")
    monkeypatch.delenv(forking_popen.VARIABLE)
    assert run("-c", IS_FORKED, cwd=tmp_path)[1] == "False\n"
    assert forked == run(*program, "more", cwd=tmp_path, input="Hello.\n") and forked[0] == 7


def test_a_fork_can_be_polled_and_killed():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        assert process.poll() is None
        process.kill()
        assert process.wait() == -signal.SIGKILL and not psutil.pid_exists(process.pid)


@pytest.mark.parametrize("name", ["PYTHONHASHSEED", "LANGGRAPH_STRICT_MSGPACK"])
def test_a_setting_that_is_read_at_the_start_prevents_the_fork(name):
    assert run("-c", IS_FORKED, env=os.environ | {name: "4417"})[1] == "False\n"


def test_a_file_with_a_librarys_name_prevents_the_fork(tmp_path):
    (tmp_path / "redis.py").touch()
    assert run("-c", IS_FORKED, cwd=tmp_path)[1] == "False\n"


def test_a_fork_goes_when_the_run_is_killed():
    script = """
import contextlib, os, pathlib, subprocess, sys
from forking.plugin import start_template
os.environ["FORK_TEMPLATES"] = sys.argv[1]
start_template(keep := contextlib.ExitStack(), pathlib.Path(sys.argv[1], "bot0"), "bot")
print(subprocess.Popen([sys.executable, "-c", "import signal; signal.pause()"]).pid, flush=True)
input()
"""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parent}
    with (
        TemporaryDirectory() as folder,  # tmp_path may be too long for a socket's address
        subprocess.Popen([sys.executable, "-c", script, folder], **options) as suite,
    ):
        fork = psutil.Process(int(suite.stdout.readline()))
        assert fork.ppid() != suite.pid
        suite.kill()
    assert not psutil.wait_procs([fork], timeout=60)[1]
