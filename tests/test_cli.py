import json
import signal
import socket
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import psutil
import pytest

from amnesia_check.checks.table import EVERY_CHECK
from labsupport import __version__
from labsupport.cli import main

COMMAND = [sys.executable, "-m", "labsupport"]
NOISY = """
import json, os, urllib.request
said = []
def chat(session_id, text):
    print("noise" * 20_000)
    os.write(1, b"more noise")
    said.append({"role": "user", "content": text})
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    return urllib.request.urlopen(url, json.dumps({"messages": said}).encode()).read().decode()
"""


@pytest.fixture
def bot(tmp_path):
    (tmp_path / "bot.py").write_text(NOISY, "utf-8")
    return tmp_path / "bot.py"


def test_json_is_all_that_is_printed(bot):
    arguments = ["diagnose", bot, "--json", "--only", "recall,isolation"]
    done = subprocess.run([*COMMAND, *arguments], capture_output=True)
    report = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (1, b"")
    assert (report["version"], report["bot"]) == (1, "bot.py:chat")
    assert [check["status"] for check in report["checks"]] == ["pass", "fail"]
    fields = ["name", "status", "evidence", "cause", "lesson", "faults", "where", "fix", "scenario"]
    assert list(report["checks"][1]) == fields


def test_exit_codes(bot, capsys):
    assert main(["diagnose", str(bot), "--only", "recall"]) == 0
    assert main(["diagnose", str(bot), "--only", "recall", "--only", "isolation"]) == 1
    assert "FAIL  isolation" in (shown := capsys.readouterr().out) and "07_whose" in shown
    assert main(["diagnose", "gone.py", "--json"]) == 2
    assert capsys.readouterr() == (
        "",
        f"labsupport: No such file: gone.py. Looked in {Path.cwd()}\n",
    )


@pytest.mark.parametrize("arguments", [[], ["diagnose"], ["diagnose", "bot.py", "--jsno"]])
def test_wrong_usage_is_exit_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)


def test_help_names_every_check(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["diagnose", "--help"])
    shown = capsys.readouterr().out
    assert all(name in shown for name in EVERY_CHECK)


def test_version_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "--version"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert __version__ in done.stdout
    assert not any(name in done.stderr for name in ("langchain", "redis", "IPython", "psutil"))


def test_installing_adds_no_pytest_plugin():
    assert distribution("amnesia-lab").entry_points.groups == {"console_scripts"}


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_everything(bot):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(120)
        host, port = listener.getsockname()
        waits = f"socket.create_connection(({host!r}, {port})).recv(1)"
        bot.write_text(f"import socket\ndef chat(s, t): {waits}", "utf-8")
        # A test run in the background inherits an ignored SIGINT.
        start = "import signal, sys; signal.signal(2, signal.default_int_handler); "
        start += "from labsupport.cli import main; sys.exit(main())"
        command = [sys.executable, "-c", start, "diagnose", bot, "--allow", f"{host}:{port}"]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as run, listener.accept()[0]:
            workers = psutil.Process(run.pid).children()
            run.send_signal(signal.SIGINT)
            assert run.communicate()[1] == b"labsupport: interrupted.\n"
    assert run.returncode == 130
    assert len(workers) == 3 and not any(worker.is_running() for worker in workers)
