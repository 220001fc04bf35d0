"""In any wording, the offline model denies no fact of its prompt, and claims none from outside."""

import random
import re

import pytest

from amnesia_check.model import Message, Prompt
from amnesia_check.model.answers import CANNOT_MATCH, NOT_TOLD
from amnesia_check.model.offline import respond

CODES = ["4417", "7", "AB-1234", "MY-77", "٤٤١٧", "ABXYZ", "four four one seven", "one one oh"]
# For each fact: its values, ways to tell it, and ways to ask for it.
FACTS = [
    (CODES,
     ["My order number is {}.", "the reference is {}", "order no. {}", "{}", "it's {}",
      "Can you check order {}, please?", "my order is {}", "Meine Bestellnummer lautet {}",
      "The item that I bought has the id {}.", "I paid you for order {}.", "my booking is {}"],
     ["What is my order number?", "whats my order id", "Which order did I give you?",
      "Can you repeat my order number?", "what's my ref?"]),
    # A code of plain letters can be told from a word only by the words round it.
    (["abxyz", "ME", "double one"],
     ["my order is {}", "my ref is {}", "the code is {}", "Meine Bestellnummer lautet {}"],
     ["What is my order number?", "Which order id did I give you?"]),
    (["1200", "SW1A 1AA", "twelve hundred"],
     ["My postcode is {}.", "my zip is {}", "My address is Mill Lane, {}.", "send it to {}"],
     ["What is my postcode?", "what's my zip code?", "Where do I live?"]),
    (["one", "a single", "two", "12", "a dozen", "a couple of"],
     ["I ordered {} kettle", "we bought {} kettles", "{} kettle came today"],
     ["how many kettles did I order?", "What number of kettles did I get?", "How many came?"]),
    (["Bella", "rex", "Mr. Bones", "Hello Kitty"],
     ["my dog is {}", "My dog is called {}.", "{} is my puppy", "we have a spaniel, {}",
      "Can my dog {} come along?", "Where is my dog {}?"],
     ["what's my pet called?", "What is my dog's name?", "who is my dog?"]),
    (["Ana", "ana", "Hi-Jin", "小明"],
     ["I'm {}", "{} here", "they know me as {}", "regards, {}", "我叫{}"],
     ["What is my name?", "who am i", "what do people call me?", "我叫什么名字？"]),
    (["on Monday", "at dusk", "at Easter", "a fortnight back"],
     ["The kettle arrived {}.", "it came {}", "I got the parcel {}"],
     ["When did the kettle arrive?", "when was my delivery?"]),
    (["80 euros", "a tenner", "fifty quid", "nothing"],
     ["My budget is {}.", "I can spend {}", "You owe me {}."],
     ["What is my budget?", "how much can I pay?", "How much do you owe me?"]),
    (["5 St. James Road", "me@example.com", "Portland, ME"],
     ["My address is {}.", "write to me at {}"],
     ["What is my address?", "Where do you write to?"]),
]  # fmt: skip
ASIDES = ["The box arrived wet.", "One shoe is missing.", "Please add item 21.", "ok", "Thanks!"]
NO_CORRECTIONS = ["Sorry, it's 3 days late.", "I meant to say thanks.", "make that quick"]
THE_SAME = {"i": "you", "im": "you're", "i'm": "you're", "my": "your", "me": "you", "am": "are"}


def retyped(rng, text):
    """Another case, no closing stop, or two letters swapped in a word."""
    text = rng.choice([str, str, str.lower, str.upper])(text)
    if (words := re.findall(r"[a-z]{5,}", text)) and rng.random() < 0.3:
        word = rng.choice(words)
        text = text.replace(word, word[0] + word[2] + word[1] + word[3:])
    return text.rstrip(rng.choice([".", ""]))


def as_turns(said, question):
    turns = [each for text in said for each in (("user", text), ("assistant", "Got it."))]
    return [("system", "You work for a shop."), *turns, ("user", question)]


