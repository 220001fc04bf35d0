"""One bad turn does not cost a session, and a deleted session stays deleted."""
# ruff: noqa: E501

import pytest

from checks.bots_for_events import SUMMARY
from labsupport import LabError, diagnose

SAVES_FIRST = """
def chat(s, text):
    memory[s].append(user(text))
    {}
    memory[s].append(ai(ask(newest(memory[s], 1500) or [user(text[:999])])))
    return memory[s][-1]["content"]
"""
RETRIES = """
def chat(s, text):
    for attempt in range(2):
        {}
        try:
            memory[s].append(ai(ask(newest(memory[s], 1500) or [user(text[:999])])))
        except KeyError:
            continue
        return memory[s][-1]["content"]
"""
AGENT = """
def look(note): return "Found."
def safely(s, call, tool):
    try:
        return once(s, call, tool)
    except {}:
        return "Those arguments are wrong."
def chat(s, text):
    tools = defaultdict(lambda: lambda **_: "No such tool.", look=look)
    return stored_act(s, text[:999], tools, run=safely, show={})
"""
BOTS = {
    "sound": (SAVES_FIRST.format("pass"), None),
    "keeps a blocked message": (
        SAVES_FIRST.format("if '4111' in flat(memory[s]): return 'No cards, please.'"),
        "stuck_after_blocked_message",
    ),
    "keeps a paste": (SAVES_FIRST.format("ask(memory[s])"), "stuck_after_paste"),
    "keeps an empty message": (
        SAVES_FIRST.format("[message['content'][0] for message in memory[s][::2]]"),
        "stuck_after_empty_message",
    ),
    "retries soundly": (RETRIES.format("memory[s] += [user(text)] * (not attempt)"), None),
    "retries with the question": (
        RETRIES.format("memory[s] += [user(text)]"),
        "doubled_message_after_model_error",
    ),
    "starts anew after an error": (
        RETRIES.format("memory[s] = [*memory[s] * (not attempt), user(text)]"),
        "lost_turn_after_model_error",
    ),
    "trims the question away": (
        "def chat(s, t): memory[s] += [user(t)]; return ask([system('Help.'), *newest(memory[s], 1500)])",
        "question_not_sent_after_paste",
    ),
    "saves the error as its reply": (
        """
from openai import APIError, OpenAI
def chat(s, text):
    try:
        asked = [*memory[s], user(text := text[:999])]
        reply = OpenAI().chat.completions.create(model="m", messages=asked).choices[0].message.content
    except APIError as error:
        reply = str(error)
    memory[s] += [user(text), ai(reply)]
    return reply""",
        "foreign_words_after_model_error",
    ),
    "ignores its request id": (
        "def chat(s, text, request_id): return answer(memory[s], text[:999])",
        "answered_twice_after_retry",
    ),
}


@pytest.mark.parametrize("style", BOTS)
def test_after_a_bad_turn(write_bot, style):
    source, fault = BOTS[style]
    [check] = diagnose(write_bot(source), only="recovery", context_tokens=2000).checks
    assert fault in check.faults if fault else check.status == "pass", check


@pytest.mark.parametrize(
    ("caught", "show", "causes"),
    [
        ("Exception", "with_results", set()),
        ("Exception", "list", {"kill"}),
        ("(ConnectionError, TypeError)", "list", {"broken_json", "kill"}),
        ("ValueError", "list", {"wrong_arguments", "tool_error", "kill"}),
    ],
)
def test_after_a_bad_call(write_bot, caught, show, causes):
    bot = write_bot(AGENT.format(caught, show))
    [check] = diagnose(bot, only="recovery", tool="look", turns=4, context_tokens=4000).checks
    assert {fault.partition("_after_")[2] for fault in check.faults} == causes, check
    assert check.status == ("fail" if causes else "pass")


@pytest.mark.parametrize(
    ("kept", "faults"), [("[user(text)]", ()), ("[]", ("lost_turn_after_other_text",))]
)
def test_text_that_comes_while_an_approval_waits_is_kept(write_bot, kept, faults):
    bot = write_bot(f"""
        def refund(note=None, **_): return "Refunded."
        def chat(s, text):
            history, text = memory[s], text[:999]
            calls = history[-1].get("tool_calls", ()) if history else ()
            history += [result(call, refund() if text == "yes" else "No.") for call in calls]
            history += {kept} if calls else [user(text)]
            history.append(complete(with_results(history), tools=offer("refund")))
            return history[-1]["content"] or "Shall I?"
        """)
    [check] = diagnose(bot, only="recovery", tool="refund", turns=4, context_tokens=4000).checks
    assert tuple(each for each in check.faults if "other_text" in each) == faults, check


def test_bad_calls_that_were_not_tried_are_no_pass(write_bot):
    bot = write_bot(AGENT.format("Exception", "list"))
    [check] = diagnose(bot, only="recovery", context_tokens=2000).checks
    assert check.status == "unknown" and "--tool look" in check.evidence


def test_a_lock_that_outlives_a_kill_is_neither_passed_nor_failed(write_bot):
    source = AGENT.format("Exception", "with_results").replace("def chat", "def turn")
    bot = write_bot(f"""{source}
def chat(s, text):
    if load(s + " lock"):
        raise TimeoutError("The session is busy.")
    save(s + " lock", [1])
    try:
        return turn(s, text)
    finally:
        save(s + " lock", [])""")
    only = ["recall", "effects", "recovery"]
    assert diagnose(bot, only=only, tool="look", turns=4, context_tokens=4000).unknown == only[1:]


def test_an_empty_summary_is_not_kept(write_bot):
    bot = write_bot(SUMMARY["by tokens"][2])
    [check] = diagnose(bot, only="recovery", context_tokens=8000).checks
    assert "lost_turn_after_empty_summary" in check.faults, check


STORED = "def chat(s, text): return stored_turn(s, text)\n"
CACHED = """
def chat(s, text):
    history = max(load(s), memory[s], key=len)
    reply = answer(history, text)
    save(s, memory.__setitem__(s, history) or history)
    return reply
"""
CLEARS = """
def chat(s, text):
    history = load(s)
    if text == "/clear":
        save(s, [])
        {}
    reply = answer(history, text)
    save(s, history)
    return reply
"""


@pytest.mark.parametrize(
    ("source", "text", "fault"),
    [
        (STORED + "def forget(session_id): save(session_id, [])", None, None),
        (STORED + "def forget(session_id): pass", None, "not_forgotten"),
        (STORED + "def forget(s): [f.unlink() for f in Path().glob('*.json')]", None, "lost_turn"),
        (CACHED + "def forget(s): save(s, []); memory[s] = []", None, "not_forgotten"),
        (CLEARS.format("return 'Done.'"), "/clear", None),
        (CLEARS.format("pass"), "/clear", "not_forgotten"),
    ],
)
def test_a_deleted_session(write_bot, source, text, fault):
    [check] = diagnose(write_bot(source), only="forget", forget=text, context_tokens=1000).checks
    assert (check.status, check.faults) == (("fail", (fault,)) if fault else ("pass", ())), check


def test_a_function_that_forgets_something_else_is_left_alone(write_bot):
    bot = write_bot(STORED + "def forget(fact): os._exit(1)")
    with pytest.raises(LabError, match="no function forget.*--forget"):
        diagnose(bot, only="forget", context_tokens=1000)
