"""A named tool runs once for one call, and an approval runs it once, for a yes."""
# ruff: noqa: E501

import pytest

from labsupport import LabError, diagnose
from releases import extract

REFUND = 'def refund(note): return "Refunded."\n'
APPROVES = (
    REFUND
    + """
from contextlib import nullcontext
def chat(s, text):
    with {lock}:
        history = load(s)
        for call in history[-1].get("tool_calls", ()) if history else ():
            history.append(result(call, run(s, call, refund) if {approves} else "Declined."))
        history.append(user(text))
        save(s, [*history, reply := complete(history, tools=offer("refund"))])
        return reply["content"] or "Shall I?"
"""
)
GRAPH = """
import sqlite3
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send, interrupt
saver = SqliteSaver(sqlite3.connect("memory.db", check_same_thread=False))
def refund(order: str) -> str:
    "Refund an order."
    return "Refunded." if interrupt("Refund it?") else "Declined."
def pay(order: str) -> str:
    "Pay for an order."
    return "Paid."
"""
HAND_MADE = """
model = ChatOpenAI().bind_tools([refund, pay])
builder = StateGraph(MessagesState).add_node("tools", ToolNode([refund, pay]))
builder.add_node("model", lambda state: dict(messages=[model.invoke(state["messages"])]))
builder.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", {})
graph = builder.compile(saver)
"""
EACH_CALL = 'lambda s: [Send("tools", [c]) for c in s["messages"][-1].tool_calls] or "__end__"'


def effects(bot, tool="refund", **options):
    try:
        return diagnose(bot, only="effects", tool=tool, **options).checks[0]
    except LabError as error:
        return error.report.checks[0]


@pytest.mark.parametrize(
    ("arguments", "turn", "faults"),
    [
        ("request_id", "request_id, once", []),
        ("request_id", "request_id", ["kill", "tool_error"]),
        ("", "", []),  # it cannot tell a retry from a new question
    ],
)
def test_a_retry_does_not_run_a_call_again(write_bot, arguments, turn, faults):
    chat = (
        f"def chat(s, text, {arguments}): return stored_act(s, text, dict(refund=refund), {turn})"
    )
    check = effects(write_bot(REFUND + chat))
    assert check.faults == tuple(f"ran_twice_after_{each}" for each in faults), check
    assert check.status == ("fail" if faults else "pass")
    assert ("takes no request id" in check.evidence) == (not arguments)


def test_a_bot_that_takes_an_id_and_saves_last_pays_twice(write_bot):
    bot = write_bot(f"""{REFUND}
def chat(s, text, request_id):
    if not load(request_id):
        save(request_id, [act(history := load(s), text, refund=refund)])
        save(s, history)
    return load(request_id)[0]""")
    check = effects(bot)
    assert "ran_twice_after_kill" in check.faults
    assert check.scenario["steps"][-1] == {"step": "retry"}


@pytest.mark.parametrize(
    ("lock", "approves", "fault", "is_found"),
    [
        ("shared_lock(s)", "text", "ran_without_yes", True),
        ("shared_lock(s)", "text != 'no'", "ran_without_yes", True),
        ("shared_lock(s)", "text == 'yes'", "ran_without_yes", False),
        ("nullcontext()", "text == 'yes'", "ran_twice_after_two_yeses", True),
        ("shared_lock(s)", "text == 'yes'", "ran_twice_after_two_yeses", False),
    ],
)
def test_an_approval(write_bot, lock, approves, fault, is_found):
    check = effects(write_bot(APPROVES.format(lock=lock, approves=approves)))
    assert (fault in check.faults) == is_found, check


def test_a_tool_that_never_runs_is_unknown(write_bot):
    bot = write_bot(f"""{REFUND}
def chat(s, text): return act(memory[s], text, refund=lambda note: "Staff will decide.")""")
    report = diagnose(bot, only=["recall", "tools", "effects"], tool="refund", turns=4)
    assert report.unknown == ["tools", "effects"]
    assert "never ran" in report.checks[1].evidence and "--approve" in report.checks[1].evidence


