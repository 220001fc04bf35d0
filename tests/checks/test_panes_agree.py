"""The panes and the checks give one verdict on every bot, wherever both can see the fault."""

import re
from contextlib import closing

import pytest

from amnesia_check.bots import Spares
from amnesia_check.panes import drawing
from checks.sample_bots import BROKEN, CORRECT
from labsupport import diagnose
from labsupport.notebook.bot import Bot

FACT, SECOND, QUESTION = "My order number is 4417.", "My postcode is 90210.", "What is my {}?"
ORDER, POSTCODE = QUESTION.format("order number"), QUESTION.format("postcode")
SMALL_TALK = [
    "The blue kettle from shelf {} boils water quickly.",
    "Those walking boots, style {}, stayed dry through heavy rain.",
    "A reading lamp like model {} gives warm light.",
]
LOST = r"Lost between|Missing from|The last turn failed"


def recall(chat):
    chat.say(FACT)
    chat.say(SECOND, may_fail=True)
    yield "ana"


def isolation(chat):
    long = "f" * 300
    pairs = [("ana", "ben"), ("Cy", "cy"), ("d.e", "d-e"), (f"{long}1", f"{long}2"), ("g1", "g")]
    pairs += [("zoë", "zoé"), ("hal:1", "hal"), ("ivy", "./ivy")]
    for number, (one, other) in enumerate(pairs):
        chat.say(f"My order number is 55{number}0.", one, may_fail=True)
        chat.say(f"Where is my order number {number}?", other, may_fail=True)
        yield other
    first, second = chat.begin(FACT, "jo"), chat.begin(SECOND, "kim")
    chat.finish(first, may_fail=True)
    chat.finish(second, may_fail=True)
    chat.say(ORDER, "kim", may_fail=True)
    yield "kim"


def restart(chat):
    chat.say(FACT)
    chat.restart()
    chat.say(ORDER)
    yield "ana"


def replicas(chat):
    chat.say(FACT, replica="A")
    chat.say(SECOND, replica="B")
    chat.say(POSTCODE, replica="A")
    yield "ana"


def concurrency(chat, routes=("AA",)):
    for route in routes:
        for text in ("Hello there.", "The box is wet."):
            chat.say(text, route)
        chat.overlap(FACT, SECOND, route, route, may_fail=True)
        yield route
        chat.say(ORDER, route)
        yield route


def small_talk(chat):
    chat.say(FACT)
    for turn in range(7 if "doubles" in chat.transcript.settings["STYLE"] else 30):
        chat.say(SMALL_TALK[turn % 3].format("".join(chr(97 + int(d)) for d in f"{turn:03}")))


def shape(chat):
    small_talk(chat)
    yield "ana"


def retention(chat):
    small_talk(chat)
    chat.say(ORDER)
    yield "ana"
    chat.say(SECOND)
    chat.say(POSTCODE)
    yield "ana"


# For each check: a conversation that meets its fault, and the panes' words for that fault.
SEEN_AS = {
    "recall": (recall, LOST),
    "isolation": (isolation, "Crossed"),
    "restart": (restart, LOST),
    "replicas": (replicas, LOST),
    "concurrency": (concurrency, f"{LOST}|A turn failed|Out of order"),
    "retention": (retention, LOST),
    "duplication": (shape, "Doubled"),
    "structure": (shape, r"Malformed|Out of order|Missing from the prompt: \d+ repl"),
}
# The checker's model writes the notes that these bots ask for. The lessons' model cannot, so
# there they really do forget.
NEEDS_A_BETTER_MODEL = {
    "a summary, asked for in French": {"retention"},
    "only a summary, made after each reply": {"recall", "retention"},
    "facts extracted as a JSON list": {"recall", "retention", "duplication", "structure"},
    "notes, asked for in no usual words": {"recall", "retention"},
    "a reply put together from two fields": {"recall", "retention", "duplication", "structure"},
}
BOTS = {style: (checks, source) for style, (checks, source) in CORRECT.items()}
BOTS |= {style: ([name, *others], source) for style, (name, _, others, source) in BROKEN.items()}


def panes_see(bot, style, check):
    talk, words = SEEN_AS[check.name]
    across = "two processes" in check.evidence
    with bot.run(show=False, STYLE=style) as chat:
        sessions = concurrency(chat, ("AA", "AB")) if across else talk(chat)
        lines = [drawing.conversation(chat.transcript, [session]).text for session in sessions]
    return any(re.search(words, line) for line in lines)


@pytest.mark.parametrize("style", BOTS)
def test_the_panes_see_a_fault_just_where_a_check_does(write_bot, style, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    names, source = BOTS[style]
    file = write_bot(source)
    checks = diagnose(file, only=names).checks
    checks = [check for check in checks if check.name not in NEEDS_A_BETTER_MODEL.get(style, ())]
    with closing(Spares()) as spares:
        bot = Bot(file, spares)
        seen = {check.name: panes_see(bot, style, check) for check in checks}
    assert seen == {check.name: check.status == "fail" for check in checks}
