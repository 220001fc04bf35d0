import subprocess
import sys

import psutil
import pytest

from amnesia_check.bots import BotError, BotProcess, Spares, library_imports

COUNTER = """
turns = []
def chat(session_id, text):
    print("noise")
    turns.append(text)
    return str(len(turns))
"""


@pytest.fixture
def start(tmp_path):
    spares, started = Spares(), []

    def start(source):
        (tmp_path / "bot.py").write_text(source, encoding="utf-8")
        started.append(spares.take())
        spares.warm([])
        started[-1].load(tmp_path / "bot.py", tmp_path, {})
        return started[-1]

    yield start
    spares.close()
    for process in started:
        process.kill()


def ask(process, text="hi", timeout=60):
    return process.wait(process.send("chat", "ana", text), timeout)


def test_state_lasts_as_long_as_the_process_and_prints_do_no_harm(start):
    first = start(COUNTER)
    assert [ask(first), ask(first)] == ["1", "2"]
    assert first.take_output() == "noise\nnoise\n"
    first.kill()
    assert not psutil.pid_exists(first.pid)
    assert ask(start(COUNTER)) == "1"


def test_these_tests_start_a_bot_from_nothing(start):
    bot = start("import sys\ndef chat(s, t):\n    return str('langchain_core' in sys.modules)")
    assert ask(bot) == "False"


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_any_text_arrives_whole(start, kind):
    echo = start(f"{kind} chat(session_id, text):\n    return text")
    for text in ["", "订单 🙂 <script>\r\n\u2028", "x" * 100_000]:
        assert ask(echo, text) == text


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\ndef chat(:", r"SyntaxError.*\n.*line 2: def chat\(:"),
        ("x = 1\nimport nowhere", r"ModuleNotFoundError.*\n.*line 2: import nowhere"),
        ("x = 1", "no function chat"),
        ("def chat(s, t):\n    return 1 / 0", r"ZeroDivisionError.*\n.*line 2: return 1 / 0"),
        ("import os\ndef chat(s, t):\n    os._exit(3)", "exited with code 3"),
        ("def chat(s, t):\n    return input()", "standard input|EOFError"),
    ],
)
def test_a_broken_bot_shows_its_own_line(start, source, message):
    with pytest.raises(BotError, match=message):
        ask(start(source))


def test_an_endless_loop_is_killed_and_located(start):
    looping = start("def chat(s, t):\n    while True: pass")
    with pytest.raises(BotError, match=r"Timeout.*\n.*line 2: while True"):
        ask(looping, timeout=1)
    assert not psutil.pid_exists(looping.pid)


def test_a_worker_goes_when_its_parent_is_killed():
    script = (
        "from amnesia_check.bots import BotProcess\nprint(BotProcess().pid, flush=True)\ninput()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    assert not psutil.wait_procs([worker], timeout=60)[1]


def test_only_libraries_are_imported_ahead(tmp_path):
    (tmp_path / "bot.py").write_text("import near, os\nfrom langchain.agents import create_agent")
    (tmp_path / "near.py").write_text("import redis, bot")
    assert library_imports(tmp_path / "bot.py") == [["langchain.agents", "create_agent"], ["redis"]]


def test_the_shells_real_services_never_reach_a_bot(tmp_path, monkeypatch):
    names = ["OPENAI_API_KEY", "REDIS_URL", "LANGSMITH_API_KEY", "LANGSMITH_TRACING", "http_proxy"]
    for name in names:
        monkeypatch.setenv(name, "the-real-one")
    (tmp_path / "bot.py").write_text("import os\ndef chat(s, t): return str(dict(os.environ))")
    process = BotProcess()
    process.load(tmp_path / "bot.py", tmp_path, {"SETTING": "the-labs"})
    seen = ask(process)
    process.kill()
    assert "the-labs" in seen and "the-real-one" not in seen
