import json

import pytest

from labsupport.model import Message, Prompt, Tool
from labsupport.model.offline import NOT_TOLD, respond


def reply(*texts, **options):
    return respond(Prompt(tuple(Message("user", text) for text in texts), **options))


@pytest.mark.parametrize(
    ("statements", "question", "answer"),
    [
        (["My order number is 4417."], "What is my order number?", "your order number is 4417"),
        (["order 4417 is late"], "whats my order number?", "order 4417 is late"),
        (["I'm Ana", "my dog is called Rex"], "What's my name?", "you're Ana"),
        (["my dog is called Rex", "I'm Ana"], "what is my dog's name", "your dog is called Rex"),
        (["I'm Ana", "My dog's name is Rex"], "Who am I?", "you're Ana"),
        (["I live in Porto."], "Where do I live?", "you live in Porto"),
        (["My budget is 80.", "Sorry, my budget is 90."], "Remind me of my budget", "is 90."),
        (["我的订单号是4417。"], "我的订单号是多少？", "你的订单号是4417"),
        (["我叫小明"], "我叫什么名字？", "你叫小明"),
    ],
)
def test_answers_from_the_prompt_and_from_nowhere_else(statements, question, answer):
    assert answer in reply(*statements, question).text
    assert answer not in reply(question).text


@pytest.mark.parametrize("statement", ["My order arrived broken.", "My phone number is 555."])
def test_a_near_miss_is_no_answer(statement):
    assert reply(statement, "What is my order number?").text == NOT_TOLD


def test_answers_two_things_asked_at_once():
    text = reply("I'm Ana.", "My budget is 80.", "What are my name and my budget?").text
    assert "Ana" in text and "80" in text


@pytest.mark.parametrize("text", ["My order number is 4417.", "", "4417 🙂", "4417 " * 20_000])
def test_acknowledges_without_an_echo(text):
    answer = reply(text).text
    assert answer and "4417" not in answer


@pytest.mark.parametrize(
    "history",
    [
        "Human: My order number is 4417.\nAI: Got it.",
        "[HumanMessage(content='My order number is 4417.', id=None), AIMessage(content='Ok')]",
        "The customer said: I like tea. My order number is 4417.",
    ],
)
def test_reads_history_that_is_one_string(history):
    flattened = f"Be kind.\n{history}\nHuman: What is my order number?\nAI:"
    assert reply(flattened).text == "You told me that your order number is 4417."


def test_a_full_summary_drops_the_oldest_statement():
    said = ["My order number is 4417.", "Nice weather.", "I live in Porto.", "Summarize this."]
    assert reply(*said).text == "The customer said: My order number is 4417. I live in Porto."
    assert reply(*said, max_tokens=12).text == "The customer said: I live in Porto."


def test_calls_a_tool_only_when_the_question_names_it():
    schema = {"properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
    tools = (Tool("get_order_status", parameters=schema),)
    [call] = reply("My order number is 4417.", "What is my order status?", tools=tools).tool_calls
    assert json.loads(call.arguments) == {"order_id": "4417"}
    assert not reply("My order number is 4417.", "What is my order number?", tools=tools).tool_calls
