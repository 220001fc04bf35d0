"""The audit names the threads that real runs damaged, and no others."""

import json
import subprocess
import sys
from typing import TypedDict

import pytest
from filelock import FileLock
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.func import entrypoint
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command, Send

import one_turn
from amnesia_check.audit import checkpoints
from audit import runs
from audit.runs import SECRET, Talk, agent, audit, chain, kinds, write_threads
from labsupport import LabError

each_durability = pytest.mark.parametrize("durability", ["sync", "async", "exit"])


def assert_finds(url, expected):
    report = audit(url)
    assert kinds(report) == {name: found for name, found in expected.items() if found}
    assert report.threads == len(expected)
    outputs = [report]
    for name, found in expected.items():
        outputs.append(one := audit(url, name))
        assert kinds(one).get(name, []) == found
    assert not any(SECRET in f"{r!r} {r.to_json()} {r._repr_html_()}" for r in outputs)
    return {finding.thread: finding.evidence for finding in report.findings}


def story(url, name):
    rows = json.loads(audit(url, name, show_text=True).to_json())["story"]
    return [
        (row["state"], row["after"], *(m["text"].partition(" ")[0] for m in row["messages"]))
        for row in rows
    ]


@each_durability
def test_it_names_the_damaged_threads_and_no_others(url, saver, durability, monkeypatch):
    monkeypatch.setattr(checkpoints, "PAGE", 7)
    evidence = assert_finds(url, write_threads(saver, durability=durability))

    assert {note.thread for note in audit(url).notes} - {"double click"} == {"edited"}
    assert "ConnectionError" in evidence["tool failed"]
    assert "2 dead branches: 3 questions and 3 replies" in evidence["two overlaps"]
    assert story(url, "tuples") == [("live", None, "yes", "Ok"), ("live", 1, "yes", "Ok")]
    [found] = audit(url, "overlap, then summarised", show_text=True).findings
    assert [m.text for m in found.lost if m.role != "system"] == [f"c {SECRET}", "Noted."]


@pytest.mark.installs
def test_a_database_of_langgraph_0_2(url, request):
    folder = request.config.cache.mkdir("langgraph-0.2") / "env"
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    old = "langgraph==0.2.60 langgraph-checkpoint==2.0.9 langgraph-checkpoint-sqlite==2.0.1"
    old += " langgraph-checkpoint-postgres==2.0.9 psycopg[binary]"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    with FileLock(f"{folder}.lock"):
        make = [*uv, "venv", "--allow-existing", "--no-project", "-p", sys.executable, folder]
        subprocess.run(make, check=True)
        subprocess.run([*uv, "pip", "install", "-p", python, *old.split()], check=True)
    printed = subprocess.check_output([python, runs.__file__, url])
    # That release does not store which node comes next after a plain edge.
    assert_finds(url, json.loads(printed) | {"awaits review": []})


def test_a_story_has_dead_branches_beside_the_live_one(url, saver):
    Talk(agent(saver), "ana", {"durability": "sync"}).say("a").during("b", "c", "d").say("e")
    assert story(url, "ana") == [
        ("live", None, "a", "Noted."),
        ("live", 1, "b"),
        ("lost", 2, "c", "Noted."),
        ("lost", 3, "d", "Noted."),
        ("live", 2, "Noted."),
        ("live", 5, "e", "Noted."),
    ]


def test_a_story_marks_what_was_removed(url, saver):
    talk = Talk(agent(saver), "ana", {}).say("a")
    talk.graph.update_state(
        talk.config, {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), AIMessage("Hi")]}
    )
    talk.say("b")
    assert [row[0] for row in story(url, "ana")] == ["removed", "live", "live"]


@each_durability
def test_a_turn_that_was_put_back_is_no_longer_lost(url, saver, durability):
    talk = Talk(agent(saver), "ana", {"durability": durability}).say("a").during("b", "c")
    [found] = audit(url, show_text=True).findings
    back = [{"role": m.role, "content": m.text, "id": m.id} for m in found.lost]
    talk.graph.update_state(talk.config, {"messages": back})
    assert audit(url).passed
    assert "recovered" in [row[0] for row in story(url, "ana")]


