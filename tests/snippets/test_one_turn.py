"""one_turn.py on a user's own graph, with each kind of stock checkpointer."""

import asyncio
import operator
import os
import subprocess
import sys
import time
from contextlib import aclosing, closing
from pathlib import Path
from typing import Annotated, TypedDict

import psycopg
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

import one_turn
from graph_shop import (
    ANA,
    PATIENCE,
    POSTGRES,
    SQLITE,
    everywhere,
    on,
    on_both,
    open_shop,  # noqa: F401
    turns,
)
from small_graphs import Reversed, round_one_node
from turn_plan import CANCELLED

pytestmark = pytest.mark.asyncio


def count_messages(state):
    return {"messages": [AIMessage(f"{len(state['messages'])} so far")]}


# Queueing


@everywhere
async def test_overlapping_turns_are_all_kept_in_one_checkpoint(shop):
    await asyncio.gather(*(shop.say(f"turn {n}", wait=PATIENCE) for n in range(6)))
    texts = await shop.texts()
    assert texts == turns(*texts[::2]) and len(set(texts)) == 12
    assert len(shop.checkpoints()) == 1
    assert not shop.sql("SELECT * FROM one_turn_leases")


@everywhere
async def test_a_busy_thread_refuses_or_queues_and_holds_up_no_other(shop):
    other_replica = shop.agent(await shop.open(shop.stack))
    hold, first = await shop.held("first")
    for options in ({"wait": 0}, {"queue": 0}, {"wait": 0.1}, {"wait": 0, "graph": other_replica}):
        with pytest.raises(one_turn.Busy, match="'ana'"):
            await shop.say("refused", **options)
    queued = asyncio.create_task(shop.say("queued", wait=PATIENCE, graph=other_replica))
    assert (await shop.say("hello", "ben", wait=0)).text == "Reply to hello"
    hold.release()
    await asyncio.gather(first, queued)
    assert await shop.texts() == turns("first", "queued")


@on("sqlite-async", "postgres-async")
async def test_waiting_turns_run_in_order_and_a_cancelled_one_gives_up_its_place(shop):
    hold, first = await shop.held("first")
    waiting = [asyncio.create_task(shop.say(text, queue=3, wait=PATIENCE)) for text in "abc"]
    with pytest.raises(one_turn.Busy, match="4 turns ahead"):
        await asyncio.create_task(shop.say("refused", queue=3))
    waiting[1].cancel()
    await asyncio.wait([waiting.pop(1)])
    waiting.append(asyncio.create_task(shop.say("d", queue=3, wait=PATIENCE)))
    hold.release()
    await asyncio.gather(first, *waiting)
    assert await shop.texts() == turns("first", *"acd")


@everywhere
async def test_a_holder_whose_lease_ran_out_cannot_write(shop, monkeypatch):
    monkeypatch.setenv("TURN_LEASE_SECONDS", "3600")  # so that it is not renewed meanwhile
    other_replica = shop.agent(await shop.open(shop.stack))
    await shop.say("first")
    hold, late = await shop.held("Use stock")
    shop.sql("UPDATE one_turn_leases SET expires = 0")
    await shop.say("later", graph=other_replica)
    hold.release()
    with pytest.raises(one_turn.LeaseLost):
        await late
    assert await shop.texts() == [*turns("first"), "Use stock", *turns("later")] and not shop.runs


@on_both
async def test_a_live_holder_renews_its_lease(shop, monkeypatch):
    monkeypatch.setenv("TURN_LEASE_SECONDS", "0.1")
    hold, turn = await shop.held("first")
    seen = set()
    async with asyncio.timeout(PATIENCE):
        while len(seen) < 3:  # a database tells no one of a change
            seen |= set(shop.sql("SELECT expires FROM one_turn_leases"))
            await asyncio.sleep(0.02)
    hold.release()
    assert (await turn).text == "Reply to first"


@on(*POSTGRES)
async def test_a_turn_outlives_the_loss_of_its_connections(shop):
    hold, turn = await shop.held("first")
    shop.sql("""SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid()""")
    hold.release()
    await turn
    assert await shop.texts() == turns("first")


@on("postgres")
async def test_a_replaced_connection_keeps_its_schema(shop):
    shop.saver.conn.execute("CREATE SCHEMA tenant")
    shop.saver.conn.execute("SET search_path = tenant")
    shop.saver.setup()
    await shop.say("first")
    shop.sql("SELECT pg_terminate_backend(%s, 60000)", shop.saver.conn.info.backend_pid)
    await shop.say("second")
    assert await shop.texts() == turns("first", "second") and not shop.checkpoints()


# Stops, failures and retries


