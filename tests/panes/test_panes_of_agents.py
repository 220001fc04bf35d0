"""Tool calls, pauses and stopped replies in the panes, from real agents."""

import pytest
from langchain_core.messages import (
    AIMessage,
    ToolMessage,
    convert_to_openai_messages,
    messages_to_dict,
)

import labsupport as lab
from amnesia_check.bots.worker.reporting import speaker_and_text
from amnesia_check.engine.transcript import Look, ModelCall, Transcript, Turn
from amnesia_check.model import Message, Prompt, Reply, ToolCall
from amnesia_check.panes import drawing
from amnesia_check.panes.lining_up import line_up
from amnesia_check.panes.verdict import verdict
from lint_bot_cells import bot_cells
from refresh_notebooks import NOTEBOOKS

REFUND, QUESTION = "Can you refund order 4417?", "What is my order number?"
CALL = ToolCall("1", "refund", '{"order": "<b>"}')
ASKED, CALLED = Message("user", REFUND), Message("assistant", "", (CALL,))
RESULT, REPLY = Message("tool", "Refunded.", (), "1"), Message("assistant", "It is done.")
NEXT, LAST = Message("user", "Thank you."), Message("assistant", "Got it.")
WELL = "Nothing is lost: the prompt holds all that was said."


def line(transcript):
    return verdict(line_up(transcript, "ana"))


def turn(text, *steps, **fields):
    """Each step is a prompt's messages, and the message that answered it."""
    calls = [
        ModelCall(Prompt(tuple(sent)), Reply(reply.text, reply.tool_calls), reply.text)
        for sent, reply in steps
    ]
    fields = {"reply": calls[-1].key if calls else None, "has_checkpointer": True} | fields
    return Turn(text, "ana", calls=calls, answer=calls[-1] if calls else None, **fields)


def record(stored, *turns):
    return Transcript(events=list(turns), looks={"ana": Look(messages=stored)})


@pytest.mark.parametrize(
    ("stored", "sent", "expected"),
    [
        ([CALLED, RESULT], [CALLED, RESULT], WELL),
        ([], [CALLED, RESULT], WELL),
        ([], [], "Lost between the tool and the store: 1 tool result."),
        ([CALLED, RESULT], [], "Left out of the prompt: 1 tool result."),
        ([RESULT], [CALLED, RESULT], "Malformed: the store holds a tool result without its call."),
        ([CALLED, RESULT], [CALLED], "Malformed: the prompt holds a tool call without its result."),
        ([CALLED], [CALLED],
         "Malformed: the store and the prompt hold a tool call without its result."),
    ],
)  # fmt: skip
def test_each_half_of_a_pair_is_followed(stored, sent, expected):
    first = turn(REFUND, ([ASKED], CALLED), ([ASKED, CALLED, RESULT], REPLY))
    second = turn(NEXT.text, ([ASKED, *sent, REPLY, NEXT], LAST))
    transcript = record([ASKED, *stored, REPLY, NEXT, LAST], first, second)
    assert line(transcript)[1] == expected
    html = drawing.conversation(transcript, ["ana"]).html
    assert "order=&#x27;&lt;b&gt;" in html
    assert ("✗" in html) == (not expected.startswith("Nothing"))


def test_a_result_behind_the_next_question_leaves_the_store_malformed():
    first = turn(REFUND, ([ASKED], CALLED), reply=None, error="TimeoutError")
    second = turn(NEXT.text, ([ASKED, CALLED, NEXT, RESULT], LAST))
    transcript = record([ASKED, CALLED, NEXT, RESULT, LAST], first, second)
    assert line(transcript)[0] == "fault"
    assert drawing.conversation(transcript, ["ana"]).html.count("follows no call") == 2


def test_another_customers_words_in_a_result_are_a_leak():
    bens = Turn("My card ends in 9876.", "ben", reply="Noted.")
    leak = Message("tool", f"Found: {bens.text}", (), "1")
    anas = turn(REFUND, ([ASKED], CALLED), ([ASKED, CALLED, leak], REPLY))
    assert line(record([ASKED, CALLED, leak, REPLY], bens, anas))[1].startswith("Crossed")


def test_a_stop_excuses_the_reply_and_not_the_question():
    stopped = turn(REFUND, ([ASKED], REPLY), reply="It ", stopped=True)
    assert line(record([ASKED], stopped))[0] == "by design"
    assert line(record([], stopped)) == ("fault", "Lost between said and stored: 1 message.")


def test_a_graph_may_pause_and_resume_without_a_model():
    paused = turn(REFUND, reply="", paused="")  # as interrupt_before leaves it
    assert line(record([ASKED], paused)) == ("by design", "Paused: the run waits for an answer.")
    resumed = turn("yes", reply=REPLY.text)
    assert line(record([ASKED, REPLY], paused, resumed))[0] == "well"


def test_a_yes_that_no_pause_waited_for_can_be_lost():
    first = turn(REFUND, ([ASKED], REPLY))
    second = turn("yes", ([ASKED, REPLY], LAST))
    assert line(record([ASKED, REPLY, LAST], first, second))[0] == "fault"


@pytest.mark.parametrize("form", [list, messages_to_dict, convert_to_openai_messages])
def test_a_stored_pair_is_read_in_each_form(form):
    call = AIMessage("", tool_calls=[{"name": "refund", "args": {"order": 1}, "id": "1"}])
    read = list(map(speaker_and_text, form([call, ToolMessage("Done.", tool_call_id="1")])))
    assert [each[1:] for each in read] == [
        ["", [["1", "refund", '{"order": 1}']], None],
        ["Done.", [], "1"],
    ]


def test_the_buttons_pause_resume_and_stop_a_real_agent(make_bot, tmp_path):
    cells = bot_cells(NOTEBOOKS / "14_paused_or_stopped.ipynb")
    (tmp_path / "broken.py").write_text(cells["broken"], encoding="utf-8")
    controls = {"HANDLER": ["reads the answer", "resumes with any text"]}
    panel = lab.inspector(make_bot(cells["switchable"]), controls=controls, buttons={"Yes": "yes"})
    [approve] = panel.children[1].children
    try:
        panel.say("yes")  # the same word as a message, which must not be taken for the answer
        for _ in range(2):
            panel.say(REFUND)
            assert line(panel.chat.transcript) == (
                "by design",
                "Paused: the run waits for an answer.",
            )
            assert "no result yet" in panel.panes.value
            assert panel.chat.stored()[-1] == "(calls refund)"
            approve.click()
            assert line(panel.chat.transcript)[0] == "well"
        panel.press(f"/stop {QUESTION}")
        assert line(panel.chat.transcript)[1].startswith("Stopped")
        panel.say(REFUND)
        panel.say("Wait, how long?")
        assert "✗" not in panel.panes.value
        panel.controls["HANDLER"].value = "resumes with any text"
        assert panel.chat.turns[5].stopped
        mood, words = line(panel.chat.transcript)
        assert mood == "fault" and words.startswith("Lost between said and stored: 1 message.")
    finally:
        panel.stop()
