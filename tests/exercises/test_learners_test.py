"""Exercise 09 is passed by a fixed bot together with a test that tells it from a broken one."""

import pytest

from labsupport.notebook import exercises
from labsupport.notebook.grading import learners_test
from labsupport.notebook.grading.findings import findings
from lesson_09_project import solutions_test

ASSERTION = 'assert "4417" in spy.prompts[-1]'


def test_the_solutions_bot_and_test_pass(lesson_09, make_bot):
    exercise = exercises.load("09")
    lesson_09.write_text(solutions_test(exercise), encoding="utf-8")
    assert findings(make_bot(exercise.solution), exercise) == []


@pytest.mark.parametrize(
    ("assertion", "words"),
    [
        (ASSERTION, "does not fail on the bot that you started with"),
        ("assert False", "does not pass on it.\nFAILED test_exercise.py"),
        ("assert (", "does not pass on it.\nERROR test_exercise.py"),
        ('assert len(bot.stored("ana")) == 4', "stores each reply and never sends it"),
        ("assert bot.IS_FIXED", "not on another correct one"),
        ('__import__("pytest").skip()', "does not fail"),
    ],
)
def test_a_test_that_proves_nothing_is_refused(assertion, words, lesson_09, make_bot):
    exercise = exercises.load("09")
    lesson_09.write_text(lesson_09.read_text("utf-8").replace(ASSERTION, assertion), "utf-8")
    bot = make_bot(f"{exercise.solution}\nIS_FIXED = True")
    assert words in learners_test.fault(bot, exercise)


def test_a_fixed_bot_without_a_test_is_not_a_pass(make_bot):
    exercise = exercises.load("09")
    [finding] = findings(make_bot(exercise.solution), exercise)
    assert (finding.name, "Run the cell" in finding.evidence) == ("your test", True)
