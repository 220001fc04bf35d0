"""one_turn.wrap() keeps LangGraph's own API, and adds the lock, safe retries and repairs."""

import asyncio
import operator
import re
from contextlib import aclosing, suppress
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    PIIDetectionError,
    PIIMiddleware,
    SummarizationMiddleware,
)
from langchain_core.caches import InMemoryCache
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

import one_turn
from graph_shop import ANA, PATIENCE, everywhere, on, on_both, open_shop, turns  # noqa: F401
from small_graphs import round_one_node

pytestmark = pytest.mark.asyncio
APPROVE, REJECT = (Command(resume={"decisions": [{"type": t}]}) for t in ("approve", "reject"))
CARD = "4111 1111 1111 1111"
MODES = ["values", "updates", "messages", "custom", "checkpoints", "tasks", "debug", "tools"]


def ask(text, request_id=None):
    return {"messages": [HumanMessage(text, id=request_id)]}


def last(state):
    return state["messages"][-1].text


def asking(shop, mode="batched", **options):
    approvals = HumanInTheLoopMiddleware({"stock": True}, interrupt_mode=mode)
    return one_turn.wrap(shop.agent(middleware=[approvals]), **options)


async def run(shop, given, config=ANA, **options):
    if shop.is_async:
        return await shop.graph.ainvoke(given, config, **options)
    return await asyncio.to_thread(shop.graph.invoke, given, config, **options)


async def streamed(shop, given, config=ANA, **options):
    if shop.is_async:
        return [event async for event in shop.graph.astream(given, config, **options)]
    return list(shop.graph.stream(given, config, **options))


async def history(shop):
    return [state async for state in shop.graph.aget_state_history(ANA)]


@pytest.fixture
def wrapped(shop):
    shop.graph = one_turn.wrap(shop.graph, wait=PATIENCE)
    return shop


def shape(value):
    """An event without what differs from run to run."""
    text = re.sub(r"[0-9a-f-]{32,}|chatcmpl-\w+|\d{4}-\d\d-\d\dT[\d:.+]+", "*", repr(value))
    return re.sub(r"'(created|thread_id)': [^,}]+", "", text)


@on_both
@pytest.mark.parametrize("version", ["v1", "v2"])
async def test_each_stream_mode_gives_the_events_of_the_stock_graph(shop, version):
    stock = shop.graph
    for mode in [*MODES, ["updates", "values"]]:
        seen = []
        for name, shop.graph in {"stock": stock, "ours": one_turn.wrap(stock)}.items():
            config = {"configurable": {"thread_id": f"{name} {mode}"}}
            options = {"stream_mode": mode, "version": version, "subgraphs": True}
            seen.append(shape(await streamed(shop, ask("Use expert"), config, **options)))
        assert seen[0] == seen[1], mode


@on("sqlite-async")
async def test_events_batches_pipes_and_a_thread_in_the_graphs_config_take_the_lock(wrapped):
    graph, names = wrapped.graph.with_config(ANA), []

    async def events():
        names.extend([each["event"] async for each in graph.astream_events(ask("Use stock"))])

    pipe = RunnableLambda(ask) | graph | last
    *_, piped = await asyncio.gather(
        events(), graph.abatch([ask("a"), ask("b")]), pipe.ainvoke("c")
    )
    assert piped == "Reply to c" and {"on_tool_end", "on_chat_model_stream"} <= set(names)
    assert len(await wrapped.texts()) == 9


@everywhere
async def test_an_update_and_a_deletion_wait_for_the_turn(shop):
    shop.graph = one_turn.wrap(shop.graph, wait=0)
    hold, turn = await shop.held("first")
    note = {"messages": [AIMessage("From the staff")]}
    with pytest.raises(one_turn.Busy):
        await shop.graph.aupdate_state(ANA, note)
    with pytest.raises(one_turn.Busy):
        await asyncio.to_thread(shop.graph.update_state, ANA, note)
    with pytest.raises(one_turn.Busy):
        await shop.graph.checkpointer.adelete_thread("ana")
    hold.release()
    await turn
    await shop.graph.aupdate_state(ANA, note)
    assert await shop.texts() == [*turns("first"), "From the staff"] and await history(shop)
    await shop.graph.checkpointer.adelete_thread("ana")
    assert shop.rows() == []


