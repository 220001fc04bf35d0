import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_classic.chains import LLMChain
from langchain_classic.memory import ConversationBufferMemory
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder

from memory_check import MemoryNotInPrompt, check_memory_reaches_prompt
from token_budget import OverBudget, fit, mentions_order


def turn(number, words, uses_tool):
    call = AIMessage("", tool_calls=[{"name": "look_up", "args": {}, "id": str(number)}])
    tool = [call, ToolMessage("word " * words, tool_call_id=str(number))] if uses_tool else []
    return [HumanMessage(f"Question {number}"), *tool, AIMessage(f"{number} " + "word " * words)]


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.integers(0, 40), st.booleans()), max_size=8), st.integers(50, 500))
def test_a_trimmed_prompt_fits_and_holds_the_pinned_and_the_newest_whole_turns(shapes, budget):
    opening = [SystemMessage("Help."), HumanMessage("我的订单号是 4471"), AIMessage("Noted.")]
    turns, question = [turn(n, *shape) for n, shape in enumerate(shapes)], HumanMessage("Well?")
    choices = [[*opening, *sum(turns[n:], []), question] for n in range(len(turns) + 1)]
    longest_that_fits = next(c for c in choices if count_tokens_approximately(c) <= budget)
    assert fit(choices[0], budget, pinned=mentions_order) == longest_that_fits


def test_a_question_over_the_budget_is_an_error_and_not_an_empty_prompt():
    with pytest.raises(OverBudget, match="the budget is 10"):
        fit([HumanMessage("word " * 50)], 10)


def test_a_pinned_turn_that_cannot_fit_is_logged(caplog):
    messages = [HumanMessage("Order 4471 " + "word " * 50), AIMessage("Noted."), HumanMessage("?")]
    assert fit(messages, 20, pinned=mentions_order) == messages[-1:]
    assert "Pinned turn 1 is over the budget" in caplog.text


def legacy_chain(*parts):
    def answer(model, history, text):
        memory = ConversationBufferMemory(chat_memory=history, return_messages=True)
        prompt = ChatPromptTemplate([*parts, ("human", "{input}")])
        return LLMChain(llm=model, prompt=prompt, memory=memory).invoke({"input": text})

    return answer


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "part, complaint",
    [
        (("system", "No history here."), "not in the prompt"),
        (MessagesPlaceholder("history", optional=True), "not in the prompt"),
        (("system", "So far: {history}"), "Python repr"),
    ],
)
def test_the_start_up_check_passes_a_sound_chain_and_stops_a_silent_fault(part, complaint):
    check_memory_reaches_prompt(legacy_chain(MessagesPlaceholder("history")))
    with pytest.raises(MemoryNotInPrompt, match=complaint):
        check_memory_reaches_prompt(legacy_chain(part))


def test_the_start_up_check_notices_a_chain_on_another_model():
    with pytest.raises(MemoryNotInPrompt, match="never called the model"):
        check_memory_reaches_prompt(lambda model, history, text: "Hello")
