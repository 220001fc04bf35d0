"""Each provider's real LangChain client, unedited, against the lab's model."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import pytest
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic import BaseModel

from amnesia_check.model import Message, ModelError, Reply, ToolCall
from amnesia_check.model.refusals import too_long_refusal, unpaired
from labsupport import diagnose

TALK = [
    ("system", "Be brief."),
    ("user", "My order number is 4417."),
    ("assistant", "好的 🙂"),
    ("user", "What is my order number?"),
]
ANSWER = "You told me that your order number is 4417."
streamed_and_not = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def llm(name):
    return init_chat_model(name)


def ask(llm, messages, streamed):
    if not streamed:
        return llm.invoke(messages)
    first, *rest = llm.stream(messages)
    return sum(rest, first)


def get_price(product: str) -> str:
    """Today's price."""
    return f"The price of the {product} is 39 euros."


@streamed_and_not
def test_the_prompt_arrives_whole_and_the_reply_comes_back(llm, model, streamed):
    reply = ask(llm, TALK, streamed)
    [prompt] = model.prompts
    assert prompt.messages == tuple(Message(*each) for each in TALK)
    assert reply.text == ANSWER
    assert not (prompt.tools or prompt.json_schema) and prompt.parallel_calls
    if not (streamed and "OpenAI" in type(llm).__name__):  # they must ask for it
        assert reply.usage_metadata["input_tokens"] == prompt.tokens


@pytest.mark.asyncio(loop_scope="module")
async def test_an_async_stream(llm):
    pieces = [chunk.text async for chunk in llm.astream(TALK)]
    assert "".join(pieces) == ANSWER and len(pieces) > 5


def test_a_reply_held_midway_has_sent_its_first_words(llm, model):
    hold, shown = model.hold("4417", midway=True), ""
    chunks = llm.stream(TALK)
    with ThreadPoolExecutor(1) as pool:
        try:
            while shown != "You told me that your ":
                shown += pool.submit(next, chunks).result(60).text
            assert hold.arrived.wait(60)
            rest = pool.submit(lambda: "".join(chunk.text for chunk in chunks))
            with pytest.raises(TimeoutError):
                rest.result(0.05)
        finally:
            hold.release()
        assert shown + rest.result(60) == ANSWER


@streamed_and_not
def test_an_agent_calls_its_tool(llm, model, streamed):
    agent = create_agent(llm, [get_price])
    modes = ["values", "messages"] if streamed else ["values"]
    question = {"messages": ["What is the price of the blue kettle?"]}
    *_, (_, state) = agent.stream(question, stream_mode=modes)
    assert state["messages"][-1].text.endswith("The price of the blue kettle is 39 euros.")
    _, call, result = model.prompts[-1].messages
    assert call.tool_calls[0].arguments == '{"product": "blue kettle"}'
    assert result == Message("tool", get_price("blue kettle"), (), call.tool_calls[0].id)


@streamed_and_not
def test_calls_come_back_with_the_ids_that_the_model_gave(llm, model, answer_with, streamed):
    """Also equal calls, in one reply and in several, of which the newest has left the history."""
    turns = {}
    for text in ("first", "second", "third"):
        calls = tuple(ToolCall(f"{text}_{n}", "get_price", '{"product": "茶"}') for n in "ab")
        answer_with(lambda _, calls=calls: Reply("One moment.", calls))
        reply = ask(llm.bind_tools([get_price]), text, streamed)
        assert reply.text == "One moment."
        assert [call["args"] for call in reply.tool_calls] == [{"product": "茶"}] * 2
        results = [ToolMessage("39", tool_call_id=call["id"]) for call in reply.tool_calls]
        turns[text] = [HumanMessage(text), reply, *results]
    answer_with(lambda _: Reply("Done."))
    llm.bind_tools([get_price]).invoke([*turns["first"], *turns["second"], "Thanks"])
    messages = model.prompts[-1].messages
    answered = [message.tool_call_id for message in messages if message.role == "tool"]
    assert answered == ["first_a", "first_b", "second_a", "second_b"]
    assert unpaired(messages) == {}