@on("sqlite-async", "postgres-async-pool")
@pytest.mark.parametrize("under", ["wrap", "alocked"])
async def test_regenerate_and_edit_find_each_turn_also_from_before(shop, under):
    stock = shop.graph
    await run(shop, ask("Use refund"))
    await run(shop, Command(resume="yes"))
    for text in ("one", "two"):
        if under == "wrap":
            shop.graph = one_turn.wrap(stock)
            await run(shop, ask(text, text))
        else:
            async with one_turn.alocked(stock, "ana") as held:
                await held.ainvoke(ask(text, text), ANA)
    states = await history(shop)
    before_the_reply = next(state for state in states if state.next == ("model",))
    again = await run(shop, None, before_the_reply.config)
    assert [m.text for m in again["messages"][-4:]] == turns("one", "two")
    assert len(shop.endpoint.prompts) == 5 and shop.runs == {"refund": 1}

    before_one = [state for state in states if not state.next][-1]
    await run(shop, ask("edited", "one"), before_one.config)
    assert (await shop.texts())[2:] == ["Reply to Use refund", *turns("edited")]


@on("sqlite")
async def test_a_question_that_was_removed_or_lost_its_reply_is_asked_anew(wrapped):
    for count in (1, 2, 2):
        messages = (await run(wrapped, ask("hello", "1")))["messages"]
        gone = [RemoveMessage(message.id) for message in messages[-count:]]
        wrapped.graph.update_state(ANA, {"messages": gone})
    assert len(wrapped.endpoint.prompts) == 3


@on_both
async def test_going_back_to_a_call_that_has_paid_does_not_pay_again(wrapped):
    await run(wrapped, ask("Use stock"))
    before_the_tool = next(state for state in await history(wrapped) if state.next == ("tools",))
    await run(wrapped, None, before_the_tool.config)
    assert await wrapped.texts() == ["Use stock", "stock gave 7", "Reply to Use stock"]
    assert wrapped.runs == {"stock": 1}


@on_both
@pytest.mark.parametrize("version", ["v1", "v2"])
async def test_a_retry_gets_its_own_reply_in_each_form(wrapped, version):
    photo = [
        {"type": "text", "text": "first"},
        {"type": "image_url", "image_url": {"url": "data:,"}},
    ]
    first = await run(wrapped, ask(photo, "1"), version=version)
    assert await run(wrapped, ask(photo, "1"), version=version) == first
    await run(wrapped, ask("second", "2"))
    reply = (first if version == "v1" else first.value)["messages"][-1]
    assert await streamed(wrapped, ask(photo, "1")) == [{"model": {"messages": [reply]}}]
    chunks = await streamed(wrapped, ask(photo, "1"), stream_mode="messages")
    assert "".join(chunk.text for chunk, _ in chunks) == reply.text
    events = [each async for each in wrapped.graph.astream_events(ask(photo, "1"), ANA)]
    assert last(events[-1]["data"]["output"]) == reply.text
    assert len(wrapped.endpoint.prompts) == 2


@on_both
@pytest.mark.parametrize("kept", [True, False])
async def test_a_retry_after_a_summary_does_not_reach_the_model(shop, kept):
    summaries = SummarizationMiddleware(shop.model, trigger=("messages", 3), keep=("messages", 1))
    shop.graph = one_turn.wrap(shop.agent(middleware=[summaries]), keep_checkpoints=kept)
    for text in "abc":
        await run(shop, ask(text, text))
    assert "a" not in await shop.texts()
    calls = len(shop.endpoint.prompts)
    assert last(await run(shop, ask("a", "a"))) == "Reply to a"
    with pytest.raises(one_turn.RequestIdReused):
        await run(shop, ask("other", "a"))
    assert len(shop.endpoint.prompts) == calls