@on("sqlite-async", "sqlite-awaited", "postgres-async", "postgres-async-pool")
@pytest.mark.parametrize("then", ["retry", "go on"])
async def test_a_stopped_turn_keeps_its_question(shop, then):
    _, turn = await shop.held("My order is 4471")
    while not turn.done():  # as a web server does, again and again
        turn.cancel()
        await asyncio.sleep(0)
    await shop.say("My order is 4471" if then == "retry" else "Which order?")
    rest = ["Reply to My order is 4471"] if then == "retry" else turns("Which order?")
    assert await shop.texts() == ["My order is 4471", *rest]


@everywhere
async def test_a_stream_that_is_closed_keeps_its_question_and_frees_the_thread(shop):
    if shop.is_async:
        async with aclosing(one_turn.astream(shop.graph, "ana", "first")) as pieces:
            await anext(pieces)
    else:
        with closing(one_turn.stream(shop.graph, "ana", "first")) as pieces:
            next(pieces)
    await shop.say("second", wait=0)
    assert [m.text for m in shop.endpoint.prompts[-1].messages if m.role == "user"] == [
        "first",
        "second",
    ]


@on_both
@pytest.mark.parametrize("ids", [("1", "1"), (None, None), ("1", None), ("1", "2")])
async def test_a_retry_doubles_neither_the_question_nor_a_tool_that_finished(shop, ids):
    shop.broken = {"answer"}
    for _ in range(2):
        with pytest.raises(Exception, match="The model is down"):
            await shop.say("Use stock", request_id=ids[0])
    shop.broken = set()
    await shop.say("Use stock", request_id=ids[1])
    assert await shop.texts() == ["Use stock", "stock gave 7", "Reply to Use stock"]
    assert shop.runs == {"stock": 1}


@on_both
async def test_a_customer_may_say_the_same_twice_and_a_request_counts_once(shop):
    for request_id in (None, None, "1", "1", "2", "1"):
        assert (await shop.say("yes", request_id=request_id)).text == "Reply to yes"
    with pytest.raises(one_turn.RequestIdReused):
        await shop.say("no", request_id="1")
    assert await shop.texts() == turns("yes") * 4 and len(shop.endpoint.prompts) == 4


@on_both
async def test_a_retry_that_a_later_turn_overtook_is_answered_at_the_end(shop):
    shop.broken = {"answer"}
    with pytest.raises(Exception, match="The model is down"):
        await shop.say("Use stock", request_id="1")
    shop.broken = set()
    await shop.say("meanwhile")
    assert (await shop.say("Use stock", request_id="1")).text == "Reply to Use stock"
    tool_turn = ["Use stock", "stock gave 7", "Reply to Use stock"]
    assert await shop.texts() == turns("meanwhile") + tool_turn and shop.runs == {"stock": 1}


@on(*SQLITE, *POSTGRES)  # the stock saver makes the gap, and loses writes behind a pooler
async def test_a_call_with_no_result_is_repaired_and_its_finished_twin_is_kept(shop):
    shop.broken, in_order = {"parcel"}, ANA | {"max_concurrency": 1}
    with pytest.raises(RuntimeError, match="parcel is down"):
        await asyncio.to_thread(shop.graph.invoke, {"messages": ["Use stock parcel"]}, in_order)
    with pytest.raises(Exception, match="side by side"):  # as every later turn is, without repair
        await shop.model.ainvoke(
            [*(await one_turn.aread(shop.graph, "ana")).state["messages"], "?"]
        )

    await shop.say("Hello?")
    asked = ["Use stock parcel", "stock gave 7", one_turn.NO_RESULT]
    assert await shop.texts() == asked + turns("Hello?")


@on("sqlite")
async def test_a_thread_that_was_refused_for_several_turns_is_repaired(shop):
    shop.broken = {"parcel"}
    for text in ("Use parcel", "Hello?"):
        with pytest.raises(Exception, match="parcel is down|side by side"):
            shop.graph.invoke({"messages": [text]}, ANA)
    await shop.say("Anyone?")
    assert await shop.texts() == ["Use parcel", one_turn.NO_RESULT, "Hello?", *turns("Anyone?")]


# Approvals


