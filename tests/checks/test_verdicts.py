"""Each sample bot gets its verdicts."""

import pytest

from amnesia_check.checks.table import EVERY_CHECK
from checks.sample_bots import BROKEN, CORRECT, LOCKED, SHORT_TURNS, showing
from labsupport import LabError, diagnose


def statuses(report):
    return {check.name: check.status for check in report.checks}


@pytest.mark.parametrize("style", CORRECT)
def test_a_correct_bot_raises_no_alarm(write_bot, style):
    checks, source = CORRECT[style]
    report = diagnose(write_bot(source), only=checks)
    assert statuses(report) == dict.fromkeys(checks, "pass"), report


@pytest.mark.parametrize("fault", BROKEN)
def test_a_fault_fails_its_own_check(write_bot, fault, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    name, words, others, source = BROKEN[fault]
    report = diagnose(write_bot(source), only=[name, *others])
    assert statuses(report) == dict.fromkeys(others, "pass") | {name: "fail"}, report
    assert words in next(check.evidence for check in report.checks if check.name == name)


def test_every_check_has_a_bot_that_fails_it():
    assert {name for name, *_ in BROKEN.values()} == set(SHORT_TURNS)


def test_a_stale_read_is_told_from_a_lock(write_bot):
    stale = CORRECT["appends whole turns, so reads stale"][1]
    assert "stale read" in diagnose(write_bot(stale), only=["concurrency"]).checks[0].evidence
    assert "waited" in diagnose(write_bot(LOCKED), only=["concurrency"]).checks[0].evidence


def test_without_recall_the_rest_is_skipped_but_never_a_clean_report(write_bot):
    bot = write_bot(showing("[]"))
    expected = dict.fromkeys(EVERY_CHECK, "skip") | {"recall": "fail", "isolation": "pass"}
    assert statuses(diagnose(bot)) == expected
    assert diagnose(bot, only=["restart"]).failed == ["restart"]


def test_an_intended_window_is_accepted_and_blamed_on_nothing_else(write_bot):
    bot = write_bot("def chat(s, text): return stored_turn(s, text, lambda h: h[-4:])")
    assert diagnose(bot, only=["retention"], turns=1).passed
    assert not diagnose(bot, only=["retention"], turns=2).passed
    bot = write_bot(LOCKED.replace("(s, text)\n", "(s, text, lambda h: h[-2:])\n"))
    report = diagnose(bot, only=["replicas", "concurrency"])
    assert statuses(report) == {"replicas": "pass", "concurrency": "unknown"}
    with pytest.raises(LabError, match="Cannot carry out concurrency"):
        diagnose(bot, only=["concurrency"])
