"""The adapters, on the real libraries."""

import pytest

from labsupport import LabError, diagnose

HISTORY = """
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import ConfigurableFieldSpec
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI

histories = defaultdict(InMemoryChatMessageHistory)
prompt = ChatPromptTemplate.from_messages([("placeholder", "{past}"), ("human", "{asked}")])
ids = [ConfigurableFieldSpec(id=name, annotation=str) for name in ("customer", "conversation")]
bot = RunnableWithMessageHistory(
    prompt | ChatOpenAI(streaming=True),
    lambda customer, conversation: histories[customer, conversation],
    input_messages_key="asked",
    history_messages_key="past",
    history_factory_config=ids,
).with_config(tags=["shop"]) | StrOutputParser()
"""
ASYNC_GRAPH = """
import operator
from typing import Annotated, TypedDict
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import START, StateGraph

class State(TypedDict):
    messages: Annotated[list, operator.add]

llm = ChatOpenAI()
async def respond(state):
    return {"messages": [await llm.ainvoke(state["messages"])]}

builder = StateGraph(State)
builder.add_node(respond)
builder.add_edge(START, "respond")
bot = builder.compile(checkpointer=MemorySaver())
"""
AGENT = """
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, wrap_model_call
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

def refund_locker(number: str) -> str:
    "Look up a locker number and refund it."
    os._exit(9)

@wrap_model_call
async def only_async(request, handler):
    return await handler(request)

llm = ChatOpenAI(model="gpt-5.4-mini", use_responses_api=True)
summary = SummarizationMiddleware(llm, trigger=("messages", 10), keep=("messages", 4))
bot = create_agent(
    llm, [refund_locker], middleware=[summary, only_async], checkpointer=InMemorySaver()
)
"""
RETRIEVAL = """
from langchain_classic.chains import ConversationChain
from langchain_classic.memory import (
    CombinedMemory, ConversationTokenBufferMemory, VectorStoreRetrieverMemory
)
from langchain_core.prompts import PromptTemplate
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

llm, embeddings, chains = ChatOpenAI(model="gpt-5.4-mini"), OpenAIEmbeddings(), {}
prompt = PromptTemplate.from_template("Notes:\\n{notes}\\n\\n{history}\\nHuman: {input}\\nAI:")

def bot(s, text):
    if s not in chains:
        notes = VectorStoreRetrieverMemory(
            retriever=InMemoryVectorStore(embeddings).as_retriever(),
            memory_key="notes", input_key="input", exclude_input_keys=["history"],
        )
        recent = ConversationTokenBufferMemory(llm=llm, max_token_limit=150, input_key="input")
        both = CombinedMemory(memories=[notes, recent])
        chains[s] = ConversationChain(llm=llm, prompt=prompt, memory=both)
    return chains[s].invoke(text)
"""
OLD_CHAIN = """
import importlib.metadata
from langchain.chains import ConversationChain
from langchain.memory import ConversationSummaryBufferMemory
from langchain_openai import ChatOpenAI

assert not list(importlib.metadata.distributions(name="fakeredis")), "not its own environment"
llm = ChatOpenAI(model="gpt-4o-mini")  # LangChain 0.2 can count tokens for no newer model
summary = ConversationSummaryBufferMemory(llm=llm, max_token_limit=200)
chain = ConversationChain(llm=llm, memory=summary)

def bot(s, text):
    return chain.predict(input=text)
"""
ONE_PROCESS = ["recall", "isolation", "retention", "duplication", "structure"]


@pytest.mark.parametrize("source", [HISTORY, AGENT, RETRIEVAL], ids=["history", "agent", "notes"])
def test_a_correct_bot_passes(write_bot, source):
    report = diagnose(f"{write_bot(source)}:bot", only=ONE_PROCESS)
    # The agent has a tool, which may leak, and which nobody allowed the model to call.
    isolation = "unknown" if source is AGENT else "pass"
    assert [check.status for check in report.checks] == ["pass", isolation, *["pass"] * 3], report


def test_an_async_graph_loses_an_overlapping_turn(write_bot):
    report = diagnose(f"{write_bot(ASYNC_GRAPH)}:bot", only=[*ONE_PROCESS, "concurrency"])
    assert report.failed == ["concurrency"], report


def test_a_wrong_name_suggests_the_graph_that_is_there(write_bot):
    with pytest.raises(LabError, match="no function chat.*Did you mean FILE:bot"):
        diagnose(f"{write_bot(ASYNC_GRAPH)}:chat", only=["recall"])


@pytest.mark.installs
@pytest.mark.parametrize("release", ["0.2", "0.3"])
def test_a_bot_runs_in_its_own_environment(write_bot, old_python, release):
    for source, failed in [(OLD_CHAIN, ["isolation"]), (HISTORY, []), (ASYNC_GRAPH, [])]:
        report = diagnose(f"{write_bot(source)}:bot", only=ONE_PROCESS, python=old_python(release))
        assert report.failed == failed, report
