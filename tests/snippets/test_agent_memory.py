"""memory() as a whole, judged by the prompts that reach a model which refuses what providers do."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

import bench_cache
import strict_model
from agent_memory import check_question, memory
from amnesia_check.model import Endpoint, Reply, ToolCall, offline
from amnesia_check.model.refusals import Rules
from handoff import specialist_tool
from token_budget import OverBudget

ANA = {"configurable": {"thread_id": "ana"}}
NAME, ASK = "My name is Ana Ribeiro.", "What is my name?"
TALK = "The parcel was scanned at the depot again. " * 22  # about 240 tokens
RULES = "You handle returns."


def respond(prompt):
    """A question "Use a b" calls the tool a, and then b."""
    if refusal := Rules(True, 8000).refusal(prompt):
        raise refusal
    strict_model.refuse_text_after_a_result(prompt)
    first, *wanted = [m.text for m in prompt.messages if m.role == "user"][-1].split()
    is_result = prompt.messages[-1].role == "tool"
    last = prompt.messages[-2].tool_calls[:1] if is_result else ()
    if first == "Use" and (left := wanted[wanted.index(last[0].name) + 1 :] if last else wanted):
        return Reply("", (ToolCall(uuid4().hex, left[0], '{"request": "Help."}'),))
    return Reply("Done.") if first == "Use" else offline.respond(prompt)


@pytest.fixture
def provider(model):
    with Endpoint(respond) as endpoint:
        yield endpoint


@pytest.fixture
def llm(provider):
    return ChatOpenAI(base_url=provider.url)


@pytest.fixture
def claude(provider):
    with strict_model.claude_thinks():
        yield ChatAnthropic(model="claude-fable-5", base_url=provider.url.removesuffix("/v1"))


def agent_of(llm, *tools, budget=None):
    return create_agent(llm, tools, middleware=memory(llm, budget), checkpointer=InMemorySaver())


def say(agent, *messages, config=ANA):
    return agent.invoke({"messages": list(messages)}, config)["messages"][-1].text


def summaries(provider):
    return [prompt for prompt in provider.prompts if prompt.text.startswith("Summarise")]


def log() -> str:
    """The courier's log."""
    return TALK * 125  # 30,000 tokens


def broken() -> str:
    """A tool that dies."""
    raise TimeoutError


def test_a_name_is_known_after_24000_tokens_of_talk_and_the_record_is_whole(llm, provider):
    agent, said = agent_of(llm), [NAME, *(f"{'So. ' * (n % 9)}{TALK}" for n in range(100))]
    for text in said:
        say(agent, text)

    assert "Ana Ribeiro" in say(agent, ASK)
    assert [message.text for message in agent.get_state(ANA).values["messages"][:-2:2]] == said
    assert 3 <= len(summaries(provider)) <= 8  # a summary is kept, and not made on each turn


def test_nine_tenths_of_all_tokens_repeat_the_start_of_the_prompt_before(model):
    assert bench_cache.repeated_share().of_all_prompts >= 0.9
    assert bench_cache.repeated_share(has_memory=False).of_all_prompts < 0.5


def test_claude_passes_50_of_50_turns(claude, provider):
    agent = agent_of(claude)
    for text in [NAME, *[TALK] * 48]:
        say(agent, text)
    assert "Ana Ribeiro" in say(agent, ASK) and summaries(provider)


def test_five_huge_results_in_one_turn_raise_nothing_and_lose_no_name(claude, provider):
    agent = agent_of(claude, log)
    say(agent, NAME)
    calls = [{"name": "log", "args": {}, "id": f"call_{n}"} for n in range(5)]
    agent.update_state(ANA, {"messages": ["All logs.", AIMessage("", tool_calls=calls)]}, "model")
    agent.invoke(None, ANA)

    assert [m.role for m in provider.prompts[-1].messages[-5:]] == ["tool"] * 5
    assert "Ana Ribeiro" in say(agent, ASK)
    record = agent.get_state(ANA).values["messages"]
    assert [message.text for message in record if message.type == "tool"] == [log()] * 5


def test_the_reply_to_a_huge_result_stays_word_for_word_in_the_next_prompt(llm, provider):
    agent = agent_of(llm, log)
    say(agent, "Use log")
    say(agent, "Thanks.")
    assert [m.text for m in provider.prompts[-1].messages[1:]] == ["Use log", "Done.", "Thanks."]


def test_a_turn_of_many_tool_rounds_is_summarised_and_keeps_its_question(model):
    def page() -> str:
        """The next page."""
        pages.append(f"Page {len(pages)} has been read. {TALK * 4}")
        return pages[-1]

    def read_on(prompt):
        if refusal := Rules(True, 8000).refusal(prompt):
            raise refusal
        if prompt.tools and len(pages) < 20:
            return Reply("", (ToolCall(uuid4().hex, "page", "{}"),))
        return Reply("Done.")

    pages = []
    with Endpoint(read_on) as provider, strict_model.claude_thinks() as returned:
        claude = ChatAnthropic(model="claude-fable-5", base_url=provider.url.removesuffix("/v1"))
        say(agent_of(claude, page), "Read it all.")

    seen = "".join(prompt.text for prompt in [*summaries(provider), provider.prompts[-1]])
    assert all(f"Page {n} has" in seen for n in range(20)) and len(summaries(provider)) < 7
    assert provider.prompts[-1].messages[1].text == "Read it all." and max(returned) > 3


