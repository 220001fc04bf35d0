"""Audit, repair, audit again."""

# ruff: noqa: F811

import asyncio
import json
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import nbformat
import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send

import one_turn
import repair_threads
from audit import runs
from audit.conftest import saver, url  # noqa: F401
from audit.runs import SECRET, Appending, Talk, agent, chain, kinds
from audit.test_stores import Deltas
from labsupport import audit
from releases import extract
from repair_threads import repair

ROOT = Path(__file__).parents[2]
on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
SYNC = {"durability": "sync"}


class WithACart(runs.MessagesState):
    cart: list


def texts(talk):
    messages = one_turn.convert_to_messages(talk.state.values["messages"])
    return [m.text.removesuffix(f" {SECRET}") or m.tool_calls[0]["name"] for m in messages]


def checkpoints(saver):
    return {saved.checkpoint["id"]: saved.checkpoint for saved in saver.list(None)}


def mend(graph, url, **options):
    outcomes = repair(graph, audit(url).to_json(), write=True, **options)
    return {outcome.thread: outcome for outcome in outcomes}


def test_the_lessons_database(url, saver, make_bot, model, monkeypatch, tmp_path):
    """Its own bot makes it. The repair is killed at its second save, then runs beside turns."""
    cells = nbformat.read(ROOT / "notebooks/17_reading_a_stored_thread.ipynb", 4).cells
    source = next(c.source for c in cells if c.source.startswith("%%bot shop")).partition("\n")[2]
    source = re.sub(
        r"(?m)^saver = .*",
        f"from audit.runs import saver_at\nopened = saver_at({url!r})\nsaver = opened.__enter__()",
        source,
    )
    (tmp_path / "shop.py").write_text(f"import sys\nsys.path += {sys.path!r}\n{source}", "utf-8")
    with make_bot((tmp_path / "shop.py").read_text("utf-8")).run(show=False, FILE=url) as chat:
        for name in ("ana", "ben", "dev", "fay", "hal"):
            chat.say("Hello.", name)
        chat.overlap("My postcode is 1100.", "The lamp flickers.", "hal")
        chat.say("Can you track order 5120?", "dev", may_fail=True)
        chat.say("Can you refund order 7731?", "fay")
        chat.overlap("My order number is 4417.", "The kettle arrived broken.", "ana")
    (tmp_path / "audit.json").write_text(report := audit(url).to_json(), "utf-16")
    assert len(json.loads(report)["findings"]) == 3
    before = checkpoints(saver)

    (tmp_path / "dying.py").write_text(DYING, "utf-8")
    command = [sys.executable, repair_threads.__file__, "dying:agent", "audit.json", "--write"]
    killed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert killed.returncode == -signal.SIGKILL and "'ana': Mended" in killed.stdout, killed.stderr

    graph = one_turn.wrap(create_agent(ChatOpenAI(), [runs.track], checkpointer=saver))
    with ThreadPoolExecutor() as pool:
        turns = [pool.submit(Talk(graph, name, {}).say, *"abc") for name in ("ben", "hal")]
        outcomes = repair(graph, report, write=True)
        [turn.result() for turn in turns]
    assert [str(outcome) for outcome in outcomes[:2]] == [
        "'ana': Already mended.",
        "'dev': Mended: give open calls a result (1).",
    ]
    mend(graph, url)  # hal, if a turn came first
    assert audit(url).passed
    for name, facts in {
        "ana": ["is 4417"],
        "hal": ["1100", f"c {SECRET}"],
        "dev": ["unknown"],
    }.items():
        Talk(graph, name, {}).say("What do you know?")
        assert [model.prompts[-1].text.count(fact) for fact in facts] == [1] * len(facts)
    assert before.items() <= checkpoints(saver).items()


DYING = """import os, signal
from shop import agent, saver

put, saves = type(saver).put, []

def put_and_die(*arguments):
    if saves:
        os.kill(os.getpid(), signal.SIGKILL)
    saves.append(put(*arguments))
    return saves[0]

type(saver).put = put_and_die
"""


@on_sqlite
@pytest.mark.parametrize("state", [runs.MessagesState, Appending, Deltas])
def test_lost_turns_go_back_whole_and_in_order(url, saver, state):
    graph = agent(saver, state)
    photo = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]

    def talk(name):
        return Talk(graph, name, SYNC)

    def send_photo():
        (
            other := threading.Thread(target=t.send, args=[{"messages": [HumanMessage(photo)]}])
        ).start()
        other.join()

    ok, van = "Noted.", "in the van"
    expected = {
        talk("tool").say("a").during("b", "track").say("c"): ["a", ok, "b", ok, "track", "track"]
        + [van, ok, "c", ok],
        talk("reply").in_order("a", "b"): ["a", ok, "b", ok],
        talk("two").during("a", "b", "c").during("d", "e"): [x for q in "abcde" for x in (q, ok)],
        talk("yes").say("yes").during("a", "yes"): ["yes", ok, "a", ok, "yes", ok],
    }
    t, runs.meanwhile[f"slow {SECRET}"] = talk("photo"), send_photo
    t.say("slow")
    before = checkpoints(saver)
    assert all("Would mend" in str(each) for each in repair(graph, audit(url).to_json()))
    assert checkpoints(saver) == before

    hit = 5 - (state is Deltas)  # that channel replays a late reply on both branches
    assert len(mend(graph, url)) == hit and audit(url).passed
    assert {each: texts(each) for each in expected} == expected
    assert t.state.values["messages"][2].content == photo and t.state.next == ()
    assert len(checkpoints(saver)) == len(before) + hit


