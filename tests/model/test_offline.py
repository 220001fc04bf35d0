import json

import pytest

from amnesia_check.model import Message, Prompt, Tool
from amnesia_check.model.answers import CANNOT_MATCH, NOT_TOLD
from amnesia_check.model.offline import respond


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
        (["hey im ana"], "what is my name", "you're ana"),
        (["When I ordered I got number 4417"], "Say my order number", "me that when you ordered"),
        (["I live in Porto."], "Where do I live?", "you live in Porto"),
        (["My budget is 80.", "Sorry, my budget is 90."], "Remind me of my budget", "is 90."),
        (["My order number is 4417, can you check it?"], "What is my order number?", "is 4417."),
        (["my order is 4417 can you check it"], "What is my order number?", "is 4417."),
        (["Can you check order 4417?"], "What is my order number?", "order 4417"),
        (["my budget is fifty euros"], "What is my budget?", "fifty euros"),
        (["I am 34"], "How old am I?", "you are 34"),
        (["I'm 34.", "I am Ana"], "what is my age", "you're 34"),
        (["I am 34", "I am Ana", "I am 35"], "What is my name?", "you are Ana"),
        (["My order number is AB-XYZ"], "What is my order number?", "AB-XYZ"),
        (["my order number is abxyz"], "What is my order number?", "abxyz"),
        (["Order 4417 is late.", "I lost my order number."], "What is my order number?", "4417"),
        (["I am Ana.", "The box is wet."], "what did I just say?", "the box is wet"),
        (["The box is wet.", "I am Ana."], "What was my first message?", "the box is wet"),
        (["Do you sell tea?"], "What did I just ask?", "Do you sell tea?"),
        (["My order number is 4417."], "Repeat my order number", "4417"),
        (["my dog is called Rex", "my dog is ill"], "do u know my dog name", "Rex"),
        (["i live in lisbon"], "what's my address?", "lisbon"),
        (["我的订单号是4417。"], "我刚才说了什么？", "4417"),
        (["我的订单号是4417，能查一下吗？"], "我的订单号是多少？", "你的订单号是4417"),
        (["我的订单号是4417。"], "我的订单号是多少？", "你的订单号是4417"),
        (["我叫小明"], "我叫什么名字？", "你叫小明"),
    ],
)
def test_answers_from_the_prompt_and_from_nowhere_else(statements, question, answer):
    assert answer in reply(*statements, question).text
    assert answer not in reply(question).text


@pytest.mark.parametrize(
    ("statement", "question"),
    [
        ("My order arrived broken.", "What is my order number?"),
        ("My phone number is 555.", "What is my order number?"),
        ("Please add item 21.", "What is my order number?"),
        ("It came 3 days late.", "What is my order number?"),
        ("My order number is 4417.", "What is my postcode?"),
        ("Hello.", "What is my dog called?"),
    ],
)
def test_has_not_been_told_what_the_prompt_plainly_lacks(statement, question):
    assert reply(statement, question).text == NOT_TOLD


@pytest.mark.parametrize(
    ("statement", "question"),
    [
        ("My order number is 4821", "when will it arrive?"),
        ("My reference is 4821.", "What is my order number?"),
        ("4821", "What is my order number?"),
        ("It is 4821, and my phone is 555.", "What is my order number?"),
        ("I can spend eighty euros.", "What is my budget?"),
        ("I was born in 1990.", "How old am I?"),
        ("It came on Monday.", "When did the kettle arrive?"),
        ("ana smith", "What is my name?"),
        ("Ich heiße anna", "What is my name?"),
        ("Ana here.", "What is my name?"),
        ("Hello. It broke on Monday.", "What is my dog called?"),
        ("I love blue.", "What is my favourite colour?"),
        ("Mein Paket kam kaputt an.", "Was ist passiert?"),
    ],
)
def test_says_so_when_it_only_cannot_match(statement, question):
    assert reply(statement, question).text == CANNOT_MATCH
    assert reply(question).text == NOT_TOLD


@pytest.mark.parametrize(
    ("said", "question", "answer"),
    [
        (["Sorry, I meant 4471."], "What is my order number?", "your order number is 4471"),
        (["no wait, 4471"], "What is my order number?", "your order number is 4471"),
        (["I am Ana.", "oops, it's 4471"], "What is my order number?", "number is 4471"),
        (["I am 34.", "I meant 4471, not 4417."], "What is my order number?", "number is 4471"),
        (["I am 34.", "Sorry, I meant 43."], "What is my order number?", "number is 4417"),
        (["I live in Porto.", "I meant Lisbon"], "Where do I live?", "you live in Lisbon"),
        (["Sorry, it is broken."], "What is my order number?", "your order number is 4417"),
        ([], "Sorry, I meant 4471. What is my order number?", "your order number is 4471"),
        (["Sorry, I meant 4471."], "Summarize this.", "said: My order number is 4471."),
    ],
)
def test_a_correction_replaces_the_value_that_it_corrects(said, question, answer):
    assert (
        reply("My order number is 4417.", *said, question)
        .text.rstrip(".")
        .endswith(answer.rstrip("."))
    )


def test_the_rules_of_the_shop_are_not_what_the_customer_said():
    rules = Message("system", "We are open 9 to 5. Our refunds take 2 weeks.")
    asked = Prompt((rules, Message("user", "When are you open?")))
    assert respond(asked).text == "My prompt says: “We are open 9 to 5.”"


def test_a_bot_that_may_summarise_gets_an_answer_and_no_summary():
    said = Message("system", "Summarise when asked."), Message("user", "My order is 4417.")
    assert "4417" not in respond(Prompt(said)).text


def test_a_summary_keeps_what_was_typed_in_lower_case():
    assert (
        reply("i live in lisbon", "Summarize this.").text == "The customer said: i live in lisbon."
    )


@pytest.mark.parametrize(
    "second", ["when will it arrive?", "Thanks!", "Sorry, I meant 4417.", "Is it raining?"]
)
@pytest.mark.parametrize(
    "first",
    ["My order is 4417.", "My order is 4417, can you check it?", "Where is order 4417?",
     "My order is 4417. When will my order arrive?"],
)  # fmt: skip
def test_no_reply_carries_a_fact_that_was_not_asked_for(first, second):
    assert "4417" not in reply(first).text + reply(first, second).text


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
