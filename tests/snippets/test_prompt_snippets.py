import base64

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_classic.chains import LLMChain
from langchain_classic.memory import ConversationBufferMemory
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_openai_messages,
)
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_openai import ChatOpenAI

from amnesia_check import tokens
from memory_check import MemoryNotInPrompt, check_memory_reaches_prompt
from token_budget import OverBudget, fit, mentions_order


def size(messages):
    """A count that owes nothing to token_budget.py: OpenAI's formula, in the lab's tokens."""
    total = 0
    for message in convert_to_openai_messages(messages):
        content = message.pop("content")
        parts = [content] if isinstance(content, str) else [p.get("text", str(p)) for p in content]
        for call in message.pop("tool_calls", []):
            parts += call["function"].values()
        total += 3 + sum(map(tokens.count, [*parts, *message.values()]))
    return total


def turn(number, words, uses_tool):
    call = AIMessage("", tool_calls=[{"name": "look_up", "args": {}, "id": str(number)}])
    tool = [call, ToolMessage("word " * words, tool_call_id=str(number))] if uses_tool else []
    return [HumanMessage(f"Question {number}"), *tool, AIMessage(f"{number} " + "word " * words)]


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.integers(0, 40), st.booleans()), max_size=8), st.integers(60, 500))
def test_a_trimmed_prompt_fits_and_holds_the_pinned_and_the_newest_whole_turns(shapes, budget):
    opening = [SystemMessage("Help."), HumanMessage("我的订单号是 4471"), AIMessage("Noted.")]
    turns, question = [turn(n, *shape) for n, shape in enumerate(shapes)], HumanMessage("Well?")
    choices = [[*opening, *sum(turns[n:], []), question] for n in range(len(turns) + 1)]
    longest_that_fits = next(c for c in choices if size(c) <= budget)
    assert fit(choices[0], budget, pinned=mentions_order, count=size) == longest_that_fits
    # Its own estimate may err towards a shorter prompt, but by no more than half of the budget.
    estimated = fit(choices[0], budget, pinned=mentions_order)
    assert estimated in choices and size(estimated) <= budget
    assert all(size(c) > budget / 2 for c in choices if len(c) > len(estimated))


def test_a_question_over_the_budget_is_an_error_and_not_an_empty_prompt():
    with pytest.raises(OverBudget, match="the budget is 10"):
        fit([HumanMessage("word " * 50)], 10)


def test_a_pinned_turn_that_cannot_fit_is_logged(caplog):
    messages = [HumanMessage("Order 4471 " + "word " * 50), AIMessage("Noted."), HumanMessage("?")]
    assert fit(messages, 20, pinned=mentions_order) == messages[-1:]
    assert "Pinned turn 1 is over the budget" in caplog.text


def texts(messages):
    assert size(messages) <= 8000
    return [message.text for message in messages]


@pytest.mark.parametrize("length", [20_000, 31_900, 100_000])
def test_a_huge_paste_pushes_no_earlier_turn_out(length):
    fact = [HumanMessage("My dog is called Rex."), AIMessage("Noted.")]
    paste = [HumanMessage("BEGIN" + "x" * length + "END"), AIMessage("That is a long log.")]
    history = [*fact, *paste, *turn(1, 5, False), *turn(2, 5, False), HumanMessage("My dog?")]
    before = [message.model_copy(deep=True) for message in history]
    sent = texts(fit(history, 8000))
    assert sent[:2] + sent[3:] == [message.text for message in history[:2] + history[3:]]
    assert sent[2].startswith("BEGIN") and sent[2].endswith("END") and history == before


@pytest.mark.parametrize("as_blocks", [False, True])
def test_a_huge_tool_result_loses_its_middle_and_raises_nothing(as_blocks):
    question, call, result, _ = turn(1, 8000, True)
    if as_blocks:
        result.content = [{"type": "text", "text": result.text}]
    *earlier, shortened = texts(fit([*turn(0, 5, False), question, call, result], 8000))
    assert earlier == texts([*turn(0, 5, False), question, call])
    assert "left out" in shortened and len(shortened) > 25_000


def test_chinese_stays_within_the_budget(model):
    turns = [HumanMessage("包裹已在仓库扫描。" * 30), AIMessage("好的，记下了。")] * 100
    ChatOpenAI().invoke(fit([*turns, HumanMessage("我的包裹在哪里？")], 8000))
    assert 4000 < model.prompts[-1].tokens <= 8000


PDF = base64.b64encode(b"%PDF" * 10_000).decode()


@pytest.mark.parametrize(
    "block",
    [
        {"type": "file", "base64": PDF, "mime_type": "application/pdf"},
        {"type": "file", "file": {"file_data": f"data:application/pdf;base64,{PDF}"}},
        {"type": "document", "source": {"type": "base64", "data": PDF}},
    ],
    ids=["LangChain's block", "OpenAI's", "Anthropic's"],
)
def test_a_pdf_as_a_tools_result_is_sent_whole_or_left_out_and_raises_nothing(block):
    question, call, result, _ = turn(1, 0, True)
    result.content = [block]
    assert fit([question, call, result], 8000) == [question, call, result]
    assert fit([question, call, result], 200)[-1].text == "[An attachment is left out.]"


@pytest.mark.parametrize("kind", ["document", "search_result"])
def test_a_block_of_any_other_kind_is_counted_and_cut_as_text(kind):
    question, call, result, _ = turn(1, 0, True)
    result.content = [{"type": kind, "source": {"type": "text", "data": "word " * 20_000}}]
    assert "left out" in texts(fit([question, call, result], 8000))[-1]


def test_the_summary_of_the_stock_middleware_outlasts_every_turn(model):
    summaries = SummarizationMiddleware(ChatOpenAI(), trigger=("messages", 3), keep=("messages", 1))
    graph = create_agent(ChatOpenAI(), middleware=[summaries])
    summary = graph.invoke({"messages": ["My dog is called Rex.", ("ai", "Ok."), "Hi."]})[
        "messages"
    ][0]
    later = sum((turn(number, 40, False) for number in range(20)), [])
    sent = fit([summary, *later, HumanMessage("My dog?")], 300)
    assert "Rex" in summary.text and sent[0] == summary and later[0] not in sent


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
