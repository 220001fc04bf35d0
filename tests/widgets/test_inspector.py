import pytest

import labsupport as lab

FACT, QUESTION = "My order number is 4417.", "What is my order number?"


@pytest.fixture
def inspector(small_bot):
    panel = lab.inspector(small_bot, controls={"FAULT": ["none", "no save"]}, restart=True)
    yield panel
    panel.stop()


def test_no_bot_runs_until_something_is_said(inspector):
    inspector.say("  ")
    assert inspector.chat is None
    assert "Type a message first" in inspector.status.value


def test_a_control_plays_the_conversation_again(inspector):
    inspector.say(FACT)
    inspector.say(QUESTION)
    assert "4417" in inspector.chat.prompt
    inspector.controls["FAULT"].value = "no save"
    assert [turn.text for turn in inspector.chat.turns] == [FACT, QUESTION]
    assert "Lost between said and stored" in inspector.panes.value


def test_a_restart_empties_the_middle_pane_at_once(inspector):
    inspector.say(FACT)
    assert "not stored" not in inspector.panes.value
    inspector.restart()
    assert "not stored" in inspector.panes.value


def test_an_edited_cell_takes_over_and_a_broken_one_loses_nothing(inspector, small_bot):
    source = small_bot.source
    inspector.say(FACT)
    small_bot.file.write_text("1 / 0")
    inspector.say(QUESTION)
    assert "ZeroDivisionError" in inspector.status.value
    small_bot.file.write_text(source, encoding="utf-8")
    inspector.say(QUESTION)
    assert "4417" in inspector.chat.prompt


def test_a_failed_turn_is_shown_in_the_panes(inspector):
    inspector.say("raise")
    assert "ValueError: as asked" in inspector.panes.value


def test_wrong_arguments_are_named(small_bot):
    with pytest.raises(lab.LabError, match="name of a %%bot cell"):
        lab.inspector("small_bot")
    with pytest.raises(lab.LabError, match="cannot start at 7"):
        lab.inspector(small_bot, controls={"N": range(3)}, start={"N": 7})