@everywhere
async def test_an_approval_is_answered_once_from_another_replica(shop):
    paused = await shop.say("Use refund", request_id="1")
    [(approval, question)] = paused.approvals.items()
    assert (question, paused.text) == ("Refund 40?", "")
    assert (await shop.say("Use refund", request_id="1")).approvals == paused.approvals

    other_replica = shop.agent(await shop.open(shop.stack))
    assert (await one_turn.aread(other_replica, "ana")).approvals == paused.approvals
    for _ in range(2):  # a double click
        reply = await shop.say(Command(resume={approval: "yes"}), graph=other_replica)
        assert (reply.text, reply.approvals) == ("Reply to Use refund", {})
    with pytest.raises(one_turn.Conflict, match="No such approval"):
        await shop.say(Command(resume={approval: "no"}))
    assert (await shop.say("Use refund", request_id="1")).text == "Reply to Use refund"
    assert await shop.texts() == ["Use refund", "refund gave yes", "Reply to Use refund"]
    assert shop.runs == {"refund": 1} and len(shop.checkpoints()) == 1


@on_both
async def test_another_message_is_refused_or_cancels_the_approval_as_the_caller_chooses(shop):
    paused, before = await shop.say("Use refund"), shop.rows()
    with pytest.raises(one_turn.Conflict, match="waiting for an approval"):
        await shop.say("Wait", keep_paused=True)
    assert shop.rows() == before
    assert (await shop.say("Wait")).approvals == {}
    for answer in (dict.fromkeys(paused.approvals, "yes"), "yes"):
        with pytest.raises(one_turn.Conflict, match="No such approval"):
            await shop.say(Command(resume=answer))
    assert await shop.texts() == ["Use refund", CANCELLED, *turns("Wait")]
    assert not shop.runs


@on_both
@pytest.mark.parametrize("part", ["refund", "answer"])
async def test_an_approval_that_failed_is_retried_and_pays_once(shop, part):
    await shop.say("Use refund")
    shop.broken = {part}
    with pytest.raises(Exception, match="is down"):
        await shop.say(Command(resume="yes"))
    shop.broken = set()
    assert (await shop.say(Command(resume="yes"))).text == "Reply to Use refund"
    result = one_turn.NO_RESULT if part == "refund" else "refund gave yes"
    assert shop.runs == {"refund": 1} and (await shop.texts())[1] == result


@on_both
async def test_a_retried_answer_does_not_also_give_the_next_approval(shop):
    def asks_twice(state):
        return {"messages": [AIMessage(f"{interrupt('one')} {interrupt('two')}")]}

    shop.graph = round_one_node(asks_twice, shop.saver)
    first = dict.fromkeys((await shop.say("Go")).approvals, "yes")
    for _ in range(2):
        assert list((await shop.say(Command(resume=first))).approvals.values()) == ["two"]
    await shop.say("Again")
    for _ in range(2):
        reply = await shop.say(Command(resume="yes"), request_id="1")
        assert list(reply.approvals.values()) == ["two"]
    assert (await shop.say(Command(resume=False))).text == "yes False"


@on_both
async def test_several_approvals_are_answered_one_by_one(shop):
    one, two = (await shop.say("Use refund refund")).approvals
    with pytest.raises(one_turn.Conflict, match="Several approvals"):
        await shop.say(Command(resume="yes"))
    assert list((await shop.say(Command(resume={one: "yes"}))).approvals) == [two]
    assert list((await shop.say(Command(resume={one: "yes"}))).approvals) == [two]
    await shop.say(Command(resume={two: "no"}))
    assert sorted((await shop.texts())[1:3]) == ["refund gave no", "refund gave yes"]


@on_both
async def test_the_stock_approval_middleware(shop):
    shop.graph = shop.agent(middleware=[HumanInTheLoopMiddleware({"stock": True})])
    assert (await shop.say("Use stock")).approvals and not shop.runs
    await shop.say(Command(resume={"decisions": [{"type": "approve"}]}))
    assert (await shop.say("Use stock")).approvals
    await shop.say("Never mind")
    assert shop.runs == {"stock": 1}


# Other people's graphs


@on_both
async def test_a_subgraph_keeps_its_own_memory_also_past_a_failed_tool(shop):
    specialist = shop.agent(checkpointer=True)

    def support(state):
        return {
            "messages": specialist.invoke({"messages": state["messages"][-1:]})["messages"][-1:]
        }

    shop.graph, shop.broken = round_one_node(support, shop.saver), {"parcel"}
    await shop.say("My order is 4471")
    with pytest.raises(RuntimeError, match="parcel is down"):
        await shop.say("Use parcel")
    await shop.say("Use refund")
    await shop.say(Command(resume="yes"))
    await shop.say("Which order?")
    asked = [m.text for m in shop.endpoint.prompts[-1].messages if m.role == "user"]
    assert asked == ["My order is 4471", "Use parcel", "Use refund", "Which order?"]
    assert len(shop.checkpoints()) == 2


