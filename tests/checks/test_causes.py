"""A report says no more than was seen, and ends with what was not tried."""

import json

import pytest

from checks.sample_bots import BROKEN, showing
from labsupport import diagnose

OTHERS = ["text", "tools", "stop", "overflow", "summary", "users"]
OTHERS += ["effects", "recovery", "forget", "sequences"]

NO_CHECKPOINTER = """
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
agent = create_agent(ChatOpenAI())
def chat(s, text):
    config = {"configurable": {"thread_id": s}}
    return agent.invoke({"messages": [text]}, config)["messages"][-1].text
"""
FAILED_SAVE = """
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI
class Full(InMemoryChatMessageHistory):
    def add_messages(self, messages):
        raise OSError("disk full")
chain = RunnableWithMessageHistory(ChatOpenAI(), lambda session_id: Full())
def chat(s, text):
    return chain.invoke(text, {"configurable": {"session_id": s}}).text
"""
CAUSES = {
    "an earlier call": ("recall", BROKEN["memory in the router only"][-1], "05", "earlier model"),
    "a failed save": ("recall", FAILED_SAVE, "02", "disk full"),
    "no checkpointer": ("recall", NO_CHECKPOINTER, "06", "has no checkpointer"),
    "a summary": (
        "retention", BROKEN["a summary that forgets the last one"][-1], "04", "does summarise"
    ),
    "nothing to go by": ("recall", showing("[]"), "01", "Most likely"),
    "a window": ("retention", showing("h[-4:]"), "04", "Most likely a window"),
}  # fmt: skip


@pytest.mark.parametrize("seen", CAUSES)
def test_the_cause_and_the_lesson_come_from_what_was_seen(write_bot, seen):
    name, source, lesson, words = CAUSES[seen]
    [check] = diagnose(write_bot(source), only=[name]).checks
    assert (check.status, check.lesson[:2]) == ("fail", lesson)
    assert words in check.cause


def test_a_crash_is_no_leak(write_bot):
    [check] = diagnose(write_bot(BROKEN["raises on turn 2"][-1]), only=["isolation"]).checks
    assert (check.status, check.lesson[:2]) == ("fail", "08")
    assert "raised KeyError" in check.evidence and "This is a crash" in check.cause


def test_a_report_ends_with_what_was_not_tried(write_bot):
    bot = write_bot("""
        tools = [{"type": "function", "function": {"name": "refund"}}]
        def chat(s, text): return ask(text, tools=tools)
        """)
    left_out = ["isolation", "replicas", "concurrency", "retention", "structure", *OTHERS]
    report = diagnose(bot, skip=left_out)
    not_tried = json.loads(report.to_json())["not_tried"]
    assert not_tried == {
        "left_out": left_out,
        "skipped": ["restart", "duplication"],
        "unknown": [],
        "tools": ["refund"],
    }
    for shown in (repr(report), report._repr_html_()):
        ending = shown.partition("Not tried:")[2]
        assert all(name in ending for names in not_tried.values() for name in names)
