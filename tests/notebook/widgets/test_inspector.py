import threading

import pytest

import labsupport as lab
from amnesia_check.model import Endpoint, Reply
from labsupport.notebook.widgets import parts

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


def test_a_real_model_is_named_and_its_failure_is_shown_without_the_key(small_bot, monkeypatch):
    with Endpoint(lambda prompt: Reply("A real answer.")) as server:
        settings = {"MODEL": "their-model", "BASE_URL": server.url, "API_KEY": "their-key"}
        for name, value in settings.items():
            monkeypatch.setenv(f"LAB_{name}", value)
        panel = lab.inspector(small_bot)
        panel.say(FACT)
        assert "Answers come from their-model" in panel.status.value
        assert (panel.chat.reply, panel.chat.prompt) == ("A real answer.", FACT)
    panel.say(QUESTION)
    assert "The turn failed" in panel.panes.value
    assert "their-key" not in panel.panes.value + panel.status.value
    panel.stop()


def test_an_idle_inspector_stops_its_bot_and_keeps_its_conversation(inspector, monkeypatch):
    stopped = threading.Event()
    inspector.status.observe(lambda new: "idle minutes" in new.new and stopped.set(), "value")
    with monkeypatch.context() as patch:
        patch.setattr(parts.IdleTimer, "MINUTES", 0)
        inspector.say(FACT)
        assert stopped.wait(60)
    assert inspector.chat is None and FACT in inspector.panes.value
    inspector.say(QUESTION)
    assert [turn.text for turn in inspector.chat.turns] == [FACT, QUESTION]
    assert "4417" in inspector.chat.reply
