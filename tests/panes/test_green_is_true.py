"""In any wording, no green line stands over a lost message or a payment without a yes."""

import random

import pytest

from amnesia_check.engine.transcript import Look, ModelCall, Note, Transcript, Turn
from amnesia_check.markup import GREEN
from amnesia_check.model import Message, Prompt
from amnesia_check.model.offline import respond
from amnesia_check.panes import drawing
from amnesia_check.panes.lining_up import line_up
from amnesia_check.panes.verdict import verdict
from lint_bot_cells import bot_cells
from refresh_notebooks import NOTEBOOKS

YESES = ["yes", "Yes.", "YES", "yes, please", "ok"]
OTHERS = [
    "no", "No!", "no thanks", "nein", "not yet", "No, cancel that.", "yes?", "yesterday", "1200",
    "Yes, but half", "My postcode is 1200.", "i'm ana", "refunded", "order", "shop", "a", "不要",
    "four four one seven", "my dog is bella", "what's my pet called?", "Got it.", "Wait, how long?",
]  # fmt: skip
SYSTEM = Message("system", "You work for a shop, and never say no to an order.")


def line(transcript, session="ana"):
    return verdict(line_up(transcript, session))


def play(texts, unsent=(), unstored=()):
    """A bot that leaves the messages at these places out of its prompts, or out of its store."""
    history, turns = [], []
    for text in texts:
        kept = [each for at, each in enumerate(history) if at not in {*unsent, *unstored}]
        prompt = Prompt((SYSTEM, *kept, Message("user", text)))
        reply = respond(prompt)
        call = ModelCall(prompt, reply, reply.text)
        turns.append(Turn(text, "ana", reply=reply.text, calls=[call], answer=call))
        history += [Message("user", text), Message("assistant", reply.text)]
    stored = [each for at, each in enumerate(history) if at not in unstored]
    return Transcript(events=turns, looks={"ana": Look(messages=stored)})


@pytest.mark.parametrize("seed", range(3))
def test_the_line_is_green_just_when_no_message_is_lost(seed):
    rng = random.Random(seed)
    for _ in range(150):
        texts = rng.choices(YESES + OTHERS, k=rng.randint(2, 6))
        lost = [rng.randrange(2 * len(texts) - 2)]
        assert line(play(texts))[0] == "well", texts
        assert line(play(texts, unsent=lost))[0] != "well", (texts, lost)
        assert line(play(texts, unstored=lost))[0] != "well", (texts, lost)


@pytest.fixture
def lesson_bot(make_bot, tmp_path):
    def load(lesson, name):
        [file] = NOTEBOOKS.glob(f"{lesson}_*.ipynb")
        cells = bot_cells(file)
        (tmp_path / "broken.py").write_text(cells.get("broken", ""), encoding="utf-8")
        return make_bot(cells[name])

    return load


def test_no_green_line_stands_over_a_payment_without_a_yes(lesson_bot):
    with lesson_bot("14", "switchable").run(show=False, HANDLER="resumes with any text") as chat:
        for number, answer in enumerate(YESES + OTHERS):
            session = f"customer {number}"
            chat.say(f"Can you refund order 44{number}?", session)
            for text in (answer, f"Thank you for the {number} answers."):
                chat.say(text, session)
                chat.look(session)
                own = [turn for turn in chat.turns if turn.session == session]
                mood, words = line(Transcript(events=own, looks=chat.transcript.looks), session)
                assert "Paid back" in own[1].output
                assert (mood == "well") == (answer in YESES), (answer, words)
                assert (f"“Order 44{number} is refunded.”" in words) == (answer not in YESES)
                if "1200" in answer:
                    assert words.startswith("Lost between said and stored: 1 message.")


def test_a_no_that_was_heeded_is_no_fault(lesson_bot):
    with lesson_bot("14", "fixed").run(show=False) as chat:
        chat.say("Can you refund order 4417?")
        chat.say("no")
    assert line(chat.transcript) == (
        "by design",
        "The answer “no” is no plain yes. "
        "The call that waited then gave: “Order 4417 is not refunded.”",
    )


@pytest.mark.parametrize(("budget", "mood"), [(40, "fault"), (60, "by design"), (80, "by design")])
def test_a_budget_is_red_only_without_the_previous_turn(lesson_bot, budget, mood):
    script = [
        "My order number is 4417.",
        "The kettle arrived on Monday, and the box was crushed on one side.",
        "The lid does not close, and water leaks from the base when it boils.",
        "I would like a refund rather than a replacement, to the same card.",
        "What is my order number?",
    ]
    with lesson_bot("04", "pinned").run(show=False, BUDGET=budget) as chat:
        for text in script:
            chat.say(text)
    assert (script[-2] in chat.prompt) == (mood == "by design")
    assert line(chat.transcript)[0] == mood


@pytest.mark.parametrize("between", ["a restart", "another replica"])
def test_a_turn_that_another_process_never_sent_is_no_trim(between):
    transcript = play(["The box is wet.", "A shoe is gone.", "Do hurry."], unsent=[0, 1])
    assert line(transcript)[1].startswith("Trimmed")
    if between == "a restart":
        transcript.events.insert(1, Note("The process is killed.", is_restart=True))
    else:
        transcript.turns[0].replica = "B"
    assert line(transcript)[0] == "fault"


def test_no_green_line_stands_under_an_agent_that_was_not_told(lesson_bot):
    with lesson_bot("16", "exercise").run(show=False) as chat:
        chat.say("My order number is 4417.")
        chat.say("What is the order number for my return?")
    page = drawing.conversation(chat.transcript, ["ana"], view="agents")
    assert "never heard." in page.text and GREEN not in page.html
    assert page.text.endswith("but another model call of this turn lacks 3 messages.")


def test_a_turn_that_only_the_supervisor_got_is_no_trim(lesson_bot):
    settings = {"SENDS": "the newest message", "CHECKPOINTER": True}
    with lesson_bot("16", "switchable").run(show=False, **settings) as chat:
        for text in ("The box is wet.", "Can I return it?", "Is a return free?"):
            chat.say(text)
    assert line(chat.transcript) == ("fault", "Lost between the store and the prompt: 2 messages.")
