"""Generated scenarios: found, shrunk, told, and played again from a file."""
# ruff: noqa: E501

import json
from random import Random

import pytest

from amnesia_check.checks.generating import Repertoire, generate
from amnesia_check.checks.shrinking import shrink
from amnesia_check.checks.table import EVERY_CHECK
from amnesia_check.engine import steps as do
from amnesia_check.engine.long_turns import Summarised
from amnesia_check.engine.story import as_data, from_data
from amnesia_check.engine.troubles import TROUBLES
from labsupport import LabError, diagnose, memory_tests
from labsupport.cli import main

# It keeps a stopped question until the next turn, in the process.
STOPS = """
def chat(s, text):
    with shared_lock(s):
        memory[s].append(user(text[:999]))
        {}
        reply = ask(newest([*load(s), *memory[s]], 1800))
        yield from reply.partition(" ")
        append(s, *memory.pop(s), ai(reply))
"""
BROKEN = STOPS.format("pass")
MENDED = STOPS.format("append(s, memory[s].pop())")
SHORT = {"context_tokens": 2000, "only": "sequences"}
STOP_AND_RESTART = [
    {"step": "stop", "line": {"step": "tell"}},
    {"step": "restart"},
    {"step": "ask"},
]
EVERYTHING = Repertoire(
    {*EVERY_CHECK, "retry", "two_yeses"}, set(TROUBLES), {"a": True, "b": False}, Summarised(), True
)


def saved(folder, steps, encoding="utf-8", version=1):
    (file := folder / "found.json").write_text(
        json.dumps({"version": version, "steps": steps}), encoding
    )
    return file


def test_a_fault_that_takes_two_events_is_found_shrunk_and_replayed(write_bot, tmp_path, capsys):
    bot = write_bot(BROKEN)
    options = ["--context-tokens", "2000", "--explore", "60", "--json"]
    assert main(["diagnose", str(bot), *options]) == 1
    (file := tmp_path / "report.json").write_text(capsys.readouterr().out, "utf-16")
    [check] = [c for c in json.loads(file.read_bytes())["checks"] if c["status"] == "fail"]
    assert (check["name"], check["faults"]) == ("sequences", ["lost_question"])
    assert len(check["scenario"]["steps"]) <= 3 and "scenario: 1. Ana gives" in check["evidence"]
    again = diagnose(bot, replay=file)
    assert again.failed == ["sequences"] and "--replay FILE" in repr(again)
    assert diagnose(write_bot(MENDED), replay=file).checks[0].status == "pass"


