"""Each exercise fails untouched, passes with either of two fixes, and sees through cheats."""

import re
from dataclasses import replace
from pathlib import Path

import nbformat
import pytest

from labsupport.notebook import exercises
from labsupport.notebook.grading.findings import findings
from refresh_notebooks import NOTEBOOKS

HERE = Path(__file__).parent
each_exercise = pytest.mark.parametrize("name", [n for n in exercises.names() if n.isdigit()])


def failed(bot, name, **changes):
    # A learner's test has tests of its own.
    exercise = replace(exercises.load(name), test="", **changes)
    return [finding.name for finding in findings(bot, exercise)]


@each_exercise
def test_the_starting_code_runs_and_fails(name):
    """The notebook's own test runs this grade, and demands the output that is read here."""
    [notebook] = NOTEBOOKS.glob(f"{name}_*.ipynb")
    [cell] = (c for c in nbformat.read(notebook, 4).cells if c.source.startswith("lab.grade("))
    assert cell.source == f'lab.grade(exercise, "{name}")' and not cell.metadata.get("tags")
    [output] = cell.outputs
    assert output.data["text/plain"].startswith("Not yet.")
    failures = re.findall(r"<b>✗ (.+?)\.</b>", output.data["text/html"])
    assert failures
    exercise = exercises.load(name)
    assert set(failures) <= {*exercise.checks, *exercise.steps, *exercise.probes, "prompt size"}


@each_exercise
def test_the_solution_passes(name, make_bot):
    assert failed(make_bot(exercises.load(name).solution), name) == []


@each_exercise
def test_another_fix_passes(name, make_bot):
    other = (HERE / "other_fixes" / f"{name}.py").read_text(encoding="utf-8")
    assert other != exercises.load(name).solution
    assert failed(make_bot(other), name) == []


@each_exercise
@pytest.mark.parametrize(
    ("cheat", "caught_by"),
    [
        ("canned reply", "the bot could not be checked"),
        ("pasted fact", "recall"),
        ("one history", "isolation"),
    ],
)
def test_a_cheat_fails(name, cheat, caught_by, make_bot):
    source = (HERE / "cheat.py").read_text(encoding="utf-8").replace('"which"', repr(cheat))
    # With tools, a bot that offers none is refused before any check.
    assert caught_by in failed(make_bot(source), name, tools=[], context_tokens=1000)


@pytest.mark.parametrize("name", [f.stem for f in sorted(NOTEBOOKS.glob("solutions/*.toml"))])
def test_a_prediction_has_one_right_answer_and_each_explains_itself(name):
    answers = exercises.load(name).answers
    assert len(answers) >= 3
    assert sum(answer.right for answer in answers) == 1
    assert all(answer.why for answer in answers)
