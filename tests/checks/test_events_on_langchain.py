"""The checks of text, tools, stops, long turns and users, on bots made of the real libraries."""

import shutil
from pathlib import Path

import pytest

from labsupport import diagnose

SNIPPETS = Path(__file__).parents[2] / "snippets"
AGENT = """
from dataclasses import dataclass
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain.tools import ToolRuntime
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

@dataclass
class Context:
    user_id: str

def remember(runtime: ToolRuntime[Context], fact: str | None = None) -> str:
    "Save a fact, and list those that are known."
    runtime.store.put({namespace}, fact, {{"fact": fact}})
    return " ".join(item.value["fact"] for item in runtime.store.search({namespace}))

model = ChatOpenAI({options})
chat = create_agent(
    model, [remember], middleware=[{middleware}], context_schema=Context,
    checkpointer=InMemorySaver(), store=InMemoryStore(),
)
"""
CHAIN = """
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.runnables import ConfigurableFieldSpec
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI

histories = defaultdict(InMemoryChatMessageHistory)
chat = RunnableWithMessageHistory(
    ChatOpenAI(), lambda user_id, conversation_id: histories[{}],
    history_factory_config=[ConfigurableFieldSpec(n, str) for n in ("user_id", "conversation_id")],
)
"""
LEGACY = """
from langchain_classic.chains import ConversationChain
from langchain_classic.memory import ConversationSummaryBufferMemory
from langchain_openai import ChatOpenAI

model = ChatOpenAI()
chains = defaultdict(lambda: ConversationChain(
    llm=model, memory=ConversationSummaryBufferMemory(llm=model, max_token_limit=400)))
def chat(s, text): return chains[s].predict(input=text)
"""
SUMMARISING_NODE = """
from langchain_core.messages import RemoveMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph

class State(MessagesState):
    notes: str

async def reply(state):
    prompt = [("system", f"Earlier: {state.get('notes')}"), *state["messages"]]
    return {"messages": [await ChatOpenAI().ainvoke(prompt)]}

async def shorten(state):
    if len(state["messages"]) > 8:
        request = f"Bring these notes up to date: {state.get('notes')}"
        notes = await ChatOpenAI().ainvoke([*state["messages"], request])
        gone = [RemoveMessage(message.id) for message in state["messages"][:-2]]
        return {"notes": notes.text, "messages": gone}

graph = StateGraph(State).add_sequence([reply, shorten]).set_entry_point("reply")
chat = graph.compile(checkpointer=InMemorySaver())
"""
# The reply is made by a task of its own, which a closed stream cancels.
CANCELLED = """
import asyncio
from langchain_openai import ChatOpenAI

async def produce(s, text, pieces):
    shown = ""
    async for piece in ChatOpenAI().astream([*memory[s], user(text)]):
        shown += piece.text
        pieces.put_nowait(piece.text)
    memory[s] += [user(text), ai(shown)]
    pieces.put_nowait(None)

async def chat(s, text):
    task = asyncio.create_task(produce(s, text, pieces := asyncio.Queue()))
    try:
        while (piece := await pieces.get()) is not None:
            yield piece
    finally:
        {}
"""


def agent(namespace="(runtime.context.user_id,)", middleware="", options=""):
    return AGENT.format(namespace=namespace, middleware=middleware, options=options)


def summarising(options):
    return agent(middleware=f"SummarizationMiddleware(model, trigger=('tokens', 7000), {options})")