def test_a_call_or_a_result_that_stands_alone_is_seen(llm, model, name):
    calls = [{"id": key, "name": "get_price", "args": {"product": key}} for key in "ab"]
    asked = [HumanMessage("Prices?"), AIMessage("", tool_calls=calls)]
    a, b = (ToolMessage("39", tool_call_id=key) for key in "ab")

    def faults(*messages):
        llm.bind_tools([get_price]).invoke([*messages, HumanMessage("Well?")])
        return [
            [c.arguments for c in each] for each in unpaired(model.prompts[-1].messages).values()
        ]

    assert faults(*asked, a, b) == faults(*asked, b, a) == []
    assert faults(*asked, a) == [['{"product": "b"}']]
    assert faults(*asked) == [['{"product": "a"}', '{"product": "b"}']]
    # Gemini's client leaves out a result that has no call, so its provider never sees one.
    assert faults(asked[0], AIMessage("Yes."), a) == ([] if name.startswith("google") else [[]])


@streamed_and_not
def test_an_empty_reply_is_served(llm, answer_with, streamed):
    answer_with(lambda _: Reply(""))
    reply = ask(llm, TALK, streamed)
    assert reply.text == "" and not reply.tool_calls


@streamed_and_not
def test_arguments_that_are_not_json_go_there_and_back(llm, model, name, answer_with, streamed):
    llm.invoke("Hello")
    takes_them = name.startswith(("openai", "azure", "groq", "mistral"))
    assert model.prompts[0].takes_raw_arguments == takes_them
    if takes_them:
        call = ToolCall("call_1", "get_price", "product: tea")
        answer_with(lambda _: Reply("", (call,)))
        reply = ask(llm.bind_tools([get_price]), "Price?", streamed)
        [bad] = reply.invalid_tool_calls
        llm.invoke(["Price?", reply, ToolMessage("Not JSON.", tool_call_id=bad["id"])])
        assert model.prompts[-1].messages[1].tool_calls == (call,)
        assert model.prompts[-1].refusal is None


def test_a_message_that_is_sent_twice_stands_twice(llm, model):
    llm.invoke([TALK[0], TALK[0], TALK[1], TALK[1]])
    lines = [line for message in model.prompts[0].messages for line in message.text.splitlines()]
    assert lines == [TALK[0][1]] * 2 + [TALK[1][1]] * 2


class Item(BaseModel):
    unit_count: int


class Route(BaseModel):
    """Where a question goes."""

    team: Literal["sales", "support"]
    item: Item
    tags: list[str]
    note: str | None


@streamed_and_not
@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_structured_output_is_valid(llm, model, name, method, streamed):
    structured = llm.with_structured_output(Route, method=method)
    route = [None, *structured.stream("Hello")][-1] if streamed else structured.invoke("Hello")
    if (name, method) == ("ollama:llama3.1", "function_calling"):  # Ollama cannot force a call
        assert route is None and [tool.name for tool in model.prompts[0].tools] == ["Route"]
    else:
        assert (route.team, route.item, route.tags) == ("sales", Item(unit_count=0), [])


@streamed_and_not
def test_a_long_prompt_gets_the_providers_own_error(llm, name, answer_with, streamed):
    def refuse(prompt):
        raise too_long_refusal(prompt, 5) or ModelError(400, "Something else is wrong.")

    answer_with(refuse)
    with pytest.raises(Exception, match="maximum context length is 5 tokens") as too_long:
        ask(llm, TALK, streamed)
    # LangChain has no class for these two.
    words = {"ollama": "exceeds the context length", "mistralai": "too large for model with"}
    if provider_says := words.get(name.partition(":")[0]):
        assert provider_says in str(too_long.value)
    else:
        assert isinstance(too_long.value, ContextOverflowError)

    def refuse_otherwise(_prompt):
        raise ModelError(400, "Something else is wrong.")

    answer_with(refuse_otherwise)
    with pytest.raises(Exception, match="Something else is wrong") as other:
        ask(llm, TALK, streamed)
    assert not isinstance(other.value, ContextOverflowError)


