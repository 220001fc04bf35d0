"""The report as a page, and the links to lessons."""

import re
from pathlib import Path

import pytest

from amnesia_check.checks.lessons import LESSONS
from amnesia_check.checks.table import TABLE
from labsupport import LabError, diagnose

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
BOT = """
def chat(s, text):
    print("key", os.environ["KEY"])
    return answer(memory[s], text, lambda h: [system("<script>alert(1)</script>"), *h[-6:]])
def stored(s): return memory[s]
"""


def test_a_page_draws_each_failure_and_holds_no_script_and_no_setting(write_bot, tmp_path):
    file, only = tmp_path / "report.html", ["recall", "restart", "retention"]
    report = diagnose(write_bot(BOT), only=only, env={"KEY": "sk-secret"}, html=file)
    assert report == diagnose(write_bot(BOT), only=only, env={"KEY": "sk-secret"})
    page = file.read_text("utf-8")
    _, restart, retention, lessons = page.split("<h2>")
    assert "The process is killed" in restart and "Lost between said and stored" in restart
    assert "Lost between the store and the prompt" in retention
    targets = re.findall(r'href="#([^"]+)"', page)
    assert targets == re.findall(r' id="([^"]+)"', lessons) == [c.lesson for c in report.checks[1:]]
    assert "&lt;script&gt;" in page and "<script" not in page and "sk-secret" not in page


def test_a_leak_is_drawn_with_the_other_sessions_words(write_bot, tmp_path):
    bot = write_bot("def chat(s, text): return answer(memory[0], text)")
    diagnose(bot, only="isolation", html=tmp_path / "report.html")
    assert "Crossed: the prompt holds" in (tmp_path / "report.html").read_text("utf-8")


def test_a_page_is_not_written_over_the_bot_or_into_nowhere(write_bot):
    bot = write_bot(BOT)
    for file, message in [
        (bot, "is left alone"),
        (bot.parent / "gone" / "a.html", "no such folder"),
    ]:
        with pytest.raises(LabError, match=message):
            diagnose(bot, html=file)
    assert "def chat" in bot.read_text("utf-8")


def test_every_lesson_that_a_failure_names_is_described_under_its_own_title():
    assert {name[:2] for name in LESSONS} == {"16", *(row.lesson for row in TABLE.values())}
    for name, (title, _) in LESSONS.items():
        assert f"# {name[:2]} · {title}" in (NOTEBOOKS / f"{name}.ipynb").read_text("utf-8")


def test_in_a_notebook_a_lesson_is_a_link(write_bot, monkeypatch, tmp_path):
    report = diagnose(write_bot("def chat(s, text): return ask(text)"), only="recall")
    monkeypatch.chdir(NOTEBOOKS / "incidents")
    assert 'href="../01_new_memory_every_request.ipynb"' in report._repr_html_()
    monkeypatch.chdir(tmp_path)
    assert "href" not in report._repr_html_()