@each_durability
def test_todays_agent_with_its_middleware(url, saver, durability, model):
    llm, options = ChatOpenAI(), {"durability": durability}
    ask = HumanInTheLoopMiddleware({"track": True})
    short = SummarizationMiddleware(llm, trigger=("messages", 4), keep=("messages", 1))
    graph = create_agent(
        llm, [runs.track, runs.broken], middleware=[ask, short], checkpointer=saver
    )
    approve = Command(resume={"decisions": [{"type": "approve"}]})
    Talk(graph, "summarised", options).say(*"abcdef")
    Talk(graph, "approved", options).say("Can you track?").send(approve)
    Talk(graph, "paused", options).say("a", "Can you track?")
    Talk(graph, "failed", options).say("Is it broken?")
    edited = Talk(graph, "edited while paused", options).say("Can you track?")
    graph.update_state(edited.config, {"messages": [edited.state.values["messages"][-1]]}, "model")

    found = {"paused": ["paused"], "failed": ["unanswered_tool_call"]}
    assert kinds(audit(url)) == found | {"edited while paused": ["paused"]}


def test_a_call_that_was_cut_off_is_no_pause(url, saver):
    for name, durability, first in [
        ("a", "sync", []),
        ("b", "sync", ["track"]),
        ("c", "exit", ["track"]),
    ]:
        talk = Talk(agent(saver), name, {"durability": durability}).say(*first)
        with pytest.raises(RecursionError):
            config = talk.config | {"recursion_limit": 1}
            talk.send({"messages": ["track"]}, config)
    report = audit(url)
    assert kinds(report) == dict.fromkeys("abc", ["unanswered_tool_call"])
    assert "interrupt_before" in report.findings[0].evidence


def test_a_first_breakpoint_is_a_pause_where_no_kill_could_have_left_it(url, saver):
    careful = agent(saver, interrupt_before=["tools"])
    Talk(careful, "first turn", {"durability": "exit"}).say("track")
    Talk(careful, "later", {"durability": "exit"}).say("hello", "track")
    assert kinds(audit(url)) == {"first turn": ["paused"], "later": ["paused"]}


def test_other_threads_show_that_a_graph_has_a_breakpoint(url, saver):
    careful = agent(saver, interrupt_before=["tools"])
    Talk(careful, "ana", {}).say("hello", "track")
    Talk(careful, "ben", {}).say("track").send(None)
    Talk(careful, "cho", {}).say("hello")
    assert_finds(url, {"ana": ["paused"], "ben": [], "cho": []})


@each_durability
def test_a_subgraph_with_a_memory_of_its_own(url, saver, durability):
    graph, options = chain(saver, agent(True)), {"durability": durability}
    Talk(graph, "healthy", options).say("track", "b")
    Talk(graph, "paused", options).say("refund")
    Talk(graph, "failed", options).say("broken")
    assert kinds(audit(url)) == {"paused": ["paused"], "failed": ["unanswered_tool_call"]}


@each_durability
def test_other_shapes_of_graph_are_healthy(url, saver, durability):
    def talk(name, graph):
        return Talk(graph, name, {"durability": durability})

    def hand_over(state):
        result = ToolMessage("Over to you.", tool_call_id=state["messages"][-1].tool_calls[0]["id"])
        update = {"messages": [*state["messages"], result]}
        return Command(graph=Command.PARENT, goto="node1", update=update)

    reply = lambda _: {"messages": [AIMessage("Ok")]}  # noqa: E731
    talk("hands over", chain(saver, chain(True, runs.model, hand_over), reply)).say("track")
    talk("two replies", chain(saver, reply, reply)).say(*"abc")
    talk("goes to the end", chain(saver, lambda s: Command(goto=END, update=reply(s)))).say(*"ab")
    fan = StateGraph(MessagesState).add_node("each", reply).add_node("last", reply, defer=True)
    fan.add_conditional_edges(START, lambda s: [Send("each", s)] * 2).add_edge("each", "last")
    talk("fans out", fan.compile(saver)).say(*"ab")
    for name, question in {"mended": "broken", "answered by hand": "refund"}.items():
        mended = talk(name, agent(saver)).say(question)
        [call] = mended.state.values["messages"][-1].tool_calls
        result = {"messages": [ToolMessage("No.", tool_call_id=call["id"])]}
        mended.graph.update_state(mended.config, result, "tools")
    stopped = talk("stopped", agent(saver)).say("a")
    for mode in ("values", "updates"):
        stream = stopped.graph.stream(
            {"messages": [mode]}, stopped.config, stream_mode=mode, **stopped.options
        )
        next(stream)
        stream.close()
        assert audit(url).findings == []


