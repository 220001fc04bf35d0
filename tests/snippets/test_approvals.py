from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import interrupt

from amnesia_check.model import Endpoint, Reply, ToolCall
from amnesia_check.model.refusals import unpaired
from approvals import send
from one_turn import NO_RESULT

REFUND, ANA = "Can you refund order 4417?", {"configurable": {"thread_id": "ana"}}


class Shop:
    """Each turn gets a new agent and connection, as on another replica."""

    def __init__(self, file):
        self.file, self.paid, self.failure, self.url = file, [], None, None

    def say(self, text, thread="ana"):
        def refund(order_id: int) -> str:
            """Refund an order."""
            if order_id > 9 and not interrupt(f"Refund order {order_id}?"):
                return "Declined."
            self.paid.append(order_id)
            if self.failure:
                raise self.failure
            return f"Order {order_id} is refunded."

        with SqliteSaver.from_conn_string(self.file) as saver:
            agent = create_agent(ChatOpenAI(base_url=self.url), [refund], checkpointer=saver)
            return send(agent, thread, text)


@pytest.fixture
def shop(model, tmp_path):
    yield Shop(str(tmp_path / "threads.db"))
    assert not any(unpaired(prompt.messages) for prompt in model.prompts)


@pytest.mark.parametrize(
    ("answer", "paid", "in_prompt"),
    [
        ("yes", [4417], "is refunded"),
        (" Yes, please!\n", [4417], "is refunded"),
        ("No.", [], "Declined."),
        ("Yes, but only half.", [], "only half"),
        ("Yesterday it broke.", [], "Yesterday"),
    ],
)
def test_only_a_yes_pays_and_only_once(shop, model, answer, paid, in_prompt):
    assert shop.say(REFUND) == "Refund order 4417?"
    shop.say("yes", thread="ben")
    assert shop.paid == []
    shop.say(answer)
    shop.say("yes")
    assert shop.paid == paid
    assert in_prompt in model.prompts[-1].text and REFUND in model.prompts[-1].text


@pytest.mark.parametrize("failure", [TimeoutError, SystemExit])
@pytest.mark.parametrize("then", ["yes", "no", "Hello?"])
def test_an_approved_tool_that_died_is_not_run_again(shop, model, failure, then):
    shop.say(REFUND)
    shop.failure = failure
    with pytest.raises(failure):
        shop.say("yes")
    shop.failure = None
    shop.say(then)
    assert shop.paid == [4417]
    assert NO_RESULT in model.prompts[-1].text


@pytest.mark.parametrize(("answer", "paid"), [("yes", [1, 20, 30]), ("Hello?", [1])])
def test_calls_that_wait_together_beside_one_that_finished(shop, answer, paid):
    calls = tuple(ToolCall(f"c{n}", "refund", f'{{"order_id": {n}}}') for n in (20, 1, 30))
    with Endpoint(lambda p: Reply("Fine.") if p.messages[1:] else Reply("", calls)) as model:
        shop.url = model.url
        assert shop.say(REFUND) == "Refund order 20?\nRefund order 30?"
        assert shop.say(answer) == "Fine."
    assert sorted(shop.paid) == paid
    assert "Order 1 is refunded." in model.prompts[-1].text
    assert not unpaired(model.prompts[-1].messages)


def test_a_second_question_of_one_tool_is_asked_and_answered(model):
    def refund(order_id: int) -> str:
        """Refund an order."""
        return f"{interrupt('Refund?')} and {interrupt('By card?')}."

    agent = create_agent(ChatOpenAI(), [refund], checkpointer=InMemorySaver())
    replies = [send(agent, "ana", text) for text in (REFUND, "yes", "no")]
    assert replies == ["Refund?", "By card?", "True and False."]


def test_what_it_cannot_answer_is_refused(model):
    with pytest.raises(ValueError, match="not blank"):
        send(create_agent(ChatOpenAI(), checkpointer=InMemorySaver()), " ", REFUND)
    with pytest.raises(ValueError, match="interrupt_before"):
        pausing = create_agent(
            ChatOpenAI(), checkpointer=InMemorySaver(), interrupt_before=["model"]
        )
        send(pausing, "ana", REFUND)
    with pytest.raises(ValueError, match="needs a SQLite or PostgreSQL checkpointer"):
        send(create_agent(ChatOpenAI()), "ana", REFUND)
    assert not model.prompts


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize(("answer", "expected"), [("Yes.", [4417]), ("No.", []), ("Why?", [])])
def test_the_stock_middleware_is_asked_and_answered(model, mode, answer, expected):
    paid = []

    def refund(order_id: int) -> str:
        """Refund an order."""
        paid.append(order_id)
        return "Done."

    asking = HumanInTheLoopMiddleware({"refund": True}, interrupt_mode=mode)
    agent = create_agent(ChatOpenAI(), [refund], middleware=[asking], checkpointer=InMemorySaver())
    assert "4417" in send(agent, "ana", REFUND) and not paid
    send(agent, "ana", answer)
    assert paid == expected and not agent.get_state(ANA).next


def test_two_yeses_at_once_pay_once(shop):
    with ThreadPoolExecutor(2) as pool:
        for number in range(20):
            shop.say(REFUND, thread := f"customer {number}")
            list(pool.map(shop.say, ["yes"] * 2, [thread] * 2))
    assert shop.paid == [4417] * 20


def test_a_call_that_a_stopped_stream_left_is_not_run(model):
    def refund(order_id: int) -> str:
        """Refund an order."""
        return "Done."

    agent = create_agent(ChatOpenAI(), [refund], checkpointer=InMemorySaver())
    pieces = agent.stream({"messages": [("user", REFUND)]}, ANA, stream_mode="messages")
    next(pieces)
    pieces.close()
    assert agent.get_state(ANA).values["messages"][-1].tool_calls
    send(agent, "ana", "Hello.")
    assert [m.text for m in model.prompts[-1].messages] == [REFUND, "", NO_RESULT, "Hello."]


def test_an_approval_on_postgres(model, real_postgres):
    def refund(order_id: int) -> str:
        """Refund an order."""
        return f"The answer is {interrupt('Refund?')}."

    replies = []
    for text in (REFUND, "yes"):
        with PostgresSaver.from_conn_string(real_postgres) as saver:
            saver.setup()
            agent = create_agent(ChatOpenAI(), [refund], checkpointer=saver)
            replies.append(send(agent, "ana", text))
    assert replies == ["Refund?", "The answer is True."]