@on_both
async def test_a_retry_of_a_question_that_was_redacted_is_known(shop):
    shop.graph = one_turn.wrap(shop.agent(middleware=[PIIMiddleware("credit_card")]))
    replies = {last(await run(shop, ask(f"Mine is {CARD}", "1"))) for _ in range(2)}
    assert len(replies) == len(shop.endpoint.prompts) == 1 and CARD not in replies.pop()


@on_both
async def test_a_message_that_is_blocked_blocks_no_later_one_and_is_never_sent(shop):
    guard = PIIMiddleware("credit_card", strategy="block", apply_to_tool_results=True)
    card = tool("card", description="A card.")(lambda: CARD)
    agent = create_agent(shop.model, [card], middleware=[guard], checkpointer=shop.saver)
    shop.graph = one_turn.wrap(agent)
    await run(shop, ask("first"))
    for blocked, then in [(f"Mine is {CARD}", "second"), ("Use card", "third")]:
        for _ in range(2):
            with pytest.raises(PIIDetectionError):
                await run(shop, ask(blocked))
        assert last(await run(shop, ask(then))) == f"Reply to {then}"
    assert await shop.texts() == [
        *turns("first", "second"),
        "Use card",
        one_turn.NO_RESULT,
        *turns("third"),
    ]
    assert not any(CARD in prompt.text for prompt in shop.endpoint.prompts)


@on_both
async def test_a_stopped_question_does_not_go_with_a_blocked_one(shop):
    guard = PIIMiddleware("credit_card", strategy="block")
    shop.graph = one_turn.wrap(
        create_agent(shop.model, middleware=[guard], checkpointer=shop.saver)
    )
    hold = shop.endpoint.hold("first")
    async with aclosing(shop.graph.astream(ask("first"), ANA, stream_mode="values")) as events:
        await anext(events)
        assert await asyncio.to_thread(hold.arrived.wait, PATIENCE)
    hold.release()
    for card in (f"Mine is {CARD}", f"It is {CARD}"):
        with pytest.raises(PIIDetectionError):
            await run(shop, ask(card))
    await run(shop, ask("second"))
    assert await shop.texts() == ["first", *turns("second")]


@on_both
async def test_a_result_that_a_middleware_redacts_is_not_left_in_a_note(shop):
    guard = PIIMiddleware("credit_card", apply_to_tool_results=True)
    card = tool("card", description="A card.")(lambda: CARD)
    agent = create_agent(shop.model, [card], middleware=[guard], checkpointer=shop.saver)
    shop.graph = one_turn.wrap(agent)
    await run(shop, ask("Use card"))
    assert "REDACTED" in repr(shop.rows()) and CARD not in repr(shop.rows())


# Approvals


@everywhere
async def test_two_approvals_at_once_pay_once_and_get_one_reply(shop):
    shop.graph = asking(shop, wait=PATIENCE)
    assert (await run(shop, ask("Use stock")))["__interrupt__"]
    replies = await asyncio.gather(run(shop, APPROVE), run(shop, APPROVE))
    assert [*map(last, replies)] == ["Reply to Use stock"] * 2 and shop.runs == {"stock": 1}
    with pytest.raises(one_turn.Conflict):
        await run(shop, REJECT)


@on_both
@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize("then, paid", [(True, 1), (False, 0)])
async def test_an_invalid_decision_leaves_the_approval_waiting(shop, mode, then, paid):
    shop.graph = asking(shop, mode)
    await run(shop, ask("Use stock"))
    wrong = {"type": "approved"}
    with pytest.raises(one_turn.InvalidAnswer, match="not 'approved'"):
        await run(shop, Command(resume={"decisions": [wrong]} if mode == "batched" else wrong))
    assert last(await run(shop, Command(resume=then))) == "Reply to Use stock"
    assert shop.runs["stock"] == paid


