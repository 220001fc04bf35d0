import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

import strict_model
from amnesia_check.model import Message, ToolCall
from amnesia_check.model.refusals import unpaired
from tool_pairs import NO_RESULT, PairToolCalls, paired

ANA = {"configurable": {"thread_id": "ana"}}


def calling(*ids):
    return AIMessage("", tool_calls=[{"name": "refund", "args": {}, "id": each} for each in ids])


def result(call_id, text="Done."):
    return ToolMessage(text, tool_call_id=call_id)


def refund(order_id: int) -> str:
    """Refund an order."""
    raise TimeoutError


@pytest.mark.parametrize("is_async", [False, True])
def test_a_thread_that_is_already_broken_works_again_and_is_not_rewritten(model, is_async):
    llm, saver = ChatOpenAI(), InMemorySaver()
    before = create_agent(llm, [refund], checkpointer=saver)
    with pytest.raises(TimeoutError):
        before.invoke({"messages": [("user", "Can you refund order 4417?")]}, ANA)
    before.invoke({"messages": [("user", "Hello.")]}, ANA)
    assert unpaired(model.prompts[-1].messages)

    after = create_agent(llm, [refund], middleware=[PairToolCalls()], checkpointer=saver)
    turn = {"messages": [("user", "Hello again.")]}, ANA
    with ThreadPoolExecutor() as pool:
        state = pool.submit(asyncio.run, after.ainvoke(*turn)).result() if is_async else None
    state = state or after.invoke(*turn)
    assert not unpaired(model.prompts[-1].messages)
    assert NO_RESULT in model.prompts[-1].text and "4417" in model.prompts[-1].text
    assert "tool" not in [message.type for message in state["messages"]]


def test_every_short_history_comes_out_paired_with_all_that_was_said():
    kinds = [HumanMessage("Hi."), calling("a"), calling("a", "b"), result("a"), result("b")]
    for history in product(kinds, repeat=5):
        whole = paired(history)
        sent = [
            Message(
                m.type,
                m.text,
                tuple(ToolCall(call["id"], "", "") for call in getattr(m, "tool_calls", [])),
                getattr(m, "tool_call_id", None),
            )
            for m in whole
        ]
        assert not unpaired(sent)
        said = [m for m in whole if m.type != "tool" and m in kinds]
        assert said == [m for m in history if m.type != "tool"]
        assert paired(whole) == whole


def test_a_real_result_is_moved_to_its_call_and_never_replaced():
    late, question = result("a"), HumanMessage("Hello?")
    call, moved, _, last = paired([calling("a"), question, late])
    assert [call, moved, last] == [calling("a"), late, question]


@pytest.mark.parametrize("ending", [[], [result("a")]], ids=["in the tool", "after the result"])
def test_the_customers_text_never_follows_a_result(model, ending):
    agent = create_agent(ChatOpenAI(), [refund], middleware=[PairToolCalls()])
    agent.invoke({"messages": ["Refund it.", calling("a"), *ending, "Hello."]})
    strict_model.refuse_text_after_a_result(model.prompts[-1])
    assert model.prompts[-1].messages[-1].text == "Hello."


def test_thinking_is_left_out_only_where_a_repair_has_changed_the_prompt():
    reply = AIMessage([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Yes."}])
    sound = [HumanMessage("Hi."), reply, HumanMessage("Well?")]
    assert paired(sound) == sound
    assert paired([calling("a"), *sound])[-2].content == reply.content[1:]


def test_an_id_that_is_used_again_does_not_borrow_the_earlier_result():
    whole = paired([calling("a"), result("a"), calling("a")])
    assert [message.text for message in whole] == ["", "Done.", "", NO_RESULT]


def test_a_call_with_broken_arguments_gets_a_result_too():
    broken = AIMessage("", invalid_tool_calls=[{"name": "refund", "args": "{", "id": "a"}])
    assert paired([broken])[1].tool_call_id == "a"