@on_sqlite
def test_four_writers_with_no_lock(url, saver):
    """Their turns fork the thread at any step, and fork its dead branches too."""
    together = threading.Barrier(4)

    def model(state):
        together.wait(60)
        return {"messages": [AIMessage(f"Reply to {state['messages'][-1].text}")]}

    talk = Talk(chain(saver, model), "ana", SYNC)
    asked = [[f"{writer}{turn}" for turn in range(5)] for writer in "abcd"]
    with ThreadPoolExecutor(4) as pool:
        for turns in zip(*asked, strict=True):
            list(pool.map(talk.say, turns))
    assert len(texts(talk)) < 40
    mend(talk.graph, url)
    held = texts(talk)
    assert sorted(held[::2]) == sum(asked, []) and audit(url).passed
    assert held[1::2] == [f"Reply to {question}" for question in held[::2]]
    assert [question[1] for question in held[::2]] == sorted("01234" * 4)


@on_sqlite
def test_what_went_on_purpose_stays_gone(url, saver):
    graph = agent(saver)
    edited = Talk(graph, "edited", SYNC).say("card 4111").during("a", "b")
    card = edited.state.values["messages"][0]
    graph.update_state(edited.config, {"messages": [HumanMessage("card ****", id=card.id)]})
    again = Talk(graph, "regenerated", SYNC).say("a")
    again.send(None, next(s for s in graph.get_state_history(again.config) if s.next).config)
    again.during("b", "c")
    cleared = Talk(graph, "cleared", SYNC).during("a", "card 4111")
    cleared.send({"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), HumanMessage("b")]})
    start = (unsure := Talk(graph, "unsure", {"durability": "exit"})).say("a").state.config
    unsure.say("card 4111").send({"messages": ["card ****"]}, start)

    outcomes = mend(graph, url)
    assert [name for name in outcomes if outcomes[name].left] == ["cleared", "unsure"]
    assert not any("4111" in str(texts(each)) for each in (edited, cleared, unsure))
    assert texts(again) == ["a", "Noted.", "b", "Noted.", "c", "Noted."]
    mend(graph, url, even_if_unsure=True)
    assert audit(url).passed and texts(unsure)[2::2] == ["card 4111", "card ****"]


@on_sqlite
def test_open_calls_and_copies(url, saver):
    graph, ok, unknown = agent(saver), "Noted.", one_turn.NO_RESULT
    earlier = Talk(graph, "earlier", SYNC).say("broken", "a")
    in_parallel = StateGraph(runs.MessagesState).add_node(runs.model).add_edge(START, "model")
    in_parallel.add_node("tools", ToolNode([runs.track, runs.broken], handle_tool_errors=False))
    in_parallel.add_conditional_edges(
        "model", lambda state: [Send("tools", [call]) for call in state["messages"][-1].tool_calls]
    )
    one_of_two = Talk(in_parallel.compile(saver), "one of two", SYNC)
    one_of_two.send({"messages": ["track broken"]}, one_of_two.config | {"max_concurrency": 1})
    Talk(graph, "failed when approved", SYNC).say("refund").send(Command(resume="fail"))
    orphan = Talk(graph, "orphan", SYNC).say("track")
    graph.update_state(
        orphan.config, {"messages": RemoveMessage(orphan.state[0]["messages"][1].id)}
    )
    client, rules, history = Talk(graph, "client", SYNC), Talk(graph, "rules", SYNC), []
    for text in ("yes", "My order is late", "yes"):
        client.send({"messages": [*history, ("user", text)]})
        history += [("user", text), ("ai", ok)]
        rules.send({"messages": [SystemMessage("You are a shop's bot."), HumanMessage(text)]})
    said = ["yes", ok, "My order is late", ok, "yes", ok]
    assert not any(outcome.left for outcome in mend(graph, url).values())

    whole = lambda state: {"messages": state["messages"] + runs.model(state)["messages"]}  # noqa: E731
    doubling = Talk(chain(saver, whole, state=Appending), "whole list", SYNC).say(*said[::2])
    mend(doubling.graph, url)
    assert audit(url).passed
    assert texts(earlier) == ["broken", "broken", unknown, "a", ok]
    assert texts(one_of_two)[2:] == ["in the van", unknown] and texts(orphan) == ["track", ok]
    assert texts(client) == texts(doubling) == texts(rules)[1:] == said


@on_sqlite
def test_what_it_leaves_alone(url, saver):
    graph, careful = agent(saver), agent(saver, interrupt_before=["tools"])
    changed = Talk(graph, "changed", SYNC).during("a", "b")
    paused = Talk(graph, "paused", SYNC).during("a", "b").say("refund")
    Talk(careful, "breakpoint", SYNC).say("track")
    Talk(graph, "twice", SYNC).say("track twice")
    Talk(chain(saver, agent(True)), "subgraph", SYNC).say("broken")
    use = {"type": "tool_use", "id": "1", "name": "track", "input": {}}
    raw = chain(
        saver, lambda _: {"messages": [{"role": "assistant", "content": [use]}]}, state=Appending
    )
    Talk(raw, "raw", SYNC).say("a")
    Talk(agent(saver, WithACart), "cart", SYNC).send({"messages": ["broken"], "cart": ["kettle"]})
    report = audit(url).to_json()
    changed.say("c")
    before = checkpoints(saver)

    left = {each.thread: each.left[0] for each in repair(careful, report, write=True)}
    assert checkpoints(saver) == before
    assert "changed since" in left["changed"] and "no repair can undo" in left["twice"]
    assert "approval" in left["paused"] and "approval" in left["breakpoint"]
    assert "subgraph" in left["subgraph"] and "not LangChain's" in left["raw"]
    assert "another graph" in left["cart"]
    assert paused.send(Command(resume="yes"))["messages"][-2].text == "refunded"


@on_sqlite
def test_it_waits_for_a_turn_that_holds_the_lock(url, saver, monkeypatch):
    graph = one_turn.wrap(agent(saver))
    Talk(agent(saver), "ana", SYNC).during("a", "b")
    report, asked, locked = audit(url).to_json(), threading.Event(), one_turn.locked
    monkeypatch.setattr(one_turn, "locked", lambda *given: (asked.set(), locked(*given))[1])
    with ThreadPoolExecutor() as pool:
        with locked(graph, "ana") as held:
            repairing = pool.submit(repair, graph, report, write=True)
            assert asked.wait(60)
            Talk(held, "ana", {}).say("c")
        assert "changed since" in str(*repairing.result())


@on_sqlite
def test_a_turn_that_takes_no_lock_loses_nothing_for_good(url, saver):
    talk = Talk(agent(saver), "ana", {"durability": "exit"})
    Talk(talk.graph, "ana", SYNC).during("a", "b")

    def meanwhile():
        with ThreadPoolExecutor() as pool:
            pool.submit(mend, talk.graph, url, lock=nullcontext).result()

    runs.meanwhile[f"c {SECRET}"] = meanwhile
    talk.say("c")
    assert kinds(audit(url)) == {"ana": ["lost_turn"]}
    mend(talk.graph, url)
    assert audit(url).passed and texts(talk)[::2] == ["a", "b", "c"]


@on_sqlite
def test_an_async_saver(url, saver):
    async def mend_async():
        async with AsyncSqliteSaver.from_conn_string(url) as own:
            await asyncio.to_thread(mend, agent(own), url)

    talk = Talk(agent(saver), "ana", SYNC).during("a", "b")
    asyncio.run(mend_async())
    assert texts(talk)[::2] == ["a", "b"]


@on_sqlite
def test_the_report_of_the_first_release(url, saver, tmp_path):
    """Today's has all its fields. It names no checkpoint, so a repair writes nothing."""
    graph = agent(saver)
    Talk(graph, "ana", SYNC).say("track").during("a", "b")
    extract("cffee4a", tmp_path / "old")
    program = f"""import labsupport as lab; assert "old" in lab.__file__
print(lab.audit({url!r}, "ana", show_text=True).to_json())"""
    written = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path / "old")

    def is_within(old, new):
        if isinstance(old, dict):
            return all(key == "evidence" or is_within(old[key], new[key]) for key in old)
        if isinstance(old, list):
            return len(old) == len(new) and all(map(is_within, old, new))
        return old == new

    assert is_within(json.loads(written), json.loads(audit(url, "ana", show_text=True).to_json()))
    [outcome] = repair(graph, written.decode(), write=True)
    assert "earlier release" in outcome.left[0] and not outcome.is_written


@pytest.mark.parametrize(
    ("report", "graph", "words"),
    [
        ("12 threads read", "audit.runs:START", "as JSON"),
        ('{"checks": []}', "audit.runs:START", "labsupport audit --json"),
        ('{"version": 2}', "audit.runs:START", "version 2"),
        ('{"version": 1, "findings": []}', "audit.runs:START", "compiled graph"),
        ('{"version": 1, "findings": []}', "audit.runs:nothing", "Cannot import"),
    ],
)
def test_bad_input(report, graph, words, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "audit.json").write_text(report, "utf-8")
    with pytest.raises(SystemExit, match="2"):
        sys.exit(repair_threads.main([graph, str(tmp_path / "audit.json")]))
    assert words in capsys.readouterr().err