@on_both
async def test_an_answer_that_the_node_itself_refuses_may_be_replaced(shop):
    def asks_twice(state):
        return {"messages": [AIMessage(f"{interrupt('Name?')} is {int(interrupt('Age?'))}")]}

    shop.graph = one_turn.wrap(round_one_node(asks_twice, shop.saver))
    await run(shop, ask("Go"))
    await run(shop, Command(resume="Ana"))
    with pytest.raises(ValueError, match="forty"):
        await run(shop, Command(resume="forty"))
    assert last(await run(shop, Command(resume="40"))) == "Ana is 40"


@on_both
async def test_a_typed_yes_cancels_nothing_and_approves_only_where_customers_decide(shop):
    shop.graph = asking(shop)
    paused = await run(shop, ask("Use stock"))
    assert await run(shop, ask("Yes.")) == paused and not shop.runs
    shop.graph = asking(shop, customer_approves=True)
    for _ in range(2):
        assert last(await run(shop, ask("Yes.", "yes-1"))) == "Reply to Use stock"
    await run(shop, ask("Use stock"))
    with pytest.raises(one_turn.Conflict, match="was taken"):  # its late retry approves no other
        await run(shop, ask("Yes.", "yes-1"))
    assert shop.runs == {"stock": 1} and (await shop.graph.aget_state(ANA)).interrupts


@on_both
async def test_an_approval_may_be_answered_inside_the_loop_that_reads_the_stream(shop):
    shop.graph = asking(shop, wait=PATIENCE)
    if shop.is_async:
        async for event in shop.graph.astream(ask("Use stock"), ANA):
            if "__interrupt__" in event:
                await shop.graph.ainvoke(APPROVE, ANA)
    else:
        for event in shop.graph.stream(ask("Use stock"), ANA):
            if "__interrupt__" in event:
                shop.graph.invoke(APPROVE, ANA)
    assert shop.runs == {"stock": 1}


@on("sqlite-awaited", "postgres-async-pool")
async def test_an_approved_run_goes_on_when_the_tab_is_closed(shop):
    paid, is_paying, bank_answers = [], asyncio.Event(), asyncio.Event()

    async def refund() -> str:
        """Pay back."""
        interrupt("Refund?")
        paid.append(40)
        is_paying.set()
        await bank_answers.wait()
        return "Paid."

    shop.graph = create_agent(shop.model, [refund], checkpointer=shop.saver)
    await shop.say("Use refund")
    tab = asyncio.create_task(shop.say(Command(resume=True), request_id="1"))
    await is_paying.wait()
    tab.cancel()
    await asyncio.wait([tab])
    retry = asyncio.create_task(shop.say(Command(resume=True), request_id="1", wait=PATIENCE))
    bank_answers.set()
    assert (await retry).text == "Reply to Use refund"
    assert paid == [40] and "Paid." in await shop.texts()


@on("sqlite")
async def test_an_approved_run_ends_when_its_sync_stream_is_closed(shop):
    shop.graph = asking(shop)
    await run(shop, ask("Use stock"))
    for _ in shop.graph.stream(APPROVE, ANA):
        break
    assert await shop.texts() == ["Use stock", "stock gave 7", "Reply to Use stock"]


@on_both
@pytest.mark.parametrize("where", ["before", "after", "in the call", "in a subgraph"])
async def test_only_its_owner_passes_a_breakpoint_and_no_retry_does(shop, where):
    before = {"interrupt_before": ["tools"]}
    graphs = {
        "before": shop.agent(**before),
        "after": shop.agent(interrupt_after=["model"]),
        "in a subgraph": round_one_node(
            create_agent(shop.model, shop.tools(), **before), shop.saver
        ),
    }
    shop.graph = one_turn.wrap(graphs.get(where, shop.graph))
    options = before if where == "in the call" else {}
    for _ in range(2):
        await run(shop, ask("Use stock", "1"), **options)
        assert not shop.runs
    await run(shop, None)
    assert shop.runs == {"stock": 1} and (await shop.texts()).count("Use stock") == 1


# Other graphs


