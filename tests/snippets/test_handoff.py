import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

import strict_model
from amnesia_check.model import Endpoint, Reply, offline
from amnesia_check.model.prompt import ToolCall
from amnesia_check.model.refusals import unpaired_refusal
from handoff import specialist_tool
from tool_pairs import NO_RESULT, PairToolCalls

TELL, ASK = "My order number is 4417.", "What is the order number for my return?"
RULES = "You handle returns."


def respond(prompt):
    if refusal := unpaired_refusal(prompt):
        raise refusal
    if prompt.tools and prompt.messages[-1].text == "Two at once.":
        return Reply("", tuple(ToolCall(n, "returns", f'{{"request": "{n}"}}') for n in "ab"))
    return offline.respond(prompt)


@pytest.fixture
def provider(model):
    with Endpoint(respond) as endpoint:
        yield endpoint


def supervisor_of(provider, specialist=None):
    llm = ChatOpenAI(base_url=provider.url)
    tool = specialist_tool(specialist or create_agent(llm, system_prompt=RULES), "returns", "Ask.")
    return create_agent(llm, [tool], system_prompt="You supervise.", checkpointer=InMemorySaver())


def turn(*messages, session="ana"):
    return {"messages": list(messages)}, {"configurable": {"thread_id": session}}


def heard(provider):
    return [prompt.text for prompt in provider.prompts if prompt.text.startswith(RULES)]


@pytest.mark.parametrize("is_async", [False, True])
def test_the_specialist_hears_its_own_customer_once_on_each_call(provider, is_async):
    supervisor = supervisor_of(provider)
    turns = [turn(TELL), turn("My order number is 9001.", session="ben"), turn(ASK), turn(ASK)]

    async def talk():
        for each in turns:
            await supervisor.ainvoke(*each) if is_async else supervisor.invoke(*each)

    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, talk()).result()

    assert [(text.count(TELL), text.count(ASK)) for text in heard(provider)] == [(1, 1), (1, 2)]
    assert not any("9001" in text for text in heard(provider))


def test_two_calls_at_once_each_get_the_history_and_their_own_request(provider):
    supervisor_of(provider).invoke(
        *turn(("system", "Only for the supervisor."), TELL, "Two at once.")
    )

    briefing = f"{RULES}\n{TELL}\nTwo at once.\nThe supervisor asks: "
    assert sorted(heard(provider)) == [f"{briefing}a", f"{briefing}b"]


def test_a_tool_that_died_in_an_earlier_turn_does_not_stop_the_specialist(provider):
    llm = ChatOpenAI(base_url=provider.url)
    tool = specialist_tool(create_agent(llm, system_prompt=RULES), "returns", "Ask.")
    died = AIMessage("", tool_calls=[{"name": "refund", "args": {}, "id": "a"}])
    create_agent(llm, [tool], middleware=[PairToolCalls()]).invoke({"messages": [TELL, died, ASK]})

    [briefing] = heard(provider)
    assert TELL in briefing and NO_RESULT in briefing


def test_the_supervisors_thinking_does_not_reach_the_specialist(model):
    llm = ChatAnthropic(model="claude-fable-5")
    tool = specialist_tool(create_agent(llm, system_prompt=RULES), "returns", "Ask.")
    supervisor = create_agent(llm, [tool], checkpointer=InMemorySaver())
    with strict_model.claude_thinks() as returned:
        supervisor.invoke(*turn(TELL))
        supervisor.invoke(*turn(ASK))

    assert TELL in heard(model)[0] and returned == [0, 1, 0, 2]


def test_a_specialist_can_pause_for_an_approval(provider):
    def approve(state):
        return {"messages": [("ai", f"{interrupt('Sure?')}: {state['messages'][0].text}")]}

    specialist = StateGraph(MessagesState).add_node(approve).add_edge(START, "approve").compile()
    supervisor = supervisor_of(provider, specialist)
    given, thread = turn(TELL, ASK)

    assert "__interrupt__" in supervisor.invoke(given, thread)
    assert f"yes: {TELL}" in supervisor.invoke(Command(resume="yes"), thread)["messages"][-1].text


@pytest.mark.parametrize("own", [True, InMemorySaver()])
def test_a_specialist_with_a_history_of_its_own_is_refused(model, own):
    with pytest.raises(ValueError, match="without a checkpointer"):
        specialist_tool(create_agent(ChatOpenAI(), checkpointer=own), "returns", "Ask.")


def test_what_is_not_a_compiled_graph_of_messages_is_refused(model):
    builder = StateGraph(MessagesState).add_node("a", print).add_edge(START, "a")
    other = StateGraph(dict).add_node("a", print).add_edge(START, "a").compile()
    for wrong in (ChatOpenAI(), builder, other):
        with pytest.raises(ValueError, match="compiled graph with `messages`"):
            specialist_tool(wrong, "returns", "Ask.")
