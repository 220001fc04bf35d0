"""The pictures of lessons 15 and 16, on transcripts whose every prompt is written out."""

from html import escape

import pytest

from amnesia_check.engine.transcript import ModelCall, Transcript, Turn
from amnesia_check.markup import GREEN, RED
from amnesia_check.model import Message, ModelError, Prompt, Reply, offline
from amnesia_check.model.prompt import ToolCall
from amnesia_check.panes.lining_up import line_up
from amnesia_check.panes.summary_view import marks_of
from amnesia_check.panes.views import VIEWS

A, B, C, D = "My order is <b>4417</b> & late.", "The box is wet.", "A shoe is gone.", "Do hurry."
LONG = " ".join(f"Scan {number} is done." for number in range(40))


def call(*texts, reply="Noted.", system=None):
    messages = [Message("system", system)] * bool(system)
    messages += [Message("assistant" if text == "Noted." else "user", text) for text in texts]
    return ModelCall(Prompt(tuple(messages)), Reply(reply), reply)


def summary(reply, *shown):
    xml = "".join(f'<message type="human">{escape(text, False)}</message>' for text in shown)
    made = call(f"Summarise this.\n{xml}", reply=reply)
    made.is_summary = True
    return made


def turn(text, *calls, session="ana"):
    calls = list(calls) or [call(text)]
    return Turn(text, session, reply="Noted.", calls=calls, answer=calls[-1])


def drawn(view, *turns):
    return VIEWS[view](Transcript(events=list(turns)), "ana")


def two_summaries(first, second, *sent):
    return [turn(A), turn(B, first, call(first.key, B)), turn(C, second, call(*sent, C))]


@pytest.mark.parametrize(
    ("first", "second", "sent", "marks"),
    [
        (summary("One.", A), summary("Two.", "One.", B), ["Two."], "summarised summarised"),
        (summary("One.", A), summary("Two.", B), ["Two."], "dropped summarised"),
        (summary("One.", A), summary("One.", B), ["One."], "dropped summarised"),
        (summary("One.", A), summary("One. Two.", B), ["One. Two."], "dropped summarised"),
        (summary("One.", A), summary("Two.", B), ["One.", "Two."], "summarised summarised"),
        (summary("One.", A), summary("Two.", "One.", B), [B], "dropped sent"),
        (summary(f"Said: {A}", A), summary("Two.", B), [f"Said: {A}"], "summarised dropped"),
    ],
    ids=["chain", "broken chain", "same words", "longer words", "both sent", "not sent", "quoted"],
)
def test_a_summary_covers_what_its_summariser_was_shown(first, second, sent, marks):
    talk = two_summaries(first, second, *sent)

    assert marks_of(talk) == [*marks.split(), "sent"]
    assert (RED in drawn("summary", *talk).html) == ("dropped" in marks)


@pytest.mark.parametrize(("shown", "is_covered"), [(["Part one.", B], True), ([B], False)])
def test_the_panes_follow_the_chain_too(shown, is_covered):
    talk = two_summaries(summary("Part one.", A), summary("Part two.", *shown), "Part two.")
    talk[1].calls[0].prompt = summary("", A, "Noted.").prompt
    talk[2].calls[0].prompt = summary("", *shown, "Noted.").prompt

    panes = line_up(Transcript(events=talk), "ana")

    first = next(row for row in panes.rows if row.text == A)
    assert (first.sent.state == "omitted") == is_covered


def test_each_summarisers_row_says_how_it_came_by_a_turn():
    page = drawn("summary", *two_summaries(summary("One.", A), summary("Two.", "One.", B), "Two."))

    assert "in turn 3: turn 1 passed on, turn 2 read, turn 3 kept" in page.text
    assert "<b>4417" not in page.html


@pytest.mark.parametrize(
    ("pieces", "mark"), [([LONG[-300:]], "cut"), ([LONG[:500], LONG[300:]], "summarised")]
)
def test_a_long_turn_is_summarised_only_if_all_of_it_was_read(pieces, mark):
    calls = [summary(f"Part {n}.", f"Part {n - 1}.", piece) for n, piece in enumerate(pieces, 1)]

    assert marks_of([turn(LONG), turn(B, *calls, call(calls[-1].key, B))]) == [mark, "sent"]


def test_the_same_words_twice_are_sent_once_and_a_refused_prompt_is_not_green():
    refused = ModelCall.refused(call("ok", D).prompt, ModelError(400, "Too long."))
    talk = [turn("ok"), turn("ok"), turn(D, refused)]

    assert marks_of(talk) == ["dropped", "refused", "refused"]
    assert GREEN not in drawn("summary", *talk).html


def test_a_long_conversation_has_a_tile_for_each_run():
    talk = [turn(f"Line number {number}.") for number in range(200)]

    assert drawn("summary", *talk).html.count("inline-block") == 2


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_of_no_prompt_is_empty(view):
    assert drawn(view).html == drawn(view, Turn(A, "ana", error="It raised.")).html == ""


@pytest.mark.parametrize(
    ("sent", "line"),
    [
        ([A, "Noted.", B, "Noted."], "Each agent was sent all that was said, once."),
        ([B, "Noted."], "Agent 2: 2 messages never heard."),
        ([], "Agent 2: 2 messages never heard; 2 messages heard before, and not sent now."),
        ([A, A, "Noted.", B, "Noted."], "Agent 2: 1 message doubled."),
        ([A, "Noted.", LONG, B, "Noted."], "Agent 2: 1 message of another session."),
    ],
)
def test_each_agent_is_judged_by_its_own_prompt(sent, line):
    boss = call(A, "Noted.", B, "Noted.", C, system="<i>Supervise.")
    page = drawn(
        "agents",
        turn(LONG, session="ben"),
        turn(A, call(A, system="<i>Supervise.")),
        turn(B, call(B, system="Returns.")),
        turn(C, boss, call(*sent, C, system="Returns."), boss),  # the supervisor answers
    )

    assert page.text.endswith(line) and "Agent 1: 1" not in page.text
    assert (RED in page.html) != (GREEN in page.html)
    assert "<i>Supervise" not in page.html and "<b>4417" not in page.html


def test_an_agents_tool_call_and_result_are_shown():
    asks = Message("assistant", "", (ToolCall("1", "returns", '{"request": "help"}'),))
    messages = (Message("user", B), asks, Message("tool", "It is booked.", tool_call_id="1"))

    page = drawn("agents", turn(B, ModelCall(Prompt(messages), Reply("Noted."), "Noted.")))

    assert "returns(request='help')" in page.text and "It is booked." in page.text


@pytest.mark.parametrize(
    "history",
    [
        '<message type="human">I paid 5 &amp; 6.</message>\n<message type="ai">I see 7.</message>',
        '<message type="human">I paid 5 &amp; 6.</message>\n<message type="tool">Late.</message>',
        "Human: I paid 5 & 6.\nAI: Let me look.\nTool: Late.",
    ],
)
def test_the_offline_summariser_reads_a_pasted_history(history):
    prompt = Prompt((Message("user", f"Summarise this.\n{history}"),))

    assert offline.respond(prompt).text == "The customer said: I paid 5 & 6."
