import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

import strict_model
from amnesia_check.model import Endpoint, ModelError, Reply, offline
from amnesia_check.model.refusals import Rules
from token_budget import OverBudget
from whole_summary import whole_summary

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


def test_a_paste_larger_than_the_context_fails_its_own_turn_only(shop):
    shop.say(TELL)
    with pytest.raises(OverBudget):
        shop.say(LOG * 3000)

    assert shop.summarisers_prompts() == []
    assert "4417" in shop.say(ASK)


def test_a_thread_from_before_is_read_in_pieces_and_no_sentence_is_cut(shop):
    lines = [f"Scan {'x' * (n % 7)}{chr(0x4E00 + n)} is done." for n in range(3000)]
    old = [
        (role, " ".join(lines[n : n + 50]))
        for n, role in zip(range(0, 3000, 50), cycle(["ai", "user"]))
    ]
    shop.agent.invoke({"messages": [TELL, *old, ASK]}, ANA)

    seen = "\n".join(prompt.text for prompt in shop.provider.prompts)
    assert len(shop.summarisers_prompts()) > 2 and TELL in shop.provider.prompts[-1].text
    assert [line for line in lines if line not in seen] == []


def refuse():
    raise ModelError(404, "No such model.")


@pytest.mark.parametrize(
    "fault",
    [refuse, lambda: Reply(" "), lambda: Reply("The customer's ord", finish_reason="length")],
    ids=["fails", "is empty", "is cut off"],
)
def test_a_bad_summary_is_not_kept_and_the_next_turn_makes_another(shop, fault, caplog):
    shop.say(TELL)
    shop.say(LOG * 500)
    shop.fault = fault
    assert shop.say(LOG * 600) in offline.ACKNOWLEDGEMENTS

    assert "only trimmed" in caplog.text and "customer's ord" not in str(shop.agent.get_state(ANA))
    shop.fault = None
    assert "4417" in shop.say(ASK)


def test_claude_passes_50_turns_and_gets_its_thinking_back_within_a_turn(model):
    def get_price(product: str) -> str:
        """Today's price."""
        return f"{product} price 49 euros"

    llm = ChatAnthropic(model="claude-fable-5")
    middleware = [whole_summary(llm, CONTEXT)]
    agent = create_agent(llm, [get_price], middleware=middleware, checkpointer=InMemorySaver())
    with strict_model.claude_thinks() as returned:
        for n in range(50):
            question = {"messages": [f"{LOG * 30} What is the price of the kettle?"]}
            list(agent.stream(question, ANA, stream_mode="messages" if n % 2 else "values"))

    assert any(prompt.text.startswith("Summarise") for prompt in model.prompts)
    assert returned.count(1) >= 48  # a summary in the middle of a turn changes its prompt


def test_an_async_stream_summarises_and_does_not_show_the_summary(shop):
    async def shown():
        stream = shop.agent.astream({"messages": [LOG * 800]}, ANA, stream_mode="messages")
        return "".join([piece.text async for piece, _ in stream if piece.type == "AIMessageChunk"])

    shop.say(f"{TELL} {LOG * 400}")
    with ThreadPoolExecutor() as pool:
        text = pool.submit(asyncio.run, shown()).result()

    assert shop.summarisers_prompts() and text in offline.ACKNOWLEDGEMENTS
