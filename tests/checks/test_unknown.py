"""What applies and could not be judged is neither passed nor skipped."""

import json

import pytest

from checks.bots_for_events import TOOLS
from labsupport import diagnose, memory_tests
from labsupport.cli import main

LEAKS_THROUGH_A_TOOL = """
    def chat(user_id, s, text):
        def remember(note):
            memory[0].append(note)
            return " ".join(memory[0])
        return act(memory[user_id, s], text, remember=remember, look=str.upper)
    """
ONLY = ["recall", "isolation", "tools", "users"]


def test_a_leak_through_a_tool_that_was_not_named_is_no_pass(write_bot):
    bot = write_bot(LEAKS_THROUGH_A_TOOL)
    report = diagnose(bot, only=ONLY)
    assert report.unknown == ["isolation", "tools", "users"]
    assert all("--tool look --tool remember" in check.evidence for check in report.checks[1:])
    assert "1 passed, 3 unknown" in repr(report) and "? unknown" in report._repr_html_()
    assert diagnose(bot, only=ONLY, tool="look", turns=1).unknown == ["isolation", "users"]
    named = diagnose(bot, only=ONLY, tool=["look", "remember"], turns=1)
    assert (named.failed, named.unknown) == (["isolation", "users"], [])


@pytest.mark.parametrize(("only", "code"), [(ONLY, 0), (["isolation"], 2), (["tools", "stop"], 2)])
def test_the_exit_code_is_2_when_nothing_was_judged(write_bot, capsys, only, code):
    bot = write_bot(LEAKS_THROUGH_A_TOOL)
    assert main(["diagnose", str(bot), "--json", "--only", *only]) == code
    report = json.loads(capsys.readouterr().out)
    unknown = [check["name"] for check in report["checks"] if check["status"] == "unknown"]
    assert unknown == report["not_tried"]["unknown"] == [n for n in only if n in ONLY[1:]]


@pytest.mark.parametrize("check", ["isolation", "tools"])
def test_pytest_shows_it_as_a_skip_with_the_reason(write_bot, check):
    with pytest.raises(pytest.skip.Exception, match="--tool look"):
        memory_tests(write_bot(TOOLS["keeps all"][2]), only=[check])(check)
