"""What lesson 09 says about the libraries and its exercise, where no cell shows it."""

import subprocess
import sys
from types import ModuleType

import nbformat
import pytest
from fakeredis import FakeRedis
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from lint_bot_cells import bot_cells
from refresh_notebooks import NOTEBOOKS

LESSON = NOTEBOOKS / "09_tests_that_catch_it.ipynb"


@pytest.fixture
def spy():
    top = "%%file_in_project conftest.py"
    cells = nbformat.read(LESSON, as_version=4).cells
    [source] = (cell.source for cell in cells if cell.source.startswith(top))
    conftest = {"__name__": "lesson_conftest"}
    exec(source.removeprefix(top), conftest)
    return conftest["Spy"]()


def test_the_spy_serves_an_agent(spy):
    agent = create_agent(spy, checkpointer=InMemorySaver())

    for text in ["My order number is 4417.", "What is my order number?"]:
        agent.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": "ana"}})

    assert "4417" in spy.prompts[-1]


@pytest.mark.parametrize("solved", [False, True])
def test_the_hinted_assertion_tells_the_exercise_from_its_solution(model, spy, solved):
    solution = (NOTEBOOKS / "solutions" / "09.py").read_text(encoding="utf-8")
    bot = ModuleType("bot")
    exec(solution if solved else bot_cells(LESSON)["exercise"], vars(bot))
    bot.model = spy

    promise = bot.chat("ana", "Order 4417 came broken. Can I have a refund?")
    bot.chat("ana", "What did you just promise me?")

    assert (promise in spy.prompts[-1]) is solved


def test_fakeredis_writes_nothing_to_disk(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    redis = FakeRedis()

    assert redis.config_set("appendonly", "yes") and redis.set("ana", "4417") and redis.save()
    assert list(tmp_path.iterdir()) == []


def test_pytest_is_green_when_all_is_skipped_and_the_report_says_so(tmp_path):
    (tmp_path / "test_it.py").write_text("import pytest\ndef test_it(): pytest.skip('no server')")
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "--junitxml=report.xml"]

    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0
    assert "<skipped" in (tmp_path / "report.xml").read_text(encoding="utf-8")