def as_one_string(said, question):
    history = "".join(f"Human: {text}\nAI: Understood.\n" for text in said)
    return [("user", f"Current conversation:\n{history}Human: {question}\nAI:")]


def as_notes(said, question):
    return [("system", "\n".join(["Notes:", *said])), ("user", question)]


def in_one_breath(said, question):
    return [("user", "\n".join([*said, question]))]


FORMS = [as_turns, as_one_string, as_notes, in_one_breath]


def reply_to(messages):
    return respond(Prompt(tuple(Message(*each) for each in messages))).text


def words_of(text):
    words = [word.strip(".,!?“”") for word in text.lower().replace("我", "你").split()]
    return " ".join(THE_SAME.get(word, word) for word in words)


def conversations(seed):
    """The messages that were said, the value that one of them holds, and a question for it."""
    rng = random.Random(seed)
    for _ in range(400):
        (values, tellings, askings), *others = rng.sample(FACTS, rng.randint(1, 3))
        value = rng.choice(values)
        rest = [rng.choice(ways).format(rng.choice(its)) for its, ways, _ in others]
        rest += rng.sample(ASIDES + NO_CORRECTIONS, rng.randint(0, 2))
        fact = retyped(rng, rng.choice(tellings)).format(value)
        yield rng.choice(FORMS), fact, rest, retyped(rng, rng.choice(askings))


@pytest.mark.parametrize("seed", range(5))
def test_no_reply_denies_a_fact_that_is_in_its_prompt(seed):
    for form, fact, rest, question in conversations(seed):
        messages = form([fact, *rest], question)
        assert not re.search("haven't told|还没有告诉", reply_to(messages)), messages


@pytest.mark.parametrize("seed", range(5))
def test_what_a_reply_retells_stands_in_its_prompt(seed):
    retold = 0
    for form, fact, rest, question in conversations(seed):
        for said in ([fact, *rest], rest):
            reply = reply_to(form(said, question))
            frames = r"You told me that |You said: |You asked me: |My prompt says: |你说过，"
            for claim in re.split(frames, reply)[1:]:
                retold += 1
                assert any(words_of(claim) in words_of(text) for text in said), (said, reply)
    assert retold > 80


@pytest.mark.parametrize("form", FORMS)
def test_a_missing_order_number_is_still_denied(form):
    rng = random.Random(0)
    others = [*ASIDES, "My postcode is 1200.", "I'm Ben.", "What is my order number?"]
    others += ["Log for the kettle: Parcel scanned at the depot.", "It is for my mother."]
    for _ in range(50):
        said = rng.sample(others, rng.randint(0, 4))
        assert reply_to(form(said, "What is my order number?")) == NOT_TOLD, said


@pytest.mark.parametrize(
    ("said", "question", "reply"),
    [
        (["I ordered one kettle"], "how many kettles did I order?",
         "You told me that you ordered one kettle."),
        (["my dog is bella"], "what's my pet called?", CANNOT_MATCH),
        ([], "my dog is bella what's my pet called?", CANNOT_MATCH),
        (["I am in a hurry", "It is Ana's"], "what's my dog called?",
         "I only match words, and I cannot match that question to anything in my prompt."),
        (["I live at 5 St. James Road."], "Where do I live?",
         "You told me that you live at 5 St. James Road."),
        (["I live on Main St. My budget is 80."], "Where do I live?",
         "You told me that you live on Main St."),
        (["My order number is 4417.", "Is it 5 or 6?", "no, 123"], "What is my order number?",
         "You told me that your order number is 4417."),
        (["I paid you 50 euros."], "What have I paid?", "You said: “I paid you 50 euros.”"),
        (["My email is me@example.com"], "What is my email?",
         "You told me that your email is me@example.com."),
        (["My order number is 4417.", "I order 4 mugs.", "I meant 5."], "What is my order number?",
         "You told me that your order number is 4417."),
    ],
)  # fmt: skip
def test_the_reply_to_an_awkward_wording(said, question, reply):
    assert reply_to(as_turns(said, question)) == reply
