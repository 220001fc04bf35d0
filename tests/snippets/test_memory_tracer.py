import asyncio
import gc
import logging
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from langchain_classic.base_memory import BaseMemory
from langchain_classic.chains import ConversationChain, LLMChain
from langchain_classic.memory import (
    ConversationBufferMemory,
    ConversationBufferWindowMemory,
    ConversationStringBufferMemory,
    ConversationSummaryMemory,
)
from langchain_community.chat_message_histories import SQLChatMessageHistory
from langchain_core.chat_history import BaseChatMessageHistory, InMemoryChatMessageHistory
from langchain_core.language_models import FakeListChatModel
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI, OpenAI
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from memory_tracer import MemoryTracer

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
SAID = ["My order number is 4417.", "What is my order number?", "What is my order number?"]


@pytest.fixture
def llm(model):
    # The stock async client is shared by the process, and each test has a loop of its own.
    client = httpx.AsyncClient(limits=httpx.Limits(max_keepalive_connections=0))
    return ChatOpenAI(model="gpt-5.4-mini", http_async_client=client)


class ForgetsSuper(ConversationBufferMemory):
    def save_context(self, inputs, outputs):
        pass

    async def asave_context(self, inputs, outputs):
        pass


class ReadOnlyHistory(InMemoryChatMessageHistory):
    def add_message(self, message):
        raise PermissionError(f"cannot write {message.content}")


# Each builder returns request(text) -> (runnable, input), for one session.
def legacy(llm, fault):
    memory = ForgetsSuper() if fault == "not saved" else ConversationBufferMemory()
    prompt = PromptTemplate.from_template("{input}" if fault == "not sent" else "{history} {input}")

    def request(text):
        used = ConversationBufferMemory() if fault == "new memory" else memory
        return LLMChain(llm=llm, prompt=prompt, memory=used), {"input": text}

    return request


def runnable(llm, fault):
    history = ReadOnlyHistory() if fault == "not saved" else InMemoryChatMessageHistory()
    placeholder = "{past}" if fault == "not sent" else "{history}"
    chain = RunnableWithMessageHistory(
        ChatPromptTemplate([("placeholder", placeholder), ("human", "{input}")]) | llm,
        lambda session_id: InMemoryChatMessageHistory() if fault == "new memory" else history,
        input_messages_key="input",
        history_messages_key="history",
    )
    return lambda text: (chain, {"input": text})


def graph(llm, fault):
    saver = InMemorySaver()

    def answer(state):
        return {"messages": llm.invoke(state["messages"][-1 if fault == "not sent" else 0 :])}

    builder = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")

    def request(text):
        used = {"new memory": InMemorySaver(), "no memory": None}.get(fault, saver)
        return builder.compile(checkpointer=used), {"messages": [("user", text)]}

    return request


def converse(request, is_async=False, tracer=None, thread_id=lambda text: "ana"):
    tracer = tracer or MemoryTracer()

    def config(text):
        return {"configurable": {"session_id": "ana", "thread_id": thread_id(text)}}

    @tracer.trace
    def chat(session_id, text):
        bot, value = request(text)
        return bot.invoke(value, config(text))

    @tracer.trace
    async def achat(session_id, text):
        bot, value = request(text)
        return await bot.ainvoke(value, config(text))

    for text in SAID:
        asyncio.run(achat("ana", text=text)) if is_async else chat("ana", text)
    return list(tracer.turns)


def counts(turns):
    return [(turn.loaded, turn.sent, turn.saved) for turn in turns]


both_ways = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


@both_ways
@pytest.mark.parametrize("build", [legacy, runnable, graph])
def test_a_sound_bot_has_growing_counts_and_no_finding(llm, build, is_async):
    turns = converse(build(llm, None), is_async)
    assert counts(turns) == [(0, [0], 2), (2, [2], 2), (4, [4], 2)]
    assert [turn.findings for turn in turns] == [[], [], []]
    assert len({turn.memory for turn in turns}) == 1


@both_ways
@pytest.mark.parametrize("build", [legacy, runnable, graph])
@pytest.mark.parametrize(
    ("fault", "last_turn", "objects"),
    [("new memory", (0, [0], 2), 3), ("not saved", (0, [0], 0), 1), ("not sent", (4, [0], 2), 1)],
)
def test_three_faults_are_told_apart(model, llm, build, is_async, fault, last_turn, objects):
    if build is graph and fault == "not saved":
        request = graph_that_is_only_read(llm)
    else:
        request = build(llm, fault)
    turns = converse(request, is_async)
    assert "4417" not in model.prompts[-1].text  # from outside, all three look the same
    assert {finding for turn in turns for finding in turn.findings} == {fault}
    assert counts(turns)[-1] == last_turn
    assert len({turn.memory for turn in turns}) == objects


def graph_that_is_only_read(llm):
    """The handler reads the graph's state and then calls the model itself."""
    compiled, _ = graph(llm, None)("")

    def request(text):
        state = compiled.get_state({"configurable": {"thread_id": "ana"}})
        return llm, [*state.values.get("messages", []), ("user", text)]

    return request


@pytest.mark.parametrize(("is_async", "found"), [(False, ["not saved"]), (True, [])])
def test_an_override_of_save_context_alone_breaks_only_the_sync_path(is_async, found):
    class HalfOverridden(ConversationBufferMemory):
        def save_context(self, inputs, outputs):
            pass

    chain = ConversationChain(llm=FakeListChatModel(responses=["Noted."]), memory=HalfOverridden())
    last = converse(lambda text: (chain, text), is_async)[-1]
    assert (last.findings, last.sent) == (found, [4 if is_async else 0])