@on_both
async def test_approvals_inside_a_subgraph_leave_nothing_behind(shop):
    shop.graph = round_one_node(create_agent(shop.model, shop.tools()), shop.saver)
    sizes = []
    for answer in (Command(resume="yes"), "Never mind", Command(resume="yes")):
        await shop.say("Use refund")
        await shop.say(answer)
        sizes.append(len(shop.rows()))
    assert shop.runs == {"refund": 2} and len(set(sizes)) == 1


@on_both
async def test_an_encrypting_serializer_is_used_for_all_that_is_stored(shop):
    await shop.say("in the clear")
    assert "in the clear" in repr(shop.rows())
    shop.saver.serde = EncryptedSerializer(Reversed())
    await shop.say("My card is 4111", request_id="card-4111")
    await shop.say("Use refund")
    await shop.say(Command(resume="to card 4111"))
    assert "My card is 4111" in await shop.texts()
    assert "card" not in repr(shop.rows())


TYPED = """
import sqlite3, sys, pydantic
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
import agent, one_turn

class Order(pydantic.BaseModel):
    turns: int
class State(MessagesState):
    order: Order
def count(state):
    order = Order(turns=state["order"].turns + 1 if "order" in state else 1)
    return {"order": order, "messages": [("ai", str(order.turns))]}

builder = StateGraph(State).add_node(count).add_edge(START, "count")
own = builder.compile(SqliteSaver(sqlite3.connect("own.db", check_same_thread=False)))
agent.agent = builder.compile()
for _ in range(2):
    wrapped = one_turn.wrap(own).invoke({"messages": ["hi"]}, {"configurable": {"thread_id": "b"}})
    print(one_turn.invoke(own, "ana", "hi").text, agent.chat("ana", "hi"), wrapped["order"].turns)
"""


async def test_typed_state_comes_back_typed_under_strict_msgpack(model, tmp_path):
    snippets = str(Path(one_turn.__file__).parent)
    settings = os.environ | {"LANGGRAPH_STRICT_MSGPACK": "true", "PYTHONPATH": snippets}
    printed = subprocess.check_output([sys.executable, "-c", TYPED], cwd=tmp_path, env=settings)
    assert printed.split() == [b"1"] * 3 + [b"2"] * 3


@on_both
async def test_a_summary_is_not_streamed_and_a_summarised_request_is_still_known(shop):
    summaries = SummarizationMiddleware(shop.model, trigger=("messages", 3), keep=("messages", 2))
    shop.graph = shop.agent(middleware=[summaries])
    for _ in range(2):
        *pieces, reply = await shop.streamed("Use stock", request_id="1")
        assert "".join(pieces) == reply.text
    assert "Use stock" not in await shop.texts() and shop.runs == {"stock": 1}


@everywhere
async def test_only_the_answering_node_is_streamed(shop):
    *pieces, reply = await shop.streamed("Use notes expert")
    assert "".join(pieces) == reply.text == "Reply to Use notes expert" and len(pieces) > 1

    shop.graph = round_one_node(create_agent(shop.model, shop.tools()), shop.saver)
    *pieces, reply = await shop.streamed("Use expert notes", node="support/model")
    assert "".join(pieces) == reply.text == "Reply to Use expert notes" and len(pieces) > 1
    with pytest.raises(ValueError, match="no 'model'"):
        await shop.streamed("Hello")


class Deltas(DeltaChannel):
    pass


def add_all(state, writes):
    return [*state, *(message for write in writes for message in write)]


class DeltaState(TypedDict):
    messages: Annotated[list, Deltas(add_all, snapshot_frequency=5)]


class AddedState(TypedDict):
    messages: Annotated[list, operator.add]


@on_both
@pytest.mark.parametrize("state", [DeltaState, AddedState])
async def test_other_reducers_keep_every_message_once(shop, state):
    def support(state):
        return {"messages": [shop.model.invoke(state["messages"])]}

    shop.graph = round_one_node(support, shop.saver, state)
    for text in "abcdef":
        shop.broken = {"model"}
        if text in "bd":
            with pytest.raises(Exception, match="The model is down"):
                await shop.say(text)
        shop.broken = set()
        if text != "d":
            await shop.say(text)
    assert await shop.texts() == [*turns(*"abc"), "d", *turns(*"ef")]
    if state is DeltaState:
        with pytest.raises(one_turn.Unsupported, match="DeltaChannel"):
            await asyncio.to_thread(one_turn.delete_old_checkpoints, shop.graph, "ana")


@on_both
async def test_a_note_that_staff_add_under_the_lock_is_kept(shop):
    await shop.say("first")
    async with one_turn.alocked(shop.graph, "ana") as held:
        await held.aupdate_state(ANA, {"messages": [AIMessage("From the staff")]})
    await shop.say("second")
    assert await shop.texts() == [*turns("first"), "From the staff", *turns("second")]


