import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from openai import APIStatusError

from labsupport.model import Endpoint, ModelError, Reply, offline
from labsupport.model.refusals import Rules
from whole_summary import EmptySummary, whole_summary

CONTEXT, ANA = 10_000, {"configurable": {"thread_id": "ana"}}
TELL, ASK = "My order number is 4417.", "What is my order number?"
LOG = "Parcel scanned at the depot. "


@pytest.fixture
def shop(model):
    class Shop:
        fault = None  # takes the summariser's place

        def respond(self, prompt):
            if refusal := Rules(True, CONTEXT).refusal(prompt):
                raise refusal
            if self.fault and prompt.text.startswith("Summarise"):
                return self.fault()
            return offline.respond(prompt)

        def say(self, text):
            return self.agent.invoke({"messages": [text]}, ANA)["messages"][-1].text

        def summarisers_prompts(self):
            return [p.text for p in self.provider.prompts if p.text.startswith("Summarise")]

    shop = Shop()
    with Endpoint(shop.respond) as shop.provider:
        llm = ChatOpenAI(base_url=shop.provider.url)
        middleware = [whole_summary(llm, CONTEXT)]
        shop.agent = create_agent(llm, middleware=middleware, checkpointer=InMemorySaver())
        yield shop


@pytest.mark.parametrize(
    "filler", [LOG * 100, "包裹已在仓库扫描。" * 200], ids=["English", "Chinese"]
)
def test_each_turn_is_sent_or_was_read_and_none_is_refused(shop, filler):
    labels = [f"Log {letter} {{braces}} follows." for letter in "abcdefghijklmnopqrstuvwx"]
    for text in [TELL, *(f"{label} {filler}" for label in labels)]:
        shop.say(text)

    assert "4417" in shop.say(ASK)
    seen = "\n".join([*shop.summarisers_prompts(), shop.provider.prompts[-1].text])
    assert [label for label in labels if label not in seen] == []
    assert labels[0] not in shop.provider.prompts[-1].text


def test_a_paste_larger_than_the_context_fails_one_turn_and_is_read_whole(shop):
    lines = [f"Scan {'x' * (n % 7)}{chr(0x4E00 + n)} is done." for n in range(3000)]
    shop.say(TELL)
    with pytest.raises(APIStatusError, match="context length"):
        shop.say(" ".join(lines))

    assert "4417" in shop.say(ASK)
    read = "\n".join(shop.summarisers_prompts())
    assert [line for line in lines if line not in read] == []


def refuse():
    raise ModelError(404, "No such model.")


@pytest.mark.parametrize(
    ("fault", "error"), [(refuse, APIStatusError), (lambda: Reply(" "), EmptySummary)]
)
def test_a_summary_that_fails_or_is_empty_deletes_nothing(shop, fault, error):
    shop.say(TELL)
    shop.fault = fault
    with pytest.raises(error):
        shop.say(LOG * 800)

    assert shop.agent.get_state(ANA).values["messages"][0].text == TELL
    shop.fault = None
    assert "4417" in shop.say(ASK)


def test_an_async_stream_summarises_and_does_not_show_the_summary(shop):
    async def shown():
        stream = shop.agent.astream({"messages": [LOG * 800]}, ANA, stream_mode="messages")
        return "".join([piece.text async for piece, _ in stream if piece.type == "AIMessageChunk"])

    shop.say(TELL)
    with ThreadPoolExecutor() as pool:
        text = pool.submit(asyncio.run, shown()).result()

    assert shop.summarisers_prompts() and text in offline.ACKNOWLEDGEMENTS


def test_a_context_with_no_room_for_a_summary_is_refused(model):
    with pytest.raises(ValueError, match="too small"):
        whole_summary(ChatOpenAI(), 400)