def test_an_entrypoint(url, saver):
    @entrypoint(checkpointer=saver)
    def bot(text, previous=None):
        return entrypoint.final(
            value="Ok", save=[*(previous or []), HumanMessage(text), AIMessage("Ok")]
        )

    for text in "ab":
        bot.invoke(text, {"configurable": {"thread_id": "ana"}})
    assert story(url, "ana") == [("live", None, "a", "Ok"), ("live", 1, "b", "Ok")]


@each_durability
def test_a_gap_in_the_line_is_no_branch(url, saver, durability):
    """one_turn.py deletes its own checkpoints, and keeps those from before it was adopted."""
    graphs = {"plain": agent(saver), "summarised": chain(saver, runs.model, runs.summarise)}
    for name, graph in graphs.items():
        healthy = Talk(graph, name, {"durability": durability}).say("a", "b")
        Talk(graph, f"{name}, hit", {"durability": durability}).say("a").during("b", "c")
        for text in "defg":
            for thread in (name, f"{name}, hit"):
                one_turn.invoke(graph, thread, text)
        healthy.say("h")
        for text in "ijk":
            one_turn.invoke(graph, name, text)
    one_turn.invoke(graphs["plain"], "paused", "refund")
    one_turn.invoke(graphs["plain"], "approved", "refund")
    one_turn.invoke(graphs["plain"], "approved", Command(resume="yes"))
    with pytest.raises(ConnectionError):
        one_turn.invoke(graphs["plain"], "mended", "broken")
    one_turn.invoke(graphs["plain"], "mended", "hello")

    report = audit(url)
    hit = dict.fromkeys(["plain, hit", "summarised, hit"], ["lost_turn"])
    assert kinds(report) == hit | {"paused": ["paused"]}
    assert "Old checkpoints were deleted" in repr(report)
    assert [row[2] for row in story(url, "plain")] == list("abdefghijk")


def test_a_branch_beside_a_gap_is_still_dead(url, saver):
    """The winner of the race has been pruned, so the dead branch is the newest thing before it."""
    talk = Talk(agent(saver), "ana", {"durability": "exit"}).say("a", "b").during("c", "d", "e")
    winner = talk.state.config["configurable"]["checkpoint_id"]
    talk.say("f")
    saver.conn.execute(f"DELETE FROM checkpoints WHERE checkpoint_id = '{winner}'")
    saver.conn.commit()
    [found] = audit(url).findings
    assert "2 questions and 2 replies" in found.evidence


def test_a_pruned_store_is_said_to_hide_lost_turns(real_postgres):
    with runs.saver_at(real_postgres) as saver:
        Talk(agent(saver), "ana", {}).say("a").during("b", "c")
        Talk(agent(saver), "ben", {"durability": "exit"}).say("a")
        saver.prune(["ana"], strategy="keep_latest")
    assert "Old checkpoints were deleted in 1 thread." in repr(audit(real_postgres))


class Counting(TypedDict):
    total: int


def test_a_state_with_no_messages_is_named_and_never_clean(url, saver):
    Talk(chain(saver, lambda _: {"total": 1}, state=Counting), "job", {}).send({"total": 0})
    with pytest.raises(LabError, match="no list of messages"):
        audit(url)
    Talk(agent(saver), "ana", {}).say("a")
    assert kinds(audit(url)) == {"job": ["unreadable"]}