async def test_config_context_and_state_reach_a_graph_that_a_test_keeps_in_memory():
    class State(MessagesState):
        shop: str

    def support(state, config, runtime):
        seen = state["shop"], config["configurable"]["user_id"], runtime.context["plan"]
        return {"messages": [AIMessage(" ".join(seen))]}

    options = {"config": {"configurable": {"user_id": "7"}}, "context": {"plan": "gold"}}
    graph = round_one_node(support, InMemorySaver(), State)
    assert one_turn.invoke(graph, "ana", "hi", state={"shop": "eu"}, **options).text == "eu 7 gold"


# What is deleted, and what is refused


@on("sqlite", "postgres")
async def test_other_checkpoints_and_dead_branches_stay_until_asked(shop):
    shop.graph.invoke({"messages": ["by the stock saver"]}, ANA)
    theirs, fork = shop.checkpoints(), shop.graph.get_state(ANA).config
    await shop.say("lost in a race")
    dead = shop.graph.get_state(ANA).config
    shop.graph.invoke({"messages": ["the winner"]}, fork)
    kept = shop.checkpoints()
    for text in ("one", "two", "three"):
        await shop.say(text)
    assert theirs < kept < shop.checkpoints() and len(shop.checkpoints()) == len(kept) + 1
    assert shop.graph.get_state(dead).values["messages"][2].text == "lost in a race"
    assert all("messages" in past.values for past in shop.graph.get_state_history(ANA))

    texts = await shop.texts()
    one_turn.delete_old_checkpoints(shop.graph, "ana")
    assert len(shop.checkpoints()) == 1 and await shop.texts() == texts
    assert "lost in a race" not in repr(shop.rows())


@on("sqlite", "postgres")
async def test_a_thread_from_a_clock_that_is_ahead_is_refused(shop, monkeypatch):
    real = time.time_ns
    with monkeypatch.context() as ahead:
        ahead.setattr(time, "time_ns", lambda: real() + 3600 * 10**9)
        ahead.setattr("langgraph.checkpoint.base.id._last_v6_timestamp", None)
        await shop.say("first")
    before = shop.rows()
    with pytest.raises(one_turn.Unsupported, match="clock"):
        await shop.say("second")
    assert shop.rows() == before


@on("sqlite")
async def test_a_clock_that_is_a_little_ahead_is_waited_for(shop, monkeypatch):
    real = time.time_ns
    with monkeypatch.context() as ahead:
        ahead.setattr(time, "time_ns", lambda: real() + 10**9)
        ahead.setattr("langgraph.checkpoint.base.id._last_v6_timestamp", None)
        await shop.say("first")
    await shop.say("second")
    assert await shop.texts() == turns("first", "second")


@on("sqlite")
async def test_a_graph_that_would_forget_is_refused_before_it_runs(shop):
    class NoReducer(TypedDict):
        messages: list

    class Question(TypedDict):
        text: str

    deaf = StateGraph(MessagesState, input_schema=Question).add_node(count_messages)
    pausing = round_one_node(count_messages, None, interrupt_before=["support"])
    for complaint, graph in {
        "checkpointer, not NoneType": round_one_node(count_messages, None),
        "with a reducer": round_one_node(count_messages, shop.saver, NoReducer),
        "input_schema": deaf.add_edge(START, "count_messages").compile(shop.saver),
        "Call interrupt": round_one_node(pausing, shop.saver),
    }.items():
        with pytest.raises(one_turn.Unsupported, match=complaint):
            await shop.say("Hello", graph=graph)
    with pytest.raises(ValueError, match="thread id"):
        await shop.say("Hello", "")
    with pytest.raises(TypeError, match="A message is text"):
        await shop.say({"messages": [HumanMessage("Hello")]})
    assert await shop.texts() == []


@on("postgres-async")
async def test_a_saver_that_would_hang_or_not_commit_is_refused(shop):
    with pytest.raises(one_turn.Unsupported, match="ainvoke"):
        one_turn.invoke(shop.graph, "ana", "Hello")
    with (
        psycopg.connect(shop.url) as connection,
        pytest.raises(one_turn.Unsupported, match="autoc"),
    ):
        one_turn.invoke(shop.agent(PostgresSaver(connection)), "ana", "Hello")


@on("sqlite")
async def test_a_database_file_that_was_deleted_is_an_error(shop):
    await shop.say("first")
    Path(shop.url).unlink()
    with pytest.raises(FileNotFoundError):
        await shop.say("second")
