"""What each provider refuses, and what it does not, through its real client."""

import os
from contextlib import nullcontext
from uuid import uuid4

import anthropic
import httpx
import pytest
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver

from agent_memory import memory
from amnesia_check.model import Reply, ToolCall

GEMINI = pytest.param("google_genai:gemini-3-flash-preview", marks=pytest.mark.installs)
SONNET, OPUS = "anthropic:claude-sonnet-4-5", "anthropic:claude-opus-5-5"
SONNET_AT_AWS = "bedrock_converse:us.anthropic.claude-sonnet-4-5-20250929-v1:0"
OPUS_AT_AWS = "bedrock_converse:us.anthropic.claude-opus-5-5"
LLAMA_AT_AWS = "bedrock_converse:us.meta.llama4-maverick-17b-instruct-v1:0"
NOVA = "bedrock_converse:us.amazon.nova-pro-v1:0"
MISTRAL, RESPONSES = "mistralai:mistral-large-latest", "openai:gpt-5.3-codex"
THINKING = {"type": "enabled", "budget_tokens": 1024}

HI, OK = HumanMessage("Hi"), AIMessage("Ok.")
CALL = AIMessage("", tool_calls=[{"id": "a", "name": "look", "args": {}}])
RESULT = ToolMessage("39", tool_call_id="a")
HISTORIES = {
    "sound": [SystemMessage("Be brief."), HI, CALL, RESULT, OK, HI, HI],
    "open call": [HI, CALL, HI],
    "empty reply": [HI, AIMessage(""), HI],
    "empty question": [HI, OK, HumanMessage("")],
    "text after result": [HI, CALL, RESULT, HI],
    "opens with reply": [OK, HI],
    "opens with call": [CALL, RESULT, OK, HI],
    "ends with reply": [HI, OK],
}
OPEN_CALL = {"open call": "unpaired_tool_call"}
EMPTY_QUESTION = {"empty question": "empty_message"}
ENDS = {"ends with reply": "role_order"}
REFUSED = {
    "openai:gpt-5.4-mini": OPEN_CALL,
    RESPONSES: OPEN_CALL,
    SONNET: OPEN_CALL | EMPTY_QUESTION,
    OPUS: OPEN_CALL | EMPTY_QUESTION | ENDS,
    SONNET_AT_AWS: OPEN_CALL,
    LLAMA_AT_AWS: {"text after result": "role_order"},
    NOVA: {"opens with reply": "role_order", "opens with call": "role_order"},
    MISTRAL: OPEN_CALL | ENDS | {"empty reply": "empty_message"},
    GEMINI.values[0]: OPEN_CALL | {"opens with call": "role_order"},
    "groq:llama-3.3-70b-versatile": {},
    "ollama:llama3.1": {},
}
NAMES = [GEMINI if name.startswith("google") else name for name in REFUSED]
streamed_and_not = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


def look() -> str:
    """Look it up."""
    return "39"


def ask(llm, messages, streamed=False):
    first, *rest = llm.stream(messages) if streamed else [llm.invoke(messages)]
    return sum(rest, first)


def thinking(name):
    if name in (SONNET, SONNET_AT_AWS):
        fields = {"thinking": THINKING}
        settings = fields if name == SONNET else {"additional_model_request_fields": fields}
        return init_chat_model(name, max_tokens=4096, **settings)
    return init_chat_model(name)


@pytest.mark.parametrize("name", NAMES, indirect=True)
def test_each_provider_refuses_its_own_list_and_the_offline_model_answers_anyway(model, name):
    llm = init_chat_model(name).bind_tools([look])
    for history in HISTORIES.values():
        llm.invoke(history)
    refusals = zip(HISTORIES, (prompt.refusal for prompt in model.prompts), strict=True)
    assert {case: refusal.rule for case, refusal in refusals if refusal} == REFUSED[name]


@pytest.mark.parametrize("name", [MISTRAL], indirect=True)
def test_mistral_refuses_a_late_system_message_and_takes_a_prefix(model, name):
    llm = init_chat_model(name)
    llm.invoke([HI, OK, SystemMessage("A summary."), HI])
    llm.invoke([HI, AIMessage("Well,", additional_kwargs={"prefix": True})])
    late, prefix = (prompt.refusal for prompt in model.prompts)
    assert str(late) == "Mistral refuses a system message after the assistant's." and not prefix


def test_the_responses_api_lets_a_reply_stand_between_a_call_and_its_result(model):
    init_chat_model(RESPONSES).invoke([HI, CALL, OK, RESULT])
    init_chat_model(RESPONSES).invoke([HI, RESULT])
    assert [bool(prompt.refusal) for prompt in model.prompts] == [False, True]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/model/m/converse", {"messages": [{"role": "user", "content": [{"text": ""}]}]}),
        ("/v1beta/models/m:generateContent", {"contents": [{"role": "model", "parts": []}]}),
    ],
)
def test_an_empty_message_that_langchain_would_have_filled_in(model, path, body):
    httpx.post(model.url.removesuffix("/v1") + path, json=body, trust_env=False)
    assert model.prompts[0].refusal.rule == "empty_message"