@pytest.mark.parametrize("is_async", [False, True])
def test_no_stream_shows_the_summariser(provider, is_async):
    agent = agent_of(ChatOpenAI(base_url=provider.url, streaming=True), budget=400)
    say(agent, f"{NAME} {TALK}")
    turn = {"messages": [TALK]}, ANA

    async def shown():
        events = [event async for event in agent.astream_events(*turn, stream_mode="messages")]
        tokens = [e["data"]["chunk"] for e in events if e["event"] == "on_chat_model_stream"]
        of_graph = [e for e in events if e["event"] == "on_chain_stream" and not e["parent_ids"]]
        assert [event["data"]["chunk"][0].text for event in of_graph] == [t.text for t in tokens]
        return tokens

    if is_async:
        with ThreadPoolExecutor() as pool:
            pieces = pool.submit(asyncio.run, shown()).result()
    else:
        pieces = [piece for piece, _ in agent.stream(*turn, stream_mode="messages")]

    assert summaries(provider) and NAME in provider.prompts[-1].text
    assert "".join(piece.text for piece in pieces) in offline.ACKNOWLEDGEMENTS


def test_check_question_refuses_just_what_the_agent_refuses(llm):
    agent = create_agent(llm, [log], system_prompt=RULES, middleware=memory(llm, 300))

    def is_refused(call, *arguments):
        try:
            call(*arguments)
        except OverBudget:
            return True
        return False

    questions = ["word" * n for n in range(220, 260)]
    early = [is_refused(check_question, llm, text, RULES, [log], 300) for text in questions]
    assert early == [is_refused(say, agent, text) for text in questions]
    assert set(early) == {False, True}


@pytest.mark.parametrize(
    "profile, setting, budget, limit",
    [
        (None, "", None, 8000),
        (None, "900", None, 900),
        (None, "900", 500, 500),
        (800, "", None, 600),
    ],
)
def test_the_budget_is_the_cap_or_what_the_profile_allows(
    provider, monkeypatch, profile, setting, budget, limit
):
    monkeypatch.setenv("TOKEN_BUDGET", setting)
    llm = ChatOpenAI(base_url=provider.url, profile={"max_input_tokens": profile or 400_000})
    with pytest.raises(OverBudget, match=f"the budget is {limit}"):
        say(agent_of(llm, budget=budget), log())


def test_a_limit_on_the_replys_length_does_not_starve_the_summariser(provider):
    agent = agent_of(ChatOpenAI(base_url=provider.url, max_tokens=150), budget=400)
    say(agent, TALK)
    say(agent, TALK)
    assert summaries(provider)[0].max_tokens >= 4096 and provider.prompts[-1].max_tokens == 150


@pytest.mark.parametrize("change", ["edited", "deleted"])
def test_a_summary_does_not_bring_back_a_message_that_was_changed(llm, provider, change):
    agent = agent_of(llm, budget=600)
    for message in [HumanMessage(NAME, id="name"), TALK, TALK, TALK]:
        say(agent, message)
    assert summaries(provider) and NAME in provider.prompts[-1].text

    new = HumanMessage("Hello.", id="name") if change == "edited" else RemoveMessage(id="name")
    agent.update_state(ANA, {"messages": [new]})
    say(agent, ASK)
    assert "Ribeiro" not in provider.prompts[-1].text


def test_an_approval_goes_on_with_its_thinking_after_a_summary(provider):
    def refund() -> str:
        """Refund the order."""
        return "Paid."

    llm = ChatAnthropic(model="claude-fable-5", base_url=provider.url.removesuffix("/v1"))
    middleware = [*memory(llm, 600), HumanInTheLoopMiddleware({"refund": True})]
    agent = create_agent(llm, [refund], middleware=middleware, checkpointer=InMemorySaver())
    with strict_model.claude_thinks() as returned:
        for text in [TALK, TALK, TALK, "Use refund"]:
            say(agent, text)
        agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), ANA)

    assert summaries(provider) and returned[-1] == 1
    assert provider.prompts[-1].messages[-1].text == "Paid."


@pytest.mark.parametrize("order", [(0, 1), (1, 0)], ids=["as given", "pairs first"])
@pytest.mark.parametrize("has_memory", [False, True], ids=["plain", "with memory()"])
def test_a_specialist_hears_the_summary_within_the_budget_after_a_tool_died(
    claude, provider, order, has_memory
):
    own = memory(claude, 2000) if has_memory else []
    specialist = create_agent(claude, system_prompt=RULES, middleware=own)
    tools = [broken, log, specialist_tool(specialist, "returns", "Ask.")]
    parts = [memory(claude, 2000)[n] for n in order]
    supervisor = create_agent(claude, tools, middleware=parts, checkpointer=InMemorySaver())
    say(supervisor, NAME)
    with pytest.raises(TimeoutError):
        say(supervisor, "Use broken")
    for text in [*[TALK] * 10, "Use returns", "Use log returns"]:
        say(supervisor, text)

    heard = [prompt for prompt in provider.prompts if prompt.text.startswith(RULES)]
    assert len(heard) == 2 and all(NAME in p.text and p.tokens <= 2000 for p in heard)


def test_agents_that_share_their_messages_share_a_summary_and_not_their_thinking(claude, provider):
    def returns() -> str:
        """Hand over to the returns desk."""
        return "Handed over."

    handover = tool(returns, return_direct=True)
    first = create_agent(claude, [handover], middleware=memory(claude, 2000))
    second = create_agent(claude, system_prompt=RULES, middleware=memory(claude, 2000))
    builder = StateGraph(MessagesState).add_node("first", first).add_node("second", second)
    builder.add_edge(START, "first").add_conditional_edges(
        "first", lambda state: "second" if state["messages"][-1].type == "tool" else "__end__"
    )
    graph = builder.compile(InMemorySaver())
    for text in [NAME, *[TALK] * 9]:
        say(graph, text)
    made = len(summaries(provider))
    say(graph, "Use returns")

    assert provider.prompts[-1].text.startswith(RULES) and NAME in provider.prompts[-1].text
    assert len(summaries(provider)) == made > 0