def test_a_graph_without_a_checkpointer_has_no_memory(llm):
    assert converse(graph(llm, "no memory"))[-1].findings == ["no memory"]


def test_a_new_thread_id_is_not_blamed_on_the_checkpointer(llm):
    assert converse(graph(llm, None), thread_id=lambda text: text)[1].findings == ["lost"]


def test_a_history_that_is_only_written_is_not_loaded(llm):
    tracer, history = MemoryTracer(), InMemoryChatMessageHistory()
    with tracer.turn("ana", SAID[0]) as turn:
        history.add_user_message(SAID[0])
        history.add_message(message=llm.invoke(SAID[0]))
    assert (turn.findings, turn.saved) == (["not loaded"], 2)


def test_a_new_object_on_a_shared_store_is_no_fault(llm, tmp_path):
    def request(text):
        history = SQLChatMessageHistory("ana", connection=f"sqlite:///{tmp_path / 'chat.db'}")
        memory = ConversationBufferMemory(chat_memory=history)
        return ConversationChain(llm=llm, memory=memory), text

    turns = converse(request)
    assert [turn.memory for turn in turns] == [f"ConversationBufferMemory #{n}" for n in (1, 2, 3)]
    assert (counts(turns)[-1], turns[-1].findings) == ((4, [4], 2), [])


@pytest.mark.parametrize(
    ("build", "last_turn"),
    [
        (lambda llm: ConversationBufferWindowMemory(k=1), (4, [2], 2)),
        (lambda llm: ConversationSummaryMemory(llm=llm), (1, [1, 1], 2)),
        (lambda llm: ConversationStringBufferMemory(), (1, [1], None)),
    ],
    ids=["window", "summary", "no history inside"],
)
def test_other_legacy_memories_on_a_completion_model(model, build, last_turn):
    llm = OpenAI()
    chain = ConversationChain(llm=llm, memory=build(llm))
    turns = converse(lambda text: (chain, text))
    assert counts(turns)[-1] == last_turn
    assert not any(turn.findings for turn in turns)


@pytest.mark.parametrize("show_text", [False, True])
def test_text_is_logged_and_kept_only_when_asked_for(llm, caplog, show_text):
    caplog.set_level(logging.INFO, "memory_tracer")
    tracer = MemoryTracer(show_text)
    converse(runnable(llm, None), tracer=tracer)
    converse(runnable(llm, "not saved"), tracer=tracer)  # its error quotes the customer
    logged = "\n".join(r.getMessage() for r in caplog.records if r.name == "memory_tracer")
    assert "turn 2: InMemoryChatMessageHistory #1, loaded 2, sent 2, saved 2" in logged
    assert "ReadOnlyHistory raised PermissionError" in logged
    for shown in (logged, tracer.report("ana"), repr(tracer.turns)):
        assert ("4417" in shown) == show_text


def attributes():
    classes = [BaseMemory, BaseChatMessageHistory, BaseCheckpointSaver]
    for cls in classes:
        classes += cls.__subclasses__()
    return {
        (cls, name): value
        for cls in classes
        for name, value in vars(cls).items()
        if callable(value)
    }


def test_patches_are_restored_after_an_error_and_only_when_the_last_turn_ends():
    tracer, before = MemoryTracer(), attributes()
    with pytest.raises(KeyError), tracer.turn("ana", "Hello") as outer:
        with MemoryTracer().turn("ben", "Hello"):
            pass
        assert attributes() != before
        InMemoryChatMessageHistory().add_user_message("Hello")
        raise KeyError("Hello")
    assert attributes() == before
    assert (outer.saved, outer.errors) == (1, ["the turn raised KeyError"])


def test_overlapping_turns_in_threads_keep_their_own_counts():
    tracer, all_inside = MemoryTracer(), threading.Barrier(3, timeout=60)

    def write(count):
        all_inside.wait()
        for _ in range(count):
            InMemoryChatMessageHistory().add_user_message("Hello")
        all_inside.wait()

    traced = tracer.trace(lambda session_id, text: write(len(text)))
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(traced, "ana", "a"), pool.submit(traced, "ben", "bb")]
        write(5)  # outside any turn
    assert [job.result() for job in jobs] == [None, None]
    assert {turn.session_id: turn.saved for turn in tracer.turns} == {"ana": 1, "ben": 2}


def test_overlapping_first_turns_in_asyncio_are_not_taken_for_a_loss():
    tracer, history, both_loaded = MemoryTracer(), InMemoryChatMessageHistory(), asyncio.Barrier(2)

    @tracer.trace
    async def chat(session_id, text):
        await history.aget_messages()
        await both_loaded.wait()
        history.add_user_message(text)

    async def overlap():
        await asyncio.gather(chat("ana", "One"), chat("ana", "Two"))

    asyncio.run(overlap())
    assert [(t.number, t.saved, t.findings) for t in tracer.turns] == [(1, 1, []), (2, 1, [])]


def test_it_keeps_no_memory_alive_and_only_the_newest_turns():
    tracer = MemoryTracer(keep=2)
    for _ in range(20):
        with tracer.turn("ana", "Hello"):
            history = InMemoryChatMessageHistory()
            history.add_user_message("Hello")
        reference = weakref.ref(history)
        del history
    gc.collect()
    assert reference() is None
    assert [turn.memory[-3:] for turn in tracer.turns] == ["#19", "#20"]
    assert "no turn" in tracer.report("ben")


def test_a_generator_is_refused_since_its_work_comes_after_the_call():
    def chat(session_id, text):
        yield text

    with pytest.raises(TypeError, match=r"tracer\.turn"):
        MemoryTracer().trace(chat)