@streamed_and_not
@pytest.mark.parametrize("name", [SONNET, SONNET_AT_AWS, OPUS, OPUS_AT_AWS], indirect=True)
def test_only_some_models_bind_their_thinking_to_what_came_before(model, name, streamed):
    llm, history = thinking(name), []
    for text in ("One", "Two", "Three"):
        history += [HumanMessage(text), ask(llm, [*history, text], streamed)]
    assert history[1].content_blocks[0]["type"] == "reasoning"
    for changed in ([*history[2:], HI], [SystemMessage("New."), *history, HI]):
        if name in (SONNET, SONNET_AT_AWS):
            llm.invoke(changed)
            continue
        with pytest.raises(Exception, match="before it has changed"):
            llm.invoke(changed)
        assert model.prompts[-1].refusal.rule == "thinking_changed"


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        (lambda block: block.pop("signature"), "without its signature"),
        (lambda block: block.update(thinking="Edited."), "text or signature has changed"),
        (lambda block: block.update(signature=block["signature"][:20]), "text or signature"),
    ],
)
def test_claude_refuses_a_thinking_block_that_comes_back_changed(model, change, refusal):
    reply = thinking(SONNET).invoke([HI])
    change(reply.content[0])
    with pytest.raises(anthropic.BadRequestError, match=refusal):
        thinking(SONNET).invoke([HI, reply, HI])


def test_what_claude_does_not_count_as_a_change(model):
    llm, history = init_chat_model(OPUS), []
    for text in ("One", "Two", "Three"):
        history += [HumanMessage(text), llm.invoke([*history, text])]

    def without_thinking(*places):
        return [AIMessage(m.text) if at in places else m for at, m in enumerate([*history, HI])]

    for places in ([1], [5], [1, 3, 5]):
        llm.invoke(without_thinking(*places))
    with pytest.raises(anthropic.BadRequestError, match="has been left out"):
        llm.invoke(without_thinking(3))
    cached = {"type": "text", "text": "One", "cache_control": {"type": "ephemeral"}}
    llm.invoke([HumanMessage([cached]), *history[1:], HI])
    drops = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    init_chat_model(OPUS, thinking=drops).invoke([*history[2:], HI])


def test_an_older_claude_thinks_only_when_it_is_asked_to(model):
    assert isinstance(init_chat_model(SONNET).invoke([HI]).content, str)


@pytest.mark.parametrize("name", [GEMINI], indirect=True)
def test_gemini_wants_the_signature_of_a_call_back_within_its_turn(model, name, answer_with):
    from google import genai

    client = genai.Client(http_options={"base_url": os.environ["GOOGLE_GEMINI_BASE_URL"]})
    answer_with(lambda _: Reply("", (ToolCall("a", "look", "{}"),)))
    question = {"role": "user", "parts": [{"text": "Hi"}]}
    result = {"role": "user", "parts": [{"function_response": {"name": "look", "response": {}}}]}

    def send(*contents):
        reply = client.models.generate_content(model=name.partition(":")[2], contents=[*contents])
        return reply.candidates[0].content

    call = send(question)
    send(question, call, result)
    call.parts[0].thought_signature = None
    send(question, call, result)
    send(question, call, result, {"role": "model", "parts": [{"text": "39"}]}, question)
    rules = [prompt.refusal and prompt.refusal.rule for prompt in model.prompts]
    assert rules == [None, None, "thinking_changed", None]


@pytest.mark.parametrize(
    ("model_name", "settings", "text"),
    [
        ("gpt-5-mini", {"max_tokens": 100}, ""),
        ("gpt-5-mini", {"max_tokens": 100, "use_responses_api": True}, ""),
        ("gpt-5-mini", {"max_tokens": 258}, "You told"),
        ("gpt-5.4-mini", {"max_tokens": 100, "reasoning_effort": "high"}, ""),
        ("gpt-5-mini", {"max_tokens": 100, "reasoning_effort": "minimal"}, None),
        ("gpt-5-mini", {"max_tokens": 300}, None),
        ("gpt-5.4-mini", {"max_tokens": 100}, None),
    ],
)
def test_a_small_output_limit_cuts_a_reasoning_models_reply(model, model_name, settings, text):
    llm = init_chat_model(f"openai:{model_name}", **settings)
    reply = llm.invoke(["My order number is 4417.", "What is my order number?"])
    assert reply.text == ("You told me that your order number is 4417." if text is None else text)
    assert bool({"length", "incomplete"} & {*map(str, reply.response_metadata.values())}) == (
        text is not None
    )


@pytest.mark.parametrize("name", [*NAMES, OPUS_AT_AWS], indirect=True)
def test_no_provider_refuses_memory(model, name, answer_with):
    """Through summaries, rounds of tools, an empty reply, and a tool that ends its turn."""

    def fail() -> str:
        """Fail."""
        raise RuntimeError("The tool died.")

    def respond(prompt):
        question = next(m.text for m in reversed(prompt.messages) if m.role == "user").split()[0]
        rounds = [m.role for m in prompt.messages[-4:]].count("tool")
        if prompt.tools and question in ("look", "fail") and rounds < 2:
            return Reply("", (ToolCall(uuid4().hex, question, "{}"),))
        return Reply("" if question == "EMPTY" else "Noted.")

    answer_with(respond)
    llm, config = thinking(name), {"configurable": {"thread_id": "ana"}}
    agent = create_agent(
        llm,
        [look, fail],
        system_prompt="Be brief.",
        middleware=memory(llm, 600),
        checkpointer=InMemorySaver(),
    )
    for first in ["Hello", "look", "fail", "Hello", "EMPTY", "Hello", "look", "fail", "look"]:
        with pytest.raises(RuntimeError) if first == "fail" else nullcontext():
            agent.invoke({"messages": [f"{first} {'and so on ' * 40}"]}, config)
    assert any(not prompt.tools for prompt in model.prompts), "no summary was asked for"
    assert [str(prompt.refusal) for prompt in model.prompts if prompt.refusal] == []
