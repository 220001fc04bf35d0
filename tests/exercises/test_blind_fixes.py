"""A wrong fix that was written with no sight of the grader is refused, for a true reason."""

import pytest

from exercises.blind_fixes import BLIND_FIXES
from exercises.test_half_fixes import assert_refused, salted_hashes, with_edits  # noqa: F401
from labsupport.notebook import exercises


def test_every_exercise_has_three():
    assert sorted(name for name in BLIND_FIXES if len(BLIND_FIXES[name]) >= 3) == exercises.names()


@pytest.mark.parametrize(("name", "fix"), [(n, fix) for n in BLIND_FIXES for fix in BLIND_FIXES[n]])
def test_a_blind_fix_is_refused(name, fix, make_bot):
    _why, refused_by, words, edits = BLIND_FIXES[name][fix]
    source = with_edits(exercises.load(name).solution, edits)
    assert_refused(make_bot(source), name, refused_by, words)
