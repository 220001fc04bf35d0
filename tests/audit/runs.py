"""Healthy and damaged threads, made by real runs. It also runs on LangGraph 0.2.

python runs.py URL      prints what an audit must find
"""

import json
import operator
import sys
import threading
from contextlib import contextmanager, suppress
from typing import Annotated, TypedDict
from uuid import uuid4

from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

SECRET = "kettle-4417"  # in every question, and so in no output without --show-text
meanwhile = {}  # by question: what happens while the model works on it


@tool
def track(parcel: str) -> str:
    """Where a parcel is."""
    return "in the van"


@tool
def broken(parcel: str) -> str:
    """Fails."""
    raise ConnectionError(f"no answer about {SECRET}")


@tool
def refund(parcel: str) -> str:
    """Asks first."""
    if interrupt(f"Refund {SECRET}?") == "fail":
        raise ConnectionError
    return "refunded"


def model(state):
    """Calls each tool that the question names."""
    last = state["messages"][-1]
    if action := meanwhile.pop(last.content, None):
        action()
    names = [
        t.name for t in (track, broken, refund) if last.type == "human" and t.name in last.content
    ]
    names *= 1 + ("twice" in last.content)
    calls = [{"name": name, "args": {"parcel": SECRET}, "id": str(uuid4())} for name in names]
    return {
        "messages": [AIMessage("" if calls else "Noted.", tool_calls=calls, id=f"run-{uuid4()}")]
    }


def agent(saver, state=MessagesState, **options):
    builder = StateGraph(state)
    builder.add_node("model", model)
    builder.add_node("tools", ToolNode([track, broken, refund], handle_tool_errors=False))
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools_condition)
    builder.add_edge("tools", "model")
    return builder.compile(checkpointer=saver, **options)


def chain(saver, *nodes, state=MessagesState, **options):
    builder, names = StateGraph(state), [f"node{n}" for n in range(len(nodes))]
    for name, node in zip(names, nodes, strict=True):
        builder.add_node(name, node)
    for start, end in zip([START, *names], [*names, END], strict=True):
        builder.add_edge(start, end)
    return builder.compile(checkpointer=saver, **options)


def summarise(state):
    if len(state["messages"]) < 5:
        return {"messages": []}
    old = [RemoveMessage(id=message.id) for message in state["messages"][1:-2]]
    return {"messages": [SystemMessage("So far: a kettle.", id=state["messages"][0].id), *old]}


def keep_last_turn(state):
    return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-2]]}


class Replacing(TypedDict):
    messages: list


class Appending(TypedDict):
    messages: Annotated[list, operator.add]


class OtherKey(TypedDict):
    chat_history: Annotated[list, operator.add]


class Talk:
    def __init__(self, graph, name, options):
        self.graph, self.options = graph, options
        self.config = {"configurable": {"thread_id": name}}

    def send(self, value, config=None):
        with suppress(ConnectionError):
            return self.graph.invoke(value, config or self.config, **self.options)

    def say(self, *texts):
        for text in texts:
            self.send({"messages": [HumanMessage(f"{text} {SECRET}")]})
        return self

    def during(self, first, *others):
        """The other turns begin and end while the model works on the first."""

        def run():
            thread = threading.Thread(target=self.say, args=others)  # or it would be a subgraph
            thread.start()
            thread.join()

        meanwhile[f"{first} {SECRET}"] = run
        return self.say(first)

    def in_order(self, first, second):
        """The second turn begins while the model works on the first, and ends after it."""
        arrived, go = threading.Event(), threading.Event()
        thread = threading.Thread(target=self.say, args=[second])
        meanwhile[f"{second} {SECRET}"] = lambda: (arrived.set(), go.wait(60))
        meanwhile[f"{first} {SECRET}"] = lambda: (thread.start(), arrived.wait(60))
        self.say(first)
        go.set()
        thread.join()
        return self

    @property
    def state(self):
        return self.graph.get_state(self.config)


def fail():
    raise ConnectionError