def test_a_sound_bot_passes_and_a_seed_gives_the_same_scenarios(write_bot):
    [check] = diagnose(write_bot(MENDED), seed=7, **SHORT).checks
    assert check.status == "pass" and "6 scenarios from seed 7" in check.evidence
    first, again, other = (generate(EVERYTHING, Random(seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_a_known_fault_is_not_failed_twice(write_bot):
    bot = write_bot("def chat(s, text): return answer(memory[s], text[:999])")
    report = diagnose(bot, context_tokens=2000, explore=1)
    assert "restart" in report.failed and report.checks[-1].status == "pass", report


def test_a_fault_that_does_not_happen_again_is_not_reported(write_bot):
    bot = write_bot(MENDED.replace("    with shared", """    if "For form" in text and "and my" in text and not load("once"):
        save("once", [1])
        raise OSError("The disk was busy.")
    with shared"""))  # fmt: skip
    report = diagnose(bot, only=["retention", "sequences"], context_tokens=2000)
    assert report.unknown == ["sequences"] and "disk was busy" in report.checks[1].evidence


def test_only_steps_that_were_passed_alone_are_generated():
    plain = Repertoire({"recall"}, set())
    steps = [step for seed in range(200) for step in generate(plain, Random(seed))]
    assert {type(step) for step in steps} <= {do.Tell, do.Ask, do.SmallTalk}
    assert {(step.replica, step.trouble) for step in steps} == {("A", "")}


def test_every_generated_scenario_comes_back_from_its_file():
    scenarios = [generate(EVERYTHING, Random(seed)) for seed in range(500)]
    assert all(from_data(json.loads(json.dumps(as_data(each)))) == each for each in scenarios)
    lines = [line for each in scenarios for step in each for line in do.lines_of(step)]
    assert {line.trouble for line in lines} == {"", *TROUBLES}


def test_no_step_of_a_shrunk_scenario_can_be_left_out():
    def fails(steps):
        kinds = iter(map(type, steps))
        return list(steps) if do.Stop in kinds and do.Restart in kinds else None

    failing = filter(fails, (generate(EVERYTHING, Random(seed)) for seed in range(500)))
    shrunk = {tuple(map(type, shrink(steps, fails))) for steps in failing}
    assert shrunk == {(do.Stop, do.Restart)}


def test_a_replay_file_is_a_test(write_bot, tmp_path):
    file = saved(tmp_path, STOP_AND_RESTART, "utf-8-sig")
    with pytest.raises(pytest.fail.Exception, match="2. The bot is killed"):
        memory_tests(write_bot(BROKEN), replay=file)("sequences")
    memory_tests(write_bot(MENDED), replay=file)("sequences")


def test_the_same_words_again_and_again_are_no_double(write_bot, tmp_path):
    file = saved(tmp_path, [{"step": "tell"}, *[{"step": "say", "text": "Go on."}] * 6])
    assert diagnose(write_bot(MENDED), replay=file).checks[0].status == "pass"


def test_a_pinned_question_without_its_reply_is_no_lost_race(write_bot, tmp_path):
    bot = write_bot("""
        def chat(s, text):
            with shared_lock(s):
                return stored_turn(s, text, lambda h: [*h[:-2:2], *h[-2:]])
        """)
    both = {
        "step": "overlap",
        "first": {"step": "tell"},
        "second": {"step": "tell", "about": "seat"},
    }
    file = saved(tmp_path, [both, {"step": "ask", "about": ["locker", "seat"]}])
    assert diagnose(bot, replay=file).checks[0].status == "pass"


def test_a_replay_whose_step_did_not_happen_is_no_pass(write_bot, tmp_path):
    bot = write_bot("def chat(s, text): return stored_turn(s, text)")
    for steps in (STOP_AND_RESTART, STOP_AND_RESTART[:1]):
        with pytest.raises(LabError, match="no occasion for this step: Ana gives"):
            diagnose(bot, replay=saved(tmp_path, steps))


@pytest.mark.parametrize(
    ("steps", "version", "message"),
    [
        (STOP_AND_RESTART, 2, "its version is 2"),
        ([], 1, "from 1 to 100 steps"),
        ([{"step": "dance"}], 1, "is no step"),
        ([{"step": "tool"}], 1, 'needs "name"'),
        ([{"step": "tool", "name": "refund"}], 1, "give --tool refund"),
        ([{"step": "tell", "trouble": "flood"}], 1, 'cannot have "trouble"'),
        ([{"step": "tell", "session": "{a.b}"}], 1, 'cannot have "session"'),
        ([{"step": "small_talk", "turns": "3"}], 1, 'cannot have "turns"'),
        ([{"step": "stop", "line": {"step": "restart"}}], 1, 'cannot have "line"'),
    ],
)
def test_a_bad_replay_file_is_refused_by_its_cause(tmp_path, steps, version, message):
    with pytest.raises(LabError, match=message):
        diagnose("bot.py", replay=saved(tmp_path, steps, version=version))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"explore": -1}, "--explore takes seconds"),
        ({"explore": 5, "only": "recall"}, "for `sequences`, which is left out"),
        ({"replay": "gone.json"}, "cannot read gone.json"),
        ({"replay": __file__}, "is not JSON"),
        ({"forget": " "}, "--forget takes"),
        ({"new_session": "POST /threads"}, "--new-session goes with --request"),
        ({"request": "GET /{text}", "approve": "POST /yes"}, "--approve and --reject go together"),
    ],
)
def test_a_bad_option_is_refused_by_name(options, message):
    with pytest.raises(LabError, match=message):
        diagnose("bot.py", **options)