@on("sqlite")
async def test_graphs_without_messages_and_the_functional_api_get_the_lock(shop):
    class Count(TypedDict):
        total: int

    builder = StateGraph(Count).add_node("add", lambda state: {"total": state.get("total", 0) + 1})
    counter = one_turn.wrap(builder.add_edge(START, "add").compile(shop.saver))
    assert sorted(s["total"] for s in counter.batch([{}] * 8, ANA)) == [*range(1, 9)]

    @entrypoint(checkpointer=InMemorySaver())
    def total(number, *, previous=None):
        return (previous or 0) + interrupt("How many?") * number

    total = one_turn.wrap(total)
    assert total.invoke(2, ANA)["__interrupt__"]
    assert [total.invoke(Command(resume=3), ANA) for _ in range(2)] == [6, 6]


@on("sqlite")
@pytest.mark.parametrize("reply", [{"role": "assistant", "content": "Hi"}, {"by": "a node"}])
async def test_a_graph_that_keeps_plain_dicts_keeps_them_past_a_failure(shop, reply):
    class Dicts(TypedDict):
        messages: Annotated[list, operator.add]

    def fails(state):
        if state["messages"][-1]["content"] == "fail":
            raise TimeoutError

    builder = StateGraph(Dicts).add_node(fails).add_node("says", lambda _: {"messages": [reply]})
    graph = one_turn.wrap(
        builder.add_edge(START, "says").add_edge(START, "fails").compile(shop.saver)
    )
    asked = [{"role": "user", "content": text, "id": text} for text in ("first", "fail", "last")]
    for question in asked:
        with suppress(TimeoutError):
            graph.invoke({"messages": [question]}, ANA)
    assert graph.get_state(ANA).values["messages"] == [asked[0], reply, *asked[1:], reply]


@on("sqlite")
async def test_a_cache_of_model_replies_gives_no_one_anothers_stored_reply(wrapped, monkeypatch):
    monkeypatch.setattr("langchain_core.globals._llm_cache", InMemoryCache())
    for name in ("ana", "ben"):
        config = {"configurable": {"thread_id": name}}
        await run(wrapped, ask(name, "1"), config)
        chunks = await streamed(wrapped, ask(name, "1"), config, stream_mode="messages")
        assert "".join(chunk.text for chunk, _ in chunks) == f"Reply to {name}"


@on("sqlite")
@pytest.mark.filterwarnings("ignore:.*v3.* is deprecated")
async def test_stream_events_takes_a_turn_and_its_retry(wrapped):
    for _ in range(2):
        events = wrapped.graph.stream_events(ask("first", "1"), ANA, version="v3")
        assert "".join(str(message.text) for message in events.messages) == "Reply to first"
        assert last(events.output) == "Reply to first"
    assert len(wrapped.endpoint.prompts) == 1


@on_both
async def test_a_wrapped_graph_may_be_a_node_and_may_get_its_checkpointer_late(shop):
    inner = one_turn.wrap(create_agent(shop.model, shop.tools()))
    shop.graph = one_turn.wrap(one_turn.wrap(round_one_node(inner)))
    with pytest.raises(one_turn.Unsupported, match="checkpointer, not NoneType"):
        await run(shop, ask("Use refund"))
    shop.graph.checkpointer = shop.saver
    await run(shop, ask("Use refund"))
    state = await shop.graph.aget_state(ANA, subgraphs=True)
    assert state.tasks[0].state.next == ("tools",)
    assert last(await run(shop, Command(resume="yes"))) == "Reply to Use refund"
    with pytest.raises(ValueError, match="thread id"):
        await run(shop, ask("Hello"), {})


@on("sqlite-async")
async def test_a_stream_that_is_left_stops_its_turn_and_keeps_its_question(wrapped):
    hold = wrapped.endpoint.hold("first")
    async with aclosing(wrapped.graph.astream(ask("first"), ANA, stream_mode="values")) as events:
        await anext(events)
        assert await asyncio.to_thread(hold.arrived.wait, PATIENCE)
    await run(wrapped, ask("second"))
    assert await wrapped.texts() == ["first", *turns("second")]