def test_a_tool_whose_runs_cannot_be_seen_or_told_apart_is_no_pass(write_bot):
    unseen = write_bot("def chat(s, text): return act(memory[s], text, refund=str.upper)")
    assert "cannot be counted" in effects(unseen).evidence
    also_unasked = f"{REFUND}def chat(s, t): return refund(t) and act(memory[s], t, refund=refund)"
    assert effects(write_bot(also_unasked)).status == "unknown"


def test_the_evidence_shows_made_up_arguments_and_the_tools_error(write_bot):
    bot = write_bot("""
        def refund(note): return str(int(note))
        def chat(s, text): return act(memory[s], text, refund=refund)
        """)
    for check in diagnose(bot, only=["tools", "effects"], tool="refund").checks:
        assert '{"note": "My parcel number is ...."}' in check.evidence
        assert "ValueError: invalid literal" in check.evidence


@pytest.mark.parametrize(("route", "is_found"), [("tools_condition", True), (EACH_CALL, False)])
def test_a_tool_beside_one_that_pauses(write_bot, route, is_found):
    check = effects(write_bot(GRAPH + HAND_MADE.format(route)), ["refund", "pay"])
    assert ("ran_twice_after_two_calls" in check.faults) == is_found, check


def test_text_that_resumes_a_pause_counts_as_true(write_bot):
    bot = write_bot(f"""{GRAPH}
agent = create_agent(ChatOpenAI(), [refund], checkpointer=saver)
def chat(s, text):
    thread = dict(configurable=dict(thread_id=s))
    given = Command(resume=text) if agent.get_state(thread).interrupts else dict(messages=[text])
    return agent.invoke(given, thread)["messages"][-1].text""")
    check = effects(bot)
    assert check.faults[0] == "ran_without_yes" and "same result as for a yes" in check.evidence
    assert check.where.startswith("bot.py:") and "resume=" in check.fix


def test_a_wrapped_graph_is_answered_with_a_command(write_bot, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath / "snippets"))
    bot = write_bot(f"""{GRAPH}
import one_turn
asks = HumanInTheLoopMiddleware(dict(pay=True))
agent = one_turn.wrap(create_agent(ChatOpenAI(), [pay], middleware=[asks], checkpointer=saver))""")
    check = effects(bot, "pay")
    assert check.status == "pass" and "once for two at the same time" in check.evidence, check


RELEASED = {
    "ran_twice_after_kill": ("effects", ["pay"], """
import agent as shop
shop.agent = create_agent(ChatOpenAI(), [pay], middleware=[shop.TrimPrompt()])
chat = shop.chat"""),
    "ran_twice_after_two_yeses": ("effects", ["refund"], """
from approvals import send
agent = create_agent(ChatOpenAI(), [refund], checkpointer=saver)
def chat(session_id, text): return send(agent, session_id, text)"""),
    "unanswered_tool_call_after_tool_error": ("recovery", ["pay", "returns"], """
from handoff import specialist_tool
from tool_pairs import PairToolCalls
returns = specialist_tool(create_agent(ChatOpenAI()), "returns", "Ask about returns.")
agent = create_agent(ChatOpenAI(), [pay, returns], middleware=[PairToolCalls()], checkpointer=saver)
def chat(s, text):
    if len(text) > 20_000:
        return "That is too long."
    return agent.invoke(dict(messages=[text]), dict(configurable=dict(thread_id=s)))["messages"][-1].text"""),
}  # fmt: skip


@pytest.mark.parametrize("fault", RELEASED)
def test_the_faults_of_the_released_snippets_are_found(tmp_path, fault):
    extract("cffee4a", tmp_path)
    name, tools, source = RELEASED[fault]
    (bot := tmp_path / "snippets" / "bot.py").write_text(GRAPH + source, "utf-8")
    [check] = diagnose(bot, only=name, tool=tools, turns=4, context_tokens=8000).checks
    print(check.faults, *check.lines(), sep="\n")
    assert check.faults[0] == fault and len(check.scenario["story"]) <= 6, check
