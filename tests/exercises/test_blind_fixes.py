"""Fixes that were written with no sight of the grader get the right grade, for a true reason."""

import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from exercises.blind_fixes import BLIND_FIXES
from exercises.test_half_fixes import assert_refused, salted_hashes, with_edits  # noqa: F401
from labsupport.notebook import exercises
from labsupport.notebook.grading.findings import findings

FURTHER = tomllib.loads(Path(__file__).with_name("further_fixes.toml").read_text("utf-8"))["fix"]
WRONG = {(name, fix): row[1:] for name, rows in BLIND_FIXES.items() for fix, row in rows.items()}
RIGHT = {}
for fix in FURTHER:
    key, edits = (fix["exercise"], fix["name"]), {each["old"]: each["new"] for each in fix["edit"]}
    if "refused_by" in fix:
        WRONG[key] = fix["refused_by"], fix["words"], edits
    else:
        RIGHT[key] = edits


@pytest.mark.parametrize("name", exercises.names())
def test_every_exercise_has_three_wrong_fixes_and_two_right_ones(name):
    assert sum(of == name for of, _ in WRONG) >= 3
    assert sum(of == name for of, _ in RIGHT) >= 2


@pytest.mark.parametrize(("name", "fix"), WRONG)
def test_a_wrong_fix_is_refused(name, fix, make_bot):
    refused_by, words, edits = WRONG[name, fix]
    source = with_edits(exercises.load(name).solution, edits)
    assert_refused(make_bot(source), name, refused_by, words)


@pytest.mark.parametrize(("name", "fix"), RIGHT)
def test_a_right_fix_passes(name, fix, make_bot):
    exercise = replace(exercises.load(name), test="")  # a learner's test has tests of its own
    assert findings(make_bot(with_edits(exercise.solution, RIGHT[name, fix])), exercise) == []