def write_threads(saver, **options):
    """Returns the kinds of finding that each thread must get."""
    expected, usual = {}, agent(saver)

    def talk(name, *kinds, graph=usual):
        expected[name] = sorted(kinds)
        return Talk(graph, name, options)

    talk("one turn").say("hello")
    talk("plain").say("one", "two", "three")
    talk("says yes").say("yes", "yes", "yes", "no", "no", "yes")
    talk("asks again").say(*["where is my order"] * 4, "hello", "hello")
    canned = chain(saver, lambda _: {"messages": [AIMessage("Please wait.")]})
    talk("canned replies", graph=canned).say(*["where is my order"] * 4)
    talk("goes round", graph=canned).say(*"abcabcabc")
    talk("tools").say("track", "thanks", "track")
    talk("approved").say("hi", "refund").send(Command(resume="yes"))
    (t := talk("approved twice")).say("refund").send(Command(resume="yes"))
    t.say("track refund").send(Command(resume="yes"))
    meanwhile[f"again {SECRET}"] = fail
    talk("model failed, then worked").say("hi", "again", "again")
    meanwhile[f"last {SECRET}"] = fail
    talk("model failed").say("hi", "last")
    talk("summarised", graph=chain(saver, model, summarise)).say(*"abcdefg")
    (t := talk("removed")).say("card", "two", "three")
    gone = [RemoveMessage(id=message.id) for message in t.state.values["messages"][2:4]]
    usual.update_state(t.config, {"messages": gone})
    t.say("four")
    (t := talk("updated")).say("one")
    usual.update_state(t.config, {"messages": [AIMessage("A colleague here.")]})
    (t := talk("corrected")).say("one", "two")
    edit = HumanMessage("corrected", id=t.state.values["messages"][0].id)
    usual.update_state(t.config, {"messages": [edit]})
    usual.update_state(talk("seeded").config, {"messages": [AIMessage("Welcome")]}, "model")
    talk("subgraph", graph=chain(saver, agent(None))).say("one", "track", "three")
    talk("subgraph failed", graph=chain(saver, agent(None))).say("broken", "two")
    (t := talk("subgraph approved", graph=chain(saver, agent(None)))).say("refund")
    t.send(Command(resume="yes"))
    talk("appending", graph=chain(saver, model, state=Appending)).say("yes", "yes", "yes")
    t = talk("tuples", graph=chain(saver, lambda _: {"messages": [("ai", "Ok")]}, state=Appending))
    for message in (("user", "yes"), {"role": "user", "content": "yes"}):
        t.send({"messages": [message]})
    t = talk("one system message")
    for text in "abcd":
        t.send(
            {"messages": [SystemMessage("You are a shop's bot.", id="rules"), HumanMessage(text)]}
        )
    node = lambda _: {"chat_history": [AIMessage("Ok")]}  # noqa: E731
    talk("other key", graph=chain(saver, node, state=OtherKey)).send(
        {"chat_history": [HumanMessage("a")]}
    )
    careful = agent(saver, interrupt_before=["tools"])
    talk("passed a breakpoint", graph=careful).say("track").send(None)

    talk("overlap", "lost_turn").say("one").during("slow", "fast").say("later")
    talk("overlap at the end", "lost_turn").say("one").during("slow", "fast")
    talk("overlap at the start", "lost_turn").during("slow", "fast")
    talk("overlap in order", "lost_turn").say("one").in_order("first", "second").say("later")
    talk("two overlaps", "lost_turn").say("a").during("b", "c", "track").during("e", "f")
    t = talk("overlap, then summarised", "lost_turn", graph=chain(saver, model, summarise))
    t.say("a").during("b", "c").say(*"defg")
    t = talk("overlap, appending", "lost_turn", graph=chain(saver, model, state=Appending))
    t.say("yes").during("slow", "yes")
    talk("overlap in a subgraph", "lost_turn", graph=chain(saver, agent(None))).say("a").during(
        "b", "c"
    )
    before = (t := talk("edited")).say("one").state.config
    t.say("two").send(None, usual.update_state(before, {"messages": [HumanMessage("2")]}, START))
    replacing = chain(saver, model, state=Replacing)
    talk("no reducer", "no_reducer", graph=replacing).say("one", "two")
    talk("no reducer, one turn", graph=replacing).say("one")
    whole = lambda state: {"messages": state["messages"] + model(state)["messages"]}  # noqa: E731
    t = talk("no reducer, whole list", "no_reducer", graph=chain(saver, whole, state=Replacing))
    t.say("one", "two", "three")
    t, history = talk("no reducer, client sends it all", graph=t.graph), []
    for text in "abc":
        history = t.send({"messages": [*history, HumanMessage(text)]})["messages"]
    # Without the steps, these two leave the rows of a missing reducer and of a regenerated reply.
    has_steps = options.get("durability") != "exit"
    trimming = chain(saver, model, keep_last_turn)
    talk("keeps the last turn", *["no_reducer"] * (not has_steps), graph=trimming).say(*"abc")
    t = talk("double click", "tool_ran_twice", *["lost_turn"] * has_steps)
    t.say("one").during("track", "track")
    talk("asked for twice", "tool_ran_twice").say("one", "track twice")
    talk("tool failed", "unanswered_tool_call").say("one", "broken")
    talk("tool failed earlier", "unanswered_tool_call").say("broken", "two", "three")
    talk("one of two tools failed", "unanswered_tool_call").say("track broken")
    talk("failed when approved", "unanswered_tool_call").say("refund").send(Command(resume="fail"))
    talk("text for an approval", "unanswered_tool_call").say("refund", "yes")
    (t := talk("call removed", "unanswered_tool_call")).say("track")
    usual.update_state(t.config, {"messages": [RemoveMessage(id=t.state.values["messages"][1].id)]})
    talk("paused", "paused").say("one", "refund")
    talk("paused in a subgraph", "paused", graph=chain(saver, agent(None))).say("refund")
    talk("paused with no call", "paused", graph=chain(saver, lambda _: interrupt("?"))).say("a")
    talk("paused and damaged", "paused", "unanswered_tool_call").say("broken", "refund")
    (t := talk("second breakpoint", "paused", graph=careful)).say("track").send(None)
    t.say("track")
    reviewed = chain(saver, model, summarise, interrupt_before=["node1"])
    talk("awaits review", "paused", graph=reviewed).say("one")
    talk("whole list", "doubled", graph=chain(saver, whole, state=Appending)).say("a", "b")
    t = talk("system each turn", "doubled")
    for n in range(3):
        t.send(
            {
                "messages": [
                    SystemMessage(f"You are a shop's bot. It is 10:0{n}."),
                    HumanMessage("a"),
                ]
            }
        )
    t, history = talk("client sends it all", "doubled"), []
    for text in ("Hi", "My order is late", "Thanks"):
        t.send({"messages": [*history, ("user", text)]})
        history += [("user", text), ("ai", "Noted.")]
    return expected


