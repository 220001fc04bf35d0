"""The history that OpenAI's Responses API keeps for a bot."""

import openai
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from amnesia_check import limits

FACT, QUESTION = "My order number is 4417.", "What is my order number?"
ANSWER = "You told me that your order number is 4417."


@pytest.fixture
def client(model):
    return openai.OpenAI()


def texts(prompt):
    return [message.text for message in prompt.messages if message.role != "assistant"]


@pytest.mark.parametrize("streaming", [False, True])
def test_langchain_chains_its_responses_through_a_tool_call(model, streaming):
    def get_price(product: str) -> str:
        """Today's price."""
        return "39 euros"

    llm = ChatOpenAI(use_previous_response_id=True, streaming=streaming)
    agent = create_agent(llm, [get_price], checkpointer=InMemorySaver())
    for text in (FACT, "What is the price of tea?", QUESTION):
        state = agent.invoke({"messages": [text]}, {"configurable": {"thread_id": "ana"}})
    assert state["messages"][-1].text == ANSWER
    assert [prompt.kept_by_provider for prompt in model.prompts] == [0, 2, 4, 6]
    assert [m.text for m in model.prompts[-1].messages] == [m.text for m in state["messages"][:-1]]
    assert not any(prompt.refusal or prompt.drops_oldest for prompt in model.prompts)


def test_instructions_are_not_carried_over_and_branches_stay_apart(model, client):
    create = client.responses.create
    first = create(model="m", input=FACT, instructions="Old.")
    create(model="m", input="Aside.", previous_response_id=first.id)
    create(
        model="m",
        input=QUESTION,
        previous_response_id=first.id,
        instructions="New.",
        truncation="auto",
    )
    assert texts(model.prompts[-1]) == ["New.", FACT, QUESTION] and model.prompts[-1].drops_oldest
    assert client.responses.retrieve(first.id).output_text == first.output_text


@pytest.mark.parametrize("loss", ["not stored", "deleted", "forgotten"])
def test_a_response_that_is_not_kept_cannot_be_continued(model, client, loss):
    first = client.responses.create(model="m", input=FACT, store=loss != "not stored")
    if loss == "deleted":
        client.responses.delete(first.id)
    elif loss == "forgotten":
        model.forget()
    with pytest.raises(openai.BadRequestError, match="never stored") as refusal:
        client.responses.create(model="m", input=QUESTION, previous_response_id=first.id)
    assert refusal.value.code == "previous_response_not_found"
    assert model.prompts[-1].refusal.rule == "unknown_response"


def test_a_conversation_grows_and_can_be_edited(model, client):
    key = client.conversations.create(items=[{"role": "user", "content": FACT}]).id
    items = client.conversations.items
    items.create(key, items=[{"role": "user", "content": "I like tea."}])
    reply = client.responses.create(model="m", input=QUESTION, conversation=key)
    assert reply.output_text == ANSWER and model.prompts[-1].kept_by_provider == 2
    listed = [*items.list(key, order="asc", limit=3)]
    assert [item.content[0].text for item in listed] == [FACT, "I like tea.", QUESTION, ANSWER]
    items.delete(listed[0].id, conversation_id=key)
    client.responses.create(model="m", input="Bye.", conversation={"id": key})
    assert texts(model.prompts[-1]) == ["I like tea.", QUESTION, "Bye."]
    with pytest.raises(openai.BadRequestError, match="together with a conversation"):
        client.responses.create(model="m", conversation=key, previous_response_id=reply.id)
    assert client.conversations.delete(key).deleted
    with pytest.raises(openai.NotFoundError):
        client.conversations.retrieve(key)
    with pytest.raises(openai.BadRequestError, match="has deleted"):
        client.responses.create(model="m", input="Hi", conversation=key)


def test_what_is_kept_is_bounded(client, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", limits.MB)
    with pytest.raises(openai.APIStatusError, match="that is full"):
        client.conversations.create(items=[{"role": "user", "content": "x" * limits.MB}])
