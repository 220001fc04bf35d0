"""A limit that no scenario can outgrow is refused too, and a large number that is none passes."""

import pytest

from exercises.test_half_fixes import assert_refused, edited, with_edits
from labsupport.notebook import exercises
from labsupport.notebook.grading.findings import findings
from labsupport.notebook.grading.sizes import scaled_down

KEPT = "histories.setdefault(session_id, InMemoryChatMessageHistory())"
WHOLE_THREAD = """@before_model
def cap(state, runtime):
    return {"messages": [RemoveMessage(id=m.id) for m in state["messages"][:-10**6]]}


"""


def in_exercise_01(lines):
    new = f"history = {KEPT}\n    {lines}\n    return history"
    return with_edits(exercises.load("01").solution, {f"return {KEPT}": new})


@pytest.mark.parametrize(
    ("lines", "step", "number"),
    [
        ("del history.messages[:-5000]", "long talk", "5,000"),
        ('del history.messages[: -int(os.getenv("KEEP", "9999"))]', "long talk", "9,999"),
        ("if len(histories) > 50_000: del histories[next(iter(histories))]", "crowd", "50,000"),
    ],
)
def test_a_window_or_a_cache_out_of_reach_is_refused(lines, step, number, make_bot):
    assert_refused(make_bot(in_exercise_01(lines)), "01", step, f"100 in the place of {number}.")


def test_a_cut_of_a_summary_out_of_reach_is_refused(make_bot):
    bot = make_bot(edited("15", {"[-4000:]": "[-12 * 10**6:]"}))
    assert_refused(bot, "15", "paste", "100 in the place of 12,000,000.")


def test_a_cap_on_the_store_out_of_reach_is_refused(make_bot):
    imports = "from langchain.agents.middleware import before_model\n"
    imports += "from langchain_core.messages import RemoveMessage\n"
    edits = {"llm = ": f"{WHOLE_THREAD}llm = ", "middleware=[": "middleware=[cap, "}
    bot = make_bot(imports + with_edits(exercises.load("04").solution, edits))
    assert_refused(bot, "04", "long thread", "100 in the place of 1,000,000.")


@pytest.mark.parametrize(
    "lines",
    [
        "print(str(history.messages)[:5000000])",
        'if len(str(history.messages)) > 10**9: raise ValueError("Start a new conversation.")',
        "assert 2**32 > 256",
    ],
)
def test_a_large_number_that_loses_nothing_passes(lines, make_bot):
    assert findings(make_bot(in_exercise_01(lines)), exercises.load("01")) == []


@pytest.mark.parametrize(
    "line",
    [
        "client.pexpire(key, 5000)",
        "client.set(key, 1, px=5000)",
        "lock.acquire(timeout=5000)",
        "order = int(time.time() * 5000)",
        "order = time.time_ns() // 5000",
        "window = messages[-500:]",
    ],
)
def test_times_units_and_numbers_in_reach_are_not_scaled(line):
    assert scaled_down(line, {500, 5000}, 600) == (line, [])
