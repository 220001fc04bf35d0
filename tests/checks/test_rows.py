"""A check is one row, and the rules on a history read every check's conversations."""

import re
from pathlib import Path

import pytest

from amnesia_check.checks import table
from amnesia_check.checks.scenario import Scenario
from amnesia_check.engine.steps import Ask, Stop, Tell
from checks.bots_for_events import STOP, SUMMARY, streaming, summarising
from checks.sample_bots import LOCKED
from labsupport import diagnose

CONTRIBUTING = Path(__file__).parents[2] / "CONTRIBUTING.md"
SAVES_ONLY_WHAT_IT_HEARD = """
    def chat(s, text):
        before = memory.setdefault(("loaded", s), load(s))
        reply = answer(memory[s], text, lambda history: before + history)
        save(s, memory[s])
        return reply
    """
SAVES_A_STOPPED_QUESTION_AGAIN = streaming("""
    memory[s].append(user(text))
    try:
        yield from (reply := words(memory[s]))
    except GeneratorExit:
        memory[s].append(user(text))
        raise
    memory[s].append(ai("".join(reply)))
    """)


def statuses(report):
    return {check.name: check.status for check in report.checks}


@pytest.mark.parametrize(
    ("source", "status"), [(LOCKED, "pass"), (SAVES_ONLY_WHAT_IT_HEARD, "fail")]
)
def test_the_row_that_contributing_shows_is_a_whole_check(write_bot, monkeypatch, source, status):
    [row] = re.findall(r'(?s)```python\n("two_deploys": .*?)```', CONTRIBUTING.read_text("utf-8"))
    for name, value in eval(f"{{{row}}}", vars(table)).items():
        monkeypatch.setitem(table.TABLE, name, value)
    report = diagnose(write_bot(source), only=["restart", "two_deploys"])
    assert statuses(report) == {"restart": "pass", "two_deploys": status}
    assert ("lives in the process" in report.checks[1].cause) == (status == "fail")


def test_a_row_whose_steps_the_bot_cannot_take_is_not_passed(write_bot, monkeypatch):
    row = table.Row("14", [Scenario([Stop(Tell()), Ask()])], "It held.")
    monkeypatch.setitem(table.TABLE, "first_stop", row)
    only = ["recall", "first_stop"]
    assert diagnose(write_bot(LOCKED), only=only).unknown == ["first_stop"]
    streams = write_bot(STOP["saves the question first"][2])
    assert diagnose(streams, only=only).checks[1].status == "pass"


@pytest.mark.parametrize(
    ("source", "check", "fault"),
    [
        (SAVES_A_STOPPED_QUESTION_AGAIN, "stop", "doubled_message"),
        (summarising(old="history[:-6]; history = history[:-6] + history[:-7:-1]"),
         "summary", "out_of_order"),
    ],
)  # fmt: skip
def test_a_fault_that_an_event_brings_on_fails_that_events_check(write_bot, source, check, fault):
    report = diagnose(write_bot(source), only=["duplication", "structure", check])
    assert report.failed == [check] and fault in report.checks[-1].faults


def test_a_fault_of_plain_turns_is_reported_once(write_bot):
    source = STOP["saves the question first"][2].replace(
        ".append(user(text))", " += [user(text)] * 2"
    )
    report = diagnose(write_bot(source), only=["duplication", "stop"])
    assert statuses(report) == {"duplication": "fail", "stop": "pass"}


def test_two_checks_share_one_restart(write_bot, tmp_path):
    log = tmp_path / "started"
    counting = f"\n        with open({str(log)!r}, 'a') as log: log.write('.')"
    report = diagnose(write_bot(counting + SUMMARY["by tokens"][2]), only=["restart", "summary"])
    assert statuses(report) == {"restart": "pass", "summary": "pass"}
    assert "outlived a restart" in report.checks[1].evidence and log.read_text() == ".."
