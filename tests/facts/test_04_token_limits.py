"""What lesson 04 says of the libraries and shows in no cell."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import before_model, wrap_model_call
from langchain_classic.chains import ConversationChain
from langchain_classic.memory import ConversationBufferMemory, ConversationTokenBufferMemory
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import RemoveMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

LONG = "Parcel scanned at the depot. " * 20


def test_the_token_buffer_prunes_under_invoke_and_not_under_ainvoke(model):
    memory = ConversationTokenBufferMemory(llm=ChatOpenAI(model="gpt-5.4-mini"), max_token_limit=50)
    chain = ConversationChain(llm=FakeListChatModel(responses=["Noted."]), memory=memory)

    asyncio.run(chain.ainvoke(LONG))
    assert LONG in memory.buffer

    chain.invoke("Hello.")
    assert LONG not in memory.buffer


def test_the_plain_buffer_accepts_a_token_limit_and_ignores_it():
    memory = ConversationBufferMemory(max_token_limit=50)

    memory.save_context({"input": LONG}, {"output": "Noted."})

    assert LONG in memory.buffer


@before_model
def remove_old(state, runtime):
    return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-1]]}


@wrap_model_call
def send_newest(request, handler):
    return handler(request.override(messages=request.messages[-1:]))


@pytest.mark.parametrize(("middleware", "saved"), [(remove_old, 2), (send_newest, 4)])
def test_before_model_trims_the_record_and_wrap_model_call_the_prompt(model, middleware, saved):
    llm, config = ChatOpenAI(model="gpt-5.4-mini"), {"configurable": {"thread_id": "ana"}}
    agent = create_agent(llm, middleware=[middleware], checkpointer=InMemorySaver())

    for text in ("Order 4417.", "Hello."):
        agent.invoke({"messages": [text]}, config)

    assert model.prompts[-1].text == "Hello."
    assert len(agent.get_state(config).values["messages"]) == saved
