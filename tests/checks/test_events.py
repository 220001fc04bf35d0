"""The checks of odd text, tools, stops, long turns and users, and their options."""

import json
import re

import pytest

from amnesia_check.checks.table import EVERY_CHECK, TABLE
from checks.bots_for_events import BOTS, PLAIN, TOOLS, showing
from checks.sample_bots import LOCKED, SHORT_TURNS
from labsupport import LabError, diagnose, memory_tests
from labsupport.cli import main

AGENT = TOOLS["keeps all"][2]


@pytest.mark.parametrize(("name", "style"), [(n, style) for n in BOTS for style in BOTS[n]])
def test_a_bot_gets_its_verdict(write_bot, name, style):
    status, words, source = BOTS[name][style]
    tool = ["look"] * (name == "tools")
    if status in ("skip", "unknown"):
        with pytest.raises(LabError, match=f"Nothing was judged. .*{re.escape(words)}") as raised:
            diagnose(write_bot(source), only=[name], tool=tool)
        assert raised.value.report.checks[0].status == status
        return
    [check] = diagnose(write_bot(source), only=[name], tool=tool).checks
    assert check.status == status, check
    assert words in f"{check.evidence} {check.cause}"


def test_every_such_check_has_a_bot_that_fails_it():
    failing = {name for name in BOTS if any(row[0] == "fail" for row in BOTS[name].values())}
    assert failing == {name for name in EVERY_CHECK if TABLE[name].scenarios} - set(SHORT_TURNS)


def test_every_check_runs_by_default_so_a_leak_between_users_fails(write_bot, capsys):
    bot = write_bot(LOCKED.replace("def chat(s, text)", "def chat(s, text, user_id)"))
    assert main(["diagnose", str(bot), "--json", "--context-tokens", "4000"]) == 1
    report = json.loads(capsys.readouterr().out)
    failed = [check["name"] for check in report["checks"] if check["status"] == "fail"]
    assert failed == ["overflow", "users"] and report["not_tried"]["left_out"] == []
    for options in ({}, {"all": True}):
        assert [mark.args[1] for mark in memory_tests(bot, **options).pytestmark] == [EVERY_CHECK]


def test_a_run_that_judged_nothing_exits_2(write_bot, capsys):
    command = ["diagnose", str(write_bot(LOCKED)), "--all", "--only", "tools", "users"]
    assert main(command) == 2
    assert "Cannot carry out users. The bot takes no user id" in capsys.readouterr().err
    assert main([*command, "recall"]) == 0


def test_what_a_tool_leaves_behind_is_laid_on_no_other_check(write_bot):
    bot = write_bot(TOOLS["saves the call of a tool that raises"][2])
    only = ["isolation", "duplication", "structure", "tools"]
    assert diagnose(bot, only=only, tool="look").failed == ["tools"]


def test_the_context_can_be_set(write_bot):
    bot = write_bot(showing("newest(h, 9000)"))
    assert diagnose(bot, only="overflow", context_tokens=12_000).passed
    assert not diagnose(bot, only="overflow", context_tokens=8000).passed


NOTES_TOOL = """
    def chat(user_id, s, text):
        def remember(note):
            memory[{}].append(note)
            return " ".join(memory[{}])
        return act(memory[user_id, s], text, remember=remember)
    """


@pytest.mark.parametrize(("key", "failed"), [("user_id", []), ("0", ["isolation", "users"])])
def test_facts_are_also_planted_through_named_tools(write_bot, key, failed):
    bot = write_bot(NOTES_TOOL.format(key, key))
    assert diagnose(bot, only=["isolation", "users"], tool="remember").failed == failed


@pytest.mark.parametrize("choice", ["auto", "required", {"function": {"name": "refund"}}], ids=str)
def test_no_tool_runs_unless_it_is_named(write_bot, tmp_path, choice):
    log = tmp_path / "calls"
    bot = write_bot(f"""
        def look(note): return "Found."
        def refund(note):
            Path({str(log)!r}).write_text(note)
            return "Refunded."
        def chat(s, text):
            history = memory[s]
            history += [user(text)]
            history += [complete(history, tools=offer("look", "refund"), tool_choice={choice!r})]
            for call in history[-1].get("tool_calls", []):
                name, arguments = call["function"]["name"], call["function"]["arguments"]
                history += [result(call, globals()[name](**json.loads(arguments)))]
            return history[-1]["content"] or answer(history, "Go on.")
        """)
    report = diagnose(bot, all=True, context_tokens=2000, tool="look")
    assert report.uncalled_tools == ("refund",)
    assert not log.exists()
    diagnose(bot, only="tools", turns=1, tool={"refund": {"note": "by hand"}})
    assert log.read_text() == "by hand"


def test_a_bot_that_demands_a_call_is_told_how_to_allow_it(write_bot):
    bot = write_bot("""
        def search(note): return "Returns take 14 days."
        def chat(s, text):
            reply = complete([user(text)], tools=offer("search"), tool_choice="required")
            [call] = reply["tool_calls"]
            return answer(memory[s], text, lambda h: [system(search("")), *h])
        """)
    with pytest.raises(LabError, match="Allow that with --tool search"):
        diagnose(bot, only="recall")
    assert diagnose(bot, only="recall", tool="search").passed


def test_a_specialists_tool_is_reached_through_the_tool_that_leads_to_it(write_bot):
    bot = write_bot("""
        def chat(s, text):
            return act(memory[s], text, billing=lambda note: act([], note, refund=str.upper))
        """)
    report = diagnose(bot, only="tools", tool=["billing", "refund"])
    assert (report.passed, report.uncalled_tools) == (True, ())


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (AGENT, {"tool": "lok"}, "no tool 'lok'. It offers: look."),
        (PLAIN, {"tool": "look"}, "It offers none."),
        (AGENT, {"tool": "look={note: 1}"}, "--tool look: its arguments are not JSON"),
        (AGENT, {"tool": "look=[1]"}, "--tool look: its arguments are not a JSON object"),
        (AGENT, {"context_tokens": 0}, "--context-tokens takes a number"),
    ],
)
def test_a_bad_option_is_refused_by_name(write_bot, source, options, message):
    with pytest.raises(LabError, match=message):
        diagnose(write_bot(source), only="tools", **options)


def test_a_tool_that_hangs_ends_in_the_timeouts_message(write_bot):
    bot = write_bot("""
        import threading
        def chat(s, text): return act(memory[s], text, look=lambda note: threading.Event().wait())
        """)
    with pytest.raises(LabError, match=r"(?s)did not answer in 3 s.*Event\(\).wait"):
        diagnose(bot, only="tools", tool="look", timeout=3)


def test_a_lock_that_a_stopped_stream_keeps_fails_stop(write_bot):
    bot = write_bot("""
        import threading
        lock = threading.Lock()
        def chat(s, text):
            lock.acquire()
            yield from answer(memory[s], text).partition(" ")
            lock.release()
        """)
    [check] = diagnose(bot, only="stop", timeout=3).checks
    assert (check.status, "The next turn hung" in check.evidence) == ("fail", True)
