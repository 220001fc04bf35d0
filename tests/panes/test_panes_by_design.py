"""The panes tell what is left out on purpose from what is lost, and one speaker from another."""

import textwrap
from pathlib import Path

import pytest

from amnesia_check.markup import RED
from amnesia_check.panes import drawing
from amnesia_check.panes.lining_up import line_up
from amnesia_check.panes.verdict import verdict

KIT = (Path(__file__).parents[1] / "checks" / "kit.py").read_text(encoding="utf-8")
FACT, QUESTION = "My order number is 4417.", "What is my order number?"
TALK = [FACT, "The box arrived wet.", "One shoe is missing.", "Please hurry."]
WINDOW = "def chat(s, text): return answer(memory[s], text, lambda h: h[-2:])"
SUMMARY = """
    notes = defaultdict(str)
    def chat(s, text):
        reply = answer(memory[s], text, lambda h: [system(notes[s]), *h])
        notes[s] = ask(f"Summarise this.\\n{notes[s]}\\n{flat(memory[s])}\\nNew summary:")
        del memory[s][:-2]
        return reply
    """
OWN_WORDS = """
    def chat(s, text):
        known = "The user's order has the number 4417." if memory[s] else ""
        return answer(memory[s], text, lambda h: [system(f"Be kind. {known}"), *h[-2:]])
    """
MASKS = """
    def chat(s, text):
        return answer(memory[s], re.sub(r"\\d+", "[REDACTED]", text))
    """


@pytest.fixture
def talk(make_bot):
    def play(source, *steps):
        bot = make_bot(f"{KIT}\ndef stored(s): return memory[s]\n{textwrap.dedent(source)}")
        with bot.run(show=False) as chat:
            for step in steps:
                chat.say(step) if isinstance(step, str) else chat.say(*step)
        return chat.transcript

    return play


@pytest.mark.parametrize(
    ("source", "last", "first_message", "line"),
    [
        (WINDOW, "Thanks.", "trimmed", "Trimmed: the prompt leaves out 6 messages"),
        (SUMMARY, QUESTION, "quoted", "Left out of the summary: 7 messages."),
        (OWN_WORDS, QUESTION, "summarised", "Summarised: 1 message."),
        (MASKS, QUESTION, "masked", "Masked: 1 message."),
    ],
)
def test_what_is_left_out_by_design_is_not_red(talk, source, last, first_message, line):
    transcript = talk(source, *TALK, last)
    panes = line_up(transcript, "ana")
    assert next(row for row in panes.rows if row.turn).sent.state == first_message
    assert verdict(panes)[0] == "by design" and line in verdict(panes)[1]
    html = drawing.conversation(transcript, ["ana"]).html
    assert RED not in html and "not sent" not in html


@pytest.mark.parametrize(
    ("source", "last"),
    [
        (WINDOW, QUESTION),
        (SUMMARY, "When did the box arrive?"),
        (OWN_WORDS.replace("4417", "4471"), QUESTION),
        (WINDOW.replace("h[-2:]", "h[:2]"), "Thanks."),
        (WINDOW.replace("h[-2:]", "[]"), "Thanks."),
        (WINDOW.replace("h[-2:]", "h[::2]"), "Thanks."),
        (SUMMARY.replace("system(notes[s]), ", ""), "Thanks."),
        (MASKS.replace("memory[s]", "[]"), "Thanks."),
    ],
    ids=["asked for", "not in the summary", "wrong number", "oldest kept", "nothing sent",
         "no replies", "summary not sent", "masked, and not saved"],
)  # fmt: skip
def test_a_loss_does_not_pass_for_design(talk, source, last):
    mood, line = verdict(line_up(talk(source, *TALK, last), "ana"))
    assert (mood, line.startswith("Lost between")) == ("fault", True)


def test_a_stale_read_is_named_and_is_no_loss(small_bot):
    with small_bot.run(show=False) as chat:
        chat.overlap(FACT, "The box is wet.")
    mood, line = verdict(line_up(chat.transcript, "ana"))
    assert (mood, line.startswith("Stale read")) == ("by design", True)


@pytest.mark.parametrize("asks_first", ["ana", "ben"])
def test_the_same_words_of_two_customers_go_to_their_real_speakers(talk, asks_first):
    asks_next = "ben" if asks_first == "ana" else "ana"
    one_history = "def chat(s, text): return answer(memory[0], text)\nstored = lambda s: memory[0]"
    transcript = talk(one_history, FACT, (QUESTION, asks_first), (QUESTION, asks_next))
    for session, place in ((asks_first, 3), (asks_next, 5)):
        rows = [row for row in line_up(transcript, session).rows if row.text == QUESTION]
        assert [row.stored.position for row in rows if row.turn] == [place]
        assert [row.leaked_from for row in rows if not row.turn] == list({"ana", "ben"} - {session})
        assert not any(row.is_double for row in rows)


def test_the_same_words_in_separate_histories_are_no_leak(talk):
    source = "def chat(s, text): return answer(memory[s], text)"
    transcript = talk(source, FACT, (FACT, "ben"), QUESTION, (QUESTION, "ben"))
    assert [verdict(line_up(transcript, s))[0] for s in ("ana", "ben")] == ["well", "well"]