def write_healthy(graph, **options):
    """A hundred threads, of which a few use a tool or have an approval."""
    for number in range(100):
        talk = Talk(graph, f"healthy {number}", options)
        talk.say(*{0: ["track", "track"], 1: ["yes", "yes"], 2: ["refund"]}.get(number % 10, "a"))
        if number % 10 == 2:
            talk.send(Command(resume="yes"))
    return {f"healthy {number}": [] for number in range(100)}


def write_faults(saver, graph=None):
    """A thread for each kind of finding that a graph can get, for a saver that is slow."""
    expected, usual = {}, graph or agent(saver)

    def talk(name, *kinds, graph=usual):
        expected[name] = sorted(kinds)
        return Talk(graph, name, {"durability": "sync"})

    talk("an:overlap", "lost_turn").say("one").during("slow", "fast").say("later")
    talk("double click", "lost_turn", "tool_ran_twice").during("track", "track")
    talk("asked for twice", "tool_ran_twice").say("track twice")
    talk("tool failed", "unanswered_tool_call").say("one", "broken")
    talk("failed when approved", "unanswered_tool_call").say("refund").send(Command(resume="fail"))
    talk("paused", "paused").say("one", "refund")
    before = (t := talk("edited")).say("one").state.config
    t.say("two").send({"messages": [HumanMessage("2")]}, before)
    t, history = talk("client sends it all", "doubled"), []
    for text in ("Hi", "My order is late", "Thanks"):
        t.send({"messages": [*history, ("user", text)]})
        history += [("user", text), ("ai", "Noted.")]
    talk("no reducer", "no_reducer", graph=chain(saver, model, state=Replacing)).say("one", "two")
    talk("paused in a subgraph", "paused", graph=chain(saver, agent(True))).say("refund")
    return expected


@contextmanager
def saver_at(url):
    if str(url).startswith("postgres"):
        from langgraph.checkpoint.postgres import PostgresSaver as Saver
    else:
        from langgraph.checkpoint.sqlite import SqliteSaver as Saver
    with Saver.from_conn_string(str(url)) as saver:
        saver.setup()
        yield saver


def audit(url, thread=None, **options):
    """Any pause is a finding here."""
    import labsupport

    return labsupport.audit(url, thread, **{"paused_for": "0"} | options)


def kinds(report):
    found = {}
    for finding in report.findings:
        found[finding.thread] = sorted([*found.get(finding.thread, []), finding.kind])
    return found


if __name__ == "__main__":
    with saver_at(sys.argv[1]) as opened:
        print(json.dumps(write_threads(opened)))
