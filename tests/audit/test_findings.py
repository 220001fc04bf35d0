"""What is a finding, what only looks like one, and what a nightly run is told."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.base import id as ids
from langgraph.graph import START, MessagesState
from langgraph.types import Command

import one_turn
from agent_memory import memory
from amnesia_check.audit import checkpoints, forks, records
from audit import runs
from audit.runs import SECRET, Appending, Talk, agent, chain, kinds
from labsupport import LabError, audit
from labsupport.cli import main

each_durability = pytest.mark.parametrize("durability", ["sync", "exit"])


@pytest.fixture
def url(tmp_path):
    """These rules are the same on every store."""
    return str(tmp_path / "bot.db")


@pytest.fixture
def earlier(monkeypatch):
    """earlier(hours=2) sets back the clock of the checkpoints that follow."""

    def set_back(**length):
        shift = int(timedelta(**length).total_seconds() * 1e9)
        clock = type("Clock", (), {"time_ns": lambda: time.time_ns() - shift})
        monkeypatch.setattr(ids, "time", clock)
        monkeypatch.setattr(ids, "_last_v6_timestamp", None)

    return set_back


def notes(report):
    return {note.thread: note.kind for note in report.notes}


def before(talk, node):
    """The newest checkpoint at which that node is next."""
    return next(s for s in talk.graph.get_state_history(talk.config) if s.next == (node,))


def test_edits_and_regenerated_replies_are_listed_apart(url, saver, capsys):
    graph = agent(saver)

    def talk(name):
        return Talk(graph, name, {"durability": "sync"}).say("a", "b")

    for node in ("model", START):
        (t := talk(f"regenerated before {node}")).send(None, before(t, node).config)
    (t := talk("new input")).send({"messages": ["2"]}, before(t, START).parent_config)
    for name, how in {"same id": t.send, "by update": None}.items():
        state = before(t := talk(name), "model")
        change = {"messages": [HumanMessage("2", id=state.values["messages"][-1].id)]}
        fork = None if how else graph.update_state(state.config, change)
        t.send(change if how else None, fork or state.config)
    oldest = [*graph.get_state_history((t := talk("empty input")).config)][-2]
    t.send({"messages": []}, oldest.config)
    (t := talk("as useStream edits")).send({"messages": ["2"]}, before(t, START).config)
    first = (t := talk("went back to the first reply")).state.config
    t.send(None, before(t, "model").config)
    t.send({"messages": ["c"]}, first)
    start = before(t := talk("a race, then an edit before it"), START).parent_config
    t.during("c", "d").send({"messages": ["2"]}, start)

    report = audit(url)
    assert report.findings == [] and [*notes(report).values()] == ["edited"] * report.threads
    assert main(["audit", url]) == 0 and "overlapped" not in capsys.readouterr().out
    story = json.loads(audit(url, "new input").to_json())["story"]
    assert [row["state"] for row in story] == ["live", "replaced", "live"]


def test_the_time_of_a_model_call_tells_an_edit_from_a_race(url, saver, model, earlier):
    """With durability="exit", nothing else in the rows does."""

    def reply(state):
        runs.model(state)
        return {"messages": [ChatOpenAI().invoke(state["messages"])]}

    def reply_late(state):
        answer = ChatOpenAI().invoke(state["messages"])
        runs.model(state)  # the other turn runs here
        return {"messages": [answer]}

    earlier(seconds=forks.EDITING + 1)
    start = (edit := Talk(chain(saver, reply), "edit", {"durability": "exit"})).say("a").state
    edit.say("b")
    earlier(seconds=0)
    edit.send({"messages": ["2"]}, start.config)
    Talk(chain(saver, reply_late), "race", {"durability": "exit"}).say("a").during("b", "c")
    Talk(agent(saver), "no time", {"durability": "exit"}).say("a").during("b", "c")

    report = audit(url)
    assert notes(report) == {"edit": "edited"}
    certain = {found.thread: found.losses[0].is_certain for found in report.findings}
    assert certain == {"race": True, "no time": False}


def test_a_pause_is_a_finding_after_a_day(url, saver, earlier):
    for name, minutes in {"minute": 1, "days": 25 * 60}.items():
        earlier(minutes=minutes)
        Talk(agent(saver), name, {}).say("refund")
    report = audit(url)
    assert (kinds(report), notes(report)) == ({"days": ["paused"]}, {"minute": "waiting"})
    assert [main(["audit", url, "--paused-for", limit]) for limit in ("2d", "30s")] == [0, 1]
    assert len(audit(url, paused_for=timedelta(seconds=30)).findings) == 2


def test_a_thread_that_the_two_lines_keep_working(url, saver, model):
    llm = ChatOpenAI()
    plain = create_agent(llm, [runs.broken], checkpointer=saver)
    fixed = create_agent(llm, [runs.broken], middleware=memory(llm), checkpointer=saver)
    Talk(one_turn.wrap(fixed), "failed under wrap", {}).say("Is it broken?")
    for name in ("answered since", "refused"):
        Talk(plain, name, {}).say("Is it broken?")
    Talk(fixed, "answered since", {}).say("Hello.")

    report = audit(url)
    assert kinds(report) == {"refused": ["unanswered_tool_call"]}
    assert notes(report) == dict.fromkeys(["failed under wrap", "answered since"], "kept_working")


def anthropics(call_id):
    use = {"type": "tool_use", "id": call_id, "name": "track", "input": {"parcel": call_id}}
    return use, {"type": "tool_result", "tool_use_id": call_id, "content": "in the van"}


def bedrocks(call_id):
    use = {"toolUse": {"toolUseId": call_id, "name": "track", "input": {"parcel": call_id}}}
    return use, {"toolResult": {"toolUseId": call_id, "content": [{"text": "in the van"}]}}


@pytest.mark.parametrize("state", [Appending, MessagesState])
@pytest.mark.parametrize("blocks", [anthropics, bedrocks])
def test_calls_in_a_providers_own_blocks(url, saver, state, blocks):
    uses, results = zip(*map(blocks, "12"), strict=True)
    for name, given in {"whole": results, "one lacks": results[:1]}.items():
        turn = [
            {"role": "assistant", "content": [{"type": "text", "text": "A moment."}, *uses]},
            {"role": "user", "content": list(given)},
            {"role": "assistant", "content": "It is in the van."},
        ]
        graph = chain(saver, lambda _, turn=turn: {"messages": turn}, state=state)
        Talk(graph, name, {}).send({"messages": [{"role": "user", "content": "Where is it?"}]})
    report = audit(url)
    assert kinds(report) == {"one lacks": ["unanswered_tool_call"]}
    assert json.loads(report.to_json())["summary"]["one_turn_share"] == 1


def test_a_missing_reducer_names_its_lesson(url, saver):
    Talk(chain(saver, runs.model, state=runs.Replacing), "ana", {}).say("a", "b")
    [found] = audit(url).findings
    assert (found.kind, found.lesson[:2]) == ("no_reducer", "06")


def test_a_tool_that_ran_twice_on_any_branch(url, saver, capsys):
    graph, yes = agent(saver), Command(resume="yes")

    def talk(name, graph=graph):
        return Talk(graph, name, {"durability": "sync"})

    (t := talk("regenerated")).say("track").send(None, before(t, START).config)
    (t := talk("last reply regenerated")).say("track").send(None, before(t, "model").config)
    paused = (t := talk("approved twice")).say("refund").state.config
    t.send(yes)
    t.send(yes, paused)
    (t := talk("wrapped", one_turn.wrap(graph))).say("track")
    t.send(None, before(t, "tools").config)
    runs.meanwhile["in the van"] = runs.fail
    talk("retried").say("track", "track")
    talk("asked again").say("track", "track")
    talk("other questions overlap").during("track a", "track b")

    report = audit(url)
    twice = {f.thread: f.tools for f in report.findings if f.kind == "tool_ran_twice"}
    assert twice == {
        "regenerated": ("track",),
        "retried": ("track",),
        "approved twice": ("refund",),
    }
    assert SECRET not in f"{report!r} {report.to_json()} {report._repr_html_()}"
    for more in ([], ["--json"], ["--thread", "asked again"]):
        main(["audit", url, "--show-text", *more])
        assert f'"parcel": "{SECRET}"' in capsys.readouterr().out.replace("\\", "")
    others = kinds(audit(url, may_repeat=["track"]))
    assert others == {
        "approved twice": ["tool_ran_twice"],
        "other questions overlap": ["lost_turn"],
    }


def test_a_handoff_may_repeat(url, saver):
    def twice(name, arguments):
        for call_id in "12":
            yield AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": call_id}])
            yield ToolMessage("Done.", tool_call_id=call_id)

    for name, arguments in {"transfer_to_billing": {}, "transfer_to_account": {"sum": 5}}.items():
        said = [HumanMessage("Hi"), *twice(name, arguments)]
        Talk(chain(saver, runs.model), name, {}).send({"messages": said})
    assert kinds(audit(url)) == {"transfer_to_account": ["tool_ran_twice"]}


def test_a_turn_that_was_put_back_and_then_removed_is_not_lost(url, saver):
    talk = Talk(agent(saver), "ana", {"durability": "sync"}).say("a").during("b", "card")
    [found] = audit(url, show_text=True).findings
    back = [{"role": m.role, "content": m.text, "id": m.id} for m in found.lost]
    for change in (back, [RemoveMessage(message.id) for message in found.lost]):
        talk.graph.update_state(talk.config, {"messages": change})
    assert audit(url).passed


def test_since_reads_what_has_changed_and_what_may_have(url, saver, earlier):
    earlier(days=3)
    Talk(agent(saver), "old", {}).say("broken")
    woken = Talk(agent(saver), "woken", {}).say("a")
    earlier(hours=30)
    Talk(agent(saver), "quiet", {}).say("a")
    Talk(agent(saver), "grown too long", {}).say("refund")
    approved = Talk(agent(saver), "failed when approved", {}).say("refund")
    earlier(hours=0)
    approved.send(Command(resume="fail"))
    woken.say("broken")

    open_call = ["unanswered_tool_call"]
    expected = {"woken": open_call, "failed when approved": open_call, "grown too long": ["paused"]}
    yesterday = datetime.now(UTC) - timedelta(days=1)
    for since in ("24h", yesterday, yesterday.strftime("%Y-%m-%d %H:%M")):
        report = audit(url, since=since)
        assert (report.threads, kinds(report)) == (3, expected)
    assert audit(url, since="0s", paused_for="0").passed


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"since": "yesterday"}, "--since takes a time"),
        ({"since": "2999-01-01"}, "in the future"),
        ({"since": "1d", "thread": "ana"}, "does not go with --thread"),
        ({"paused_for": "5"}, "--paused-for takes a length of time"),
        ({"paused_for": timedelta(-1)}, "--paused-for takes a length of time"),
    ],
)
def test_a_bad_time(url, options, words):
    with pytest.raises(LabError, match=words):
        audit(url, **options)


@each_durability
def test_a_turn_whose_checkpoint_is_gone_has_no_time(url, saver, durability):
    talk = Talk(agent(saver), "ana", {"durability": durability})
    ends = [talk.say(text).state.config["configurable"]["checkpoint_id"] for text in "abcde"]
    delete = "DELETE FROM checkpoints WHERE checkpoint_id < ? OR checkpoint_id BETWEEN ? AND ?"
    saver.conn.execute(delete, (ends[1], f"{ends[1]}0", ends[2]))
    saver.conn.commit()
    story = json.loads(audit(url, "ana").to_json())["story"]
    assert [bool(row["time"]) for row in story] == [False, True, False, True, True]
    assert len({line.index("●") for line in repr(audit(url, "ana")).splitlines()[2:7]}) == 1


@pytest.mark.parametrize("is_pruned", [False, True])
def test_each_message_is_decoded_once(url, saver, is_pruned, monkeypatch):
    graph = chain(saver, lambda _: {"messages": [AIMessage("Ok")]})
    Talk(graph, "ana", {}).say(*map(str, range(30)))
    if is_pruned:  # so that each turn follows a gap
        saver.conn.execute("DELETE FROM checkpoints WHERE CAST(metadata AS TEXT) LIKE '%input%'")
        saver.conn.commit()
    converted, unpacked, convert = [], [], checkpoints.from_state

    class Counting(dict):
        def __setitem__(self, data, fields):
            unpacked.append(fields)
            super().__setitem__(data, fields)

    monkeypatch.setattr(records, "_decoded", Counting())
    monkeypatch.setattr(checkpoints, "from_state", lambda m: converted.append(m) or convert(m))
    report = audit(url, None if is_pruned else "ana")
    assert report.passed and ("were deleted" in repr(report)) == is_pruned
    assert len(converted) == len(unpacked) == 60
