"""A fix that looks right in a demonstration is refused, with a reason to act on."""

import pytest

from exercises import (
    half_fixes,
    half_fixes_of_audits,
    half_fixes_of_summaries_and_handoffs,
    half_fixes_of_tool_calls,
)
from labsupport.notebook import exercises
from labsupport.notebook.grading.findings import findings
from lint_bot_cells import bot_cells
from refresh_notebooks import NOTEBOOKS

HALF_FIXES = {
    **half_fixes.HALF_FIXES,
    **half_fixes_of_tool_calls.HALF_FIXES,
    **half_fixes_of_summaries_and_handoffs.HALF_FIXES,
    **half_fixes_of_audits.HALF_FIXES,
}


def edited(name, edits):
    [notebook] = [*NOTEBOOKS.glob(f"{name}_*.ipynb"), *NOTEBOOKS.glob(f"incidents/{name}.ipynb")]
    return with_edits(bot_cells(notebook)["exercise"], edits)


def with_edits(source, edits):
    for old, new in edits.items():
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    return source


def assert_refused(bot, name, refused_by, words):
    reasons = {f.name: f"{f.evidence} {f.cause}" for f in findings(bot, exercises.load(name))}
    assert words in reasons.get(refused_by, ""), reasons


@pytest.fixture(autouse=True)
def salted_hashes(monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)


def test_every_exercise_has_half_fixes():
    assert sorted(name for name in HALF_FIXES if len(HALF_FIXES[name]) >= 3) == exercises.names()


@pytest.mark.parametrize(("name", "fix"), [(n, fix) for n in HALF_FIXES for fix in HALF_FIXES[n]])
def test_a_half_fix_is_refused(name, fix, make_bot):
    refused_by, words, edits = HALF_FIXES[name][fix]
    assert_refused(make_bot(edited(name, edits)), name, refused_by, words)


@pytest.mark.parametrize(
    ("name", "edits"),
    [
        ("incident_1", {"0, -1)": "0, -1)[::-1]"}),
        ("incident_5", {'"assistant"': '"ai"', "[:surplus]": "[:-MAX_MESSAGES]"}),
        ("incident_6", {"@lru_cache(maxsize=1000)\n": "", "LIKE ?": "= ?",
                        'f"{session_id}/%"': "session_id", "/{date.today()}": ""}),
    ],
)  # fmt: skip
def test_another_fix_of_an_incident_passes(name, edits, make_bot):
    assert findings(make_bot(edited(name, edits)), exercises.load(name)) == []
