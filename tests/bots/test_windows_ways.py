"""Three ways in which Python differs on Windows, each brought about on this system."""

import os
import subprocess
import sys

import pytest

from amnesia_check.bots import BotProcess

# As a Windows venv's python.exe does, it runs the real interpreter as a child.
LAUNCHER = """#!/bin/sh
PYTHONPATH="{folder}" "{python}" "$@"
exit $?
"""
ANOTHER_DEFAULT_LOOP = "import asyncio, uvloop; asyncio.new_event_loop = uvloop.new_event_loop"
BOT = """
import asyncio, time
async def chat(session_id, text):
    while time.process_time() < 0.5:
        pass
    return str(isinstance(asyncio.get_running_loop(), asyncio.SelectorEventLoop))
"""
# The standard library's own code for Windows, over mocks of the C modules that it calls.
ON_THE_PROACTOR = """
import asyncio, socket, sys
from unittest.mock import MagicMock, patch
from amnesia_check.bots.worker import guard

overlapped = MagicMock()
sys.modules.update(_overlapped=overlapped, _winapi=MagicMock(), msvcrt=MagicMock())
with patch.object(sys, "platform", "win32"):
    from asyncio.windows_events import IocpProactor
guard.install([["127.0.0.1", 1]], lambda refusal: None)
for port in (1, 2):
    for call in ("connect", "sendto"):
        overlapped.reset_mock()
        arguments = [b"", 0] * (call == "sendto") + [("127.0.0.1", port)]
        try:
            getattr(IocpProactor, call)(MagicMock(), MagicMock(), *arguments)
        except PermissionError:
            print("refused", bool(overlapped.mock_calls))
        else:
            print("passed", bool(overlapped.mock_calls))
"""


@pytest.fixture
def launched(tmp_path):
    if os.name == "nt":
        pytest.skip("every test of a bot does this here")
    (tmp_path / "sitecustomize.py").write_text(ANOTHER_DEFAULT_LOOP)
    (tmp_path / "bot.py").write_text(BOT)
    launcher = tmp_path / "python"
    launcher.write_text(LAUNCHER.format(folder=tmp_path, python=sys.executable))
    launcher.chmod(0o700)
    process = BotProcess(str(launcher))
    process.load(tmp_path / "bot.py", tmp_path, {})
    yield process
    process.kill()


def ask(process):
    return process.wait(process.send("chat", "ana", "Hello."), 60)


def test_the_cpu_of_the_bot_is_sampled_and_not_that_of_its_launcher(launched):
    ask(launched)
    assert launched.cpu_seconds() > 0.4


def test_a_bot_gets_the_loop_that_psycopg_accepts_whatever_the_default_is(launched):
    assert ask(launched) == "True"


def test_the_guard_stops_the_proactor_before_it_calls_the_system():
    printed = subprocess.check_output([sys.executable, "-c", ON_THE_PROACTOR], text=True)
    assert printed.splitlines() == ["passed True"] * 2 + ["refused False"] * 2