FOUR = ["text", "tools", "stop", "users"]
CASES = {
    "an agent with a store": (agent(), dict.fromkeys(FOUR, "pass")),
    "the same on the Responses API": (
        agent(options="use_responses_api=True"),
        dict.fromkeys(FOUR, "pass"),
    ),
    "one namespace for all": (agent('("facts",)'), {"isolation": "fail", "users": "fail"}),
    "an approval that nothing answers": (
        agent(middleware="HumanInTheLoopMiddleware({'remember': True})"),
        {"tools": "fail", "structure": "pass"},
    ),
    "the stock summariser": (summarising(""), {"summary": "fail", "overflow": "pass"}),
    "a summariser that reads all": (
        summarising("trim_tokens_to_summarize=None"),
        {"summary": "pass", "tools": "pass", "text": "pass"},
    ),
    "a summary buffer": (LEGACY, {"summary": "pass", "overflow": "pass", "text": "pass"}),
    "a summarising node": (
        SUMMARISING_NODE,
        {"summary": "pass", "stop": "pass", "text": "pass", "users": "skip"},
    ),
    "a history for both ids": (
        CHAIN.format("user_id, conversation_id"),
        {"users": "pass", "stop": "fail", "overflow": "fail", "summary": "skip"},
    ),
    "a history for one id": (CHAIN.format("conversation_id"), {"users": "fail"}),
    "a task that is cancelled": (CANCELLED.format("task.cancel()"), {"stop": "fail"}),
    "a task that is left to end": (CANCELLED.format("await task"), {"stop": "pass"}),
}


@pytest.mark.parametrize("style", CASES)
def test_a_bot_gets_its_verdicts(write_bot, style):
    source, expected = CASES[style]
    tool = ["remember"] * ("def remember" in source)
    report = diagnose(write_bot(source), only=expected, tool=tool, context_tokens=30_000)
    assert {check.name: check.status for check in report.checks} == expected, report
    if style == "an approval that nothing answers":
        assert report.checks[-1].lesson == "14_paused_or_stopped"


@pytest.mark.parametrize(
    ("around", "is_paused"), [("nullcontext()", True), ("suppress(Exception)", False)]
)
def test_an_interrupt_that_a_tool_swallows_is_no_pause(write_bot, around, is_paused):
    asks = f"""    from contextlib import nullcontext, suppress
    with {around}:
        __import__("langgraph.types").types.interrupt("May I?")
    runtime.store.put"""
    bot = write_bot(agent().replace("    runtime.store.put", asks))
    [check] = diagnose(bot, only="tools", tool="remember", turns=1).checks
    assert ("paused" in check.evidence) == is_paused


def test_a_structured_reply_is_still_given_when_it_is_asked_for_as_a_call(write_bot):
    bot = write_bot("""
        from langchain.agents import create_agent
        from langchain.agents.structured_output import ToolStrategy
        from langgraph.checkpoint.memory import InMemorySaver
        from pydantic import BaseModel

        class Answer(BaseModel):
            text: str

        def track(order: str) -> str:
            "Say where an order is."
            return "At the depot."

        form, saver = ToolStrategy(Answer), InMemorySaver()
        agent = create_agent("openai:gpt-4o", [track], response_format=form, checkpointer=saver)

        def chat(s, text):
            state = agent.invoke({"messages": [text]}, {"configurable": {"thread_id": s}})
            return state["structured_response"].text
        """)
    report = diagnose(bot, only=["recall", "structure", "text", "tools"], tool="track")
    assert [check.status for check in report.checks] == ["pass"] * 4, report


def test_the_recommended_agent_passes_all_with_a_tool_and_an_approval(tmp_path):
    folder = shutil.copytree(SNIPPETS, tmp_path / "bot", ignore=shutil.ignore_patterns("*.db*"))
    source = (folder / "agent.py").read_text(encoding="utf-8")
    tools = '''
from langgraph.types import interrupt

def track(order: str) -> str:
    """Say where an order is."""
    return "At the depot."

def weigh(order: str) -> str:
    """Say what an order weighs."""
    raise KeyError(order)

def refund(order: str) -> str:
    """Refund an order."""
    return "Refunded." if interrupt(f"Refund {order}?") else "Not refunded."

TOOLS += [track, weigh, refund]

def build_agent'''
    (folder / "agent.py").write_text(source.replace("\ndef build_agent", tools), encoding="utf-8")
    named = ["track", "weigh", "refund"]
    report = diagnose(f"{folder}/agent.py:astream", tool=named, context_tokens=16_000)
    others = {check.name: check.status for check in report.checks if check.status != "pass"}
    assert others == {"users": "skip", "effects": "unknown"}, report  # it takes no user id
    assert "weigh never did its work. On the arguments" in " ".join(repr(report).split())
    assert report.uncalled_tools == ()
    assert all(word in repr(report) for word in ("raised", "paused"))
