from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import openai
import pytest
from hypothesis import given, settings, strategies
from langchain.agents import create_agent
from langchain_classic.memory import ConversationSummaryMemory
from langchain_core.messages import convert_to_messages
from langchain_openai import ChatOpenAI, OpenAI, OpenAIEmbeddings
from pydantic import BaseModel

from amnesia_check import limits, tokens
from amnesia_check.model.schemas import minimal_value

TALK = ["My order number is 4417.", "What is my order number?"]
ANSWER = "You told me that your order number is 4417."


@pytest.mark.parametrize("responses", [False, True])
def test_chat_whole_and_streamed(model, responses):
    llm = ChatOpenAI(use_responses_api=responses)
    assert llm.invoke(TALK).text == ANSWER
    chunks = [chunk.text for chunk in llm.stream(TALK)]
    assert "".join(chunks) == ANSWER and len(chunks) > 5
    assert [[m.text for m in prompt.messages] for prompt in model.prompts] == [TALK, TALK]


def test_completions_whole_and_streamed(model):
    flattened = f"Human: {TALK[0]}\nAI: Ok.\nHuman: {TALK[1]}\nAI:"
    assert OpenAI().invoke(flattened) == "".join(OpenAI().stream(flattened)) == ANSWER


@pytest.mark.parametrize("responses", [False, True])
@pytest.mark.parametrize("streaming", [False, True])
def test_an_agent_calls_its_tool(model, responses, streaming):
    def get_price(product: str) -> str:
        """Today's price."""
        return f"The price of the {product} is 39 euros."

    agent = create_agent(ChatOpenAI(use_responses_api=responses, streaming=streaming), [get_price])
    state = agent.invoke({"messages": ["What is the price of the blue kettle?"]})
    assert state["messages"][-1].text.endswith("The price of the blue kettle is 39 euros.")


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_structured_output_is_valid(model, method):
    class Item(BaseModel):
        count: int

    class Route(BaseModel):
        team: Literal["sales", "support"]
        item: Item
        tags: list[str]

    route = ChatOpenAI().with_structured_output(Route, method=method).invoke("Hello")
    assert route == Route(team="sales", item=Item(count=0), tags=[])


@pytest.mark.parametrize("items", [{}, {"items": {}}, {"items": True}])
def test_untyped_list_items_become_strings(items):
    assert minimal_value({"type": "array", "minItems": 2, **items}, "a") == ["a", "a"]


def test_a_prompt_is_counted_as_the_bots_own_budget_counts_it(model):
    llm = ChatOpenAI(model="gpt-5.4-mini")
    messages = convert_to_messages([("system", "Be brief."), TALK[0], ("ai", "Ok."), TALK[1]])
    billed = llm.invoke(messages).usage_metadata["input_tokens"]
    assert billed == model.prompts[-1].tokens == llm.get_num_tokens_from_messages(messages)


def test_langchains_summary_prompt_accumulates_facts_and_not_its_example(model):
    memory = ConversationSummaryMemory(llm=ChatOpenAI())
    for text in [TALK[0], "I live in Porto.", TALK[1]]:
        memory.save_context({"input": text}, {"output": "Ok."})
    assert memory.buffer == "The customer said: My order number is 4417. I live in Porto."


def test_stock_embeddings_and_token_counts_work_offline(model):
    near, far, query = OpenAIEmbeddings().embed_documents([TALK[0], "I like tea.", TALK[1]])
    assert sum(map(float.__mul__, near, query)) > 0.5 > sum(map(float.__mul__, far, query))
    assert ChatOpenAI().get_num_tokens("x" * 400) == 100


@settings(derandomize=True, database=None, deadline=None)
@given(strategies.text())
def test_tokens_are_reversible(text):
    assert tokens.decode(tokens.encode(text)) == text


def test_a_held_reply_waits_while_others_pass(model):
    hold, llm = model.hold("first"), ChatOpenAI()
    with ThreadPoolExecutor() as pool:
        held = pool.submit(llm.invoke, "first")
        assert hold.arrived.wait(60)
        assert llm.invoke("first again").text and not held.done()
        hold.release()
        assert held.result(60).text == hold.reply.text


def test_a_batch_of_prompts_gets_n_choices_each(model):
    prompts = [f"Human: My order number is {n}.\nAI: Ok.\nHuman: {TALK[1]}\nAI:" for n in (11, 22)]
    result = OpenAI(n=2, best_of=2).generate(prompts)
    said = [[choice.text[-3:] for choice in choices] for choices in result.generations]
    assert said == [["11.", "11."], ["22.", "22."]]
    assert [prompt.text for prompt in model.prompts] == prompts


def test_a_chat_gets_n_choices_from_one_call(model):
    [choices] = ChatOpenAI(n=3).generate([convert_to_messages(TALK)]).generations
    assert [choice.text for choice in choices] == [ANSWER] * 3 and len(model.prompts) == 1
    with pytest.raises(openai.BadRequestError, match="n must be from 1 to 128"):
        ChatOpenAI(n=10**9).invoke(TALK)


def test_a_streams_usage_is_a_last_chunk_for_those_who_ask(model):
    create = openai.OpenAI().chat.completions.create
    request = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
    *words, last = create(**request, stream_options={"include_usage": True})
    assert last.choices == [] and last.usage.prompt_tokens == model.prompts[0].tokens
    assert all(chunk.choices and not chunk.usage for chunk in [*words, *create(**request)])


def test_responses_and_models_have_every_field_that_openais_types_require(model):
    client = openai.OpenAI(_strict_response_validation=True)
    usage = client.responses.create(model="m", input="Hi").usage
    assert usage.input_tokens_details.cached_tokens == 0
    assert usage.output_tokens_details.reasoning_tokens == 0
    assert [each.id for each in client.models.list()] == ["offline"]
    assert client.models.retrieve("ft:gpt-4o:shop").id == "ft:gpt-4o:shop"


def test_a_response_held_midway_has_sent_its_first_words(model):
    hold = model.hold("4417", midway=True)
    texts = filter(None, (chunk.text for chunk in ChatOpenAI(use_responses_api=True).stream(TALK)))
    assert next(texts) == "You " and hold.arrived.wait(60)
    hold.release()
    assert "You " + "".join(texts) == ANSWER


def test_an_unknown_route_is_named(model):
    with pytest.raises(openai.NotFoundError, match="no route /v1/moderations"):
        openai.OpenAI().moderations.create(input="x")
    with pytest.raises(openai.NotFoundError, match="no route /v1/retired/chat/completions"):
        ChatOpenAI(base_url=f"{model.url}/retired").invoke(TALK)


@pytest.mark.parametrize(
    ("limit", "refusal"), [("REQUEST_BYTES", "1 MB a request"), ("RECORD_BYTES", "record is full")]
)
def test_past_a_limit_comes_a_refusal_and_the_model_goes_on(model, monkeypatch, limit, refusal):
    monkeypatch.setattr(limits, limit, limits.MB)
    with pytest.raises(openai.APIStatusError, match=refusal):
        ChatOpenAI().invoke("x" * 2 * limits.MB)
    assert ChatOpenAI().invoke(TALK).text == ANSWER