def test_a_client_does_not_wait_to_retry_a_failure(llm, model, answer_with):
    """The check `summary` fails a call on purpose, and a back-off would look like a hang."""

    def fail(_prompt):
        raise ModelError(503, "The model is overloaded.")

    answer_with(fail)
    with pytest.raises(Exception, match="overloaded"):
        llm.invoke("Hello")
    assert len(model.prompts) == 1


@streamed_and_not
def test_a_reply_that_was_cut_short_says_so(llm, answer_with, streamed):
    answer_with(lambda _: Reply("You told", finish_reason="length"))
    said = ask(llm, TALK, streamed).response_metadata
    assert {"length", "max_tokens"} & {str(value).lower() for value in said.values()}


@pytest.mark.parametrize("name", ["anthropic:claude-sonnet-4-5", "openai:gpt-4o"], indirect=True)
def test_parallel_calls_can_be_switched_off(llm, model):
    llm.bind_tools([get_price], parallel_tool_calls=False).invoke("Hello")
    assert not model.prompts[0].parallel_calls


@pytest.mark.parametrize(
    "name",
    [
        "anthropic:claude-sonnet-4-5",
        "bedrock_converse:anthropic.claude-sonnet-4-20250514-v1:0",
        pytest.param("google_genai:gemini-2.5-flash", marks=pytest.mark.installs),
    ],
    indirect=True,
)
def test_a_client_that_asks_its_provider_to_count_tokens_gets_a_count(llm, model):
    assert 100 <= llm.get_num_tokens_from_messages([HumanMessage("x" * 400)]) < 120
    assert model.prompts == []


@pytest.mark.parametrize(
    "name",
    [
        "azure_openai:text-embedding-3-small",
        "ollama:nomic-embed-text",
        pytest.param("google_genai:gemini-embedding-001", marks=pytest.mark.installs),
    ],
    indirect=True,
)
def test_embeddings(name):
    from langchain.embeddings import init_embeddings

    embeddings = init_embeddings(name)
    near, far = embeddings.embed_documents([TALK[1][1], "I like tea."])
    query = embeddings.embed_query(TALK[3][1])
    assert sum(map(float.__mul__, near, query)) > 0.5 > sum(map(float.__mul__, far, query))


def test_ollamas_plain_text_client(model):
    from langchain_ollama import OllamaLLM

    flattened = f"Human: {TALK[1][1]}\nAI: Ok.\nHuman: {TALK[3][1]}\nAI:"
    assert OllamaLLM(model="llama3.1").invoke(flattened) == ANSWER


@streamed_and_not
def test_ollama_continues_from_a_context(model, streamed):
    import ollama

    client = ollama.Client()
    first = client.generate("llama3.1", TALK[1][1], stream=streamed)
    context = ([*first][-1] if streamed else first).context
    assert client.generate("llama3.1", TALK[3][1], context=context).response == ANSWER
    assert [m.role for m in model.prompts[-1].messages] == ["user", "assistant", "user"]


def test_azure_leaves_the_variable_for_other_clients(model):
    init_chat_model("azure_openai:gpt-5.4-mini", azure_deployment="shop").invoke("Hello")
    assert os.environ["OPENAI_API_BASE"] == model.url and len(model.prompts) == 1


BOT = """
from collections import defaultdict
from langchain.chat_models import init_chat_model

llm, histories = init_chat_model({name!r}), defaultdict(list)

def chat(session_id, text):
    history = histories[{key}]
    history.append(("user", text))
    pieces = [piece.text for piece in {call}]
    history.append(("assistant", "".join(pieces)))
    yield from pieces
"""


@streamed_and_not
@pytest.mark.parametrize(("key", "failed"), [("session_id", []), ("None", ["isolation"])])
def test_a_correct_bot_passes_and_a_broken_one_fails(name, tmp_path, streamed, key, failed):
    call = "llm.stream(history)" if streamed else "[llm.invoke(history)]"
    (tmp_path / "bot.py").write_text(BOT.format(name=name, key=key, call=call), "utf-8")
    only = ["recall", "isolation", "duplication", "structure"]
    report = diagnose(tmp_path / "bot.py", only=only, turns=2)
    assert [check.name for check in report.checks if check.status != "pass"] == failed
