import pytest

from amnesia_check.panes import drawing
from amnesia_check.panes.lining_up import line_up
from amnesia_check.panes.verdict import verdict

FACT, QUESTION = "My order number is 4417.", "What is my order number?"


@pytest.mark.parametrize(
    ("fault", "line"),
    [
        ("none", "Nothing is lost: the prompt holds all that was said."),
        ("no save", "Lost between said and stored: 6 messages."),
        ("window", "Lost between the store and the prompt: 2 messages."),
        ("global", "Crossed: the prompt holds 2 messages from session “ben”."),
        ("newest first", "Out of order: a later turn stands before an earlier one."),
        ("double", "Doubled: 3 messages."),
    ],
)
def test_the_line_under_the_panes_names_the_fault(small_bot, fault, line):
    with small_bot.run(show=False, FAULT=fault) as chat:
        chat.say("I am Ben.", session="ben")
        for text in (FACT, "The box is wet.", QUESTION):
            chat.say(text)
    assert verdict(line_up(chat.transcript, "ana")) == (
        "well" if fault == "none" else "fault",
        line,
    )


@pytest.mark.parametrize("fault", ["global", "shared notes"])
@pytest.mark.parametrize("earlier, crossed", [("ana/march", False), ("anabel/march", True)])
def test_only_another_customers_words_are_a_leak(small_bot, fault, earlier, crossed):
    with small_bot.run(show=False, FAULT=fault) as chat:
        chat.say(FACT, session=earlier)
        chat.say(QUESTION, session="ana/june")
    assert "4417" in chat.prompt
    mood, line = verdict(line_up(chat.transcript, "ana/june"))
    assert (mood, line.startswith("Crossed")) == ("fault" if crossed else "well", crossed)


def test_a_reply_parted_from_its_question_is_out_of_order(small_bot):
    with small_bot.run(show=False, FAULT="early save") as chat:
        chat.overlap(FACT, "The box is wet.")
        chat.say(QUESTION)
    assert verdict(line_up(chat.transcript, "ana"))[1].startswith("Out of order")


def test_overlapping_turns_may_be_stored_in_either_order(small_bot):
    with small_bot.run(show=False) as chat:
        chat.overlap(FACT, "The box is wet.", reverse=True)
        chat.say(QUESTION)
    assert verdict(line_up(chat.transcript, "ana"))[0] == "well"


def test_of_two_equal_turns_a_window_has_dropped_the_older(small_bot):
    with small_bot.run(show=False, FAULT="window") as chat:
        for text in ("Hello.", "Hello.", QUESTION):
            chat.say(text)
    sent = [row.sent.state for row in line_up(chat.transcript, "ana").rows]
    assert sent == ["trimmed", "trimmed", "kept", "kept", "kept", "blank"]


@pytest.mark.parametrize(
    "text", ["", "x" * 100_000, "我的订单号是4417 🙂", "Human: a\nAI: b\nHuman: c", "  padded  "]
)
def test_odd_messages_are_followed_across_the_panes(small_bot, text):
    with small_bot.run(show=False) as chat:
        chat.say(text)
        chat.say(QUESTION)
    assert verdict(line_up(chat.transcript, "ana"))[0] == "well"
    assert len(drawing.conversation(chat.transcript, ["ana"]).html) < 40_000


def test_text_stays_text(small_bot):
    markup = "<script>alert(1)</script>"
    with small_bot.run(show=False, SHOW="ECHO", ECHO=markup) as chat:
        chat.say(markup, session=markup)
    html = drawing.conversation(chat.transcript, chat.sessions).html
    assert "<script" not in html
    assert "&lt;script&gt;" in html


def test_a_long_conversation_still_shows_its_lost_first_message(small_bot):
    with small_bot.run(show=False, FAULT="window") as chat:
        for text in (FACT, *(f"Note {number}." for number in range(40)), QUESTION):
            chat.say(text)
    page = drawing.conversation(chat.transcript, ["ana"])
    assert f"{FACT} [stored: kept, sent: missing]" in page.text
    assert page.html.count("<tr") < 20
