import psutil
import pytest

from amnesia_check import limits
from labsupport import LabError
from labsupport.notebook import bot as bot_module

FACT, QUESTION = "My order number is 4417.", "What is my order number?"


def test_a_restart_is_a_new_process_with_no_state(small_bot):
    with small_bot.run(show=False) as chat:
        chat.say(FACT)
        assert "4417" in chat.say(QUESTION)
        chat.restart()
        assert chat.stored() == []
        chat.say(QUESTION)
    assert "4417" not in chat.prompt


def test_replicas_are_separate_processes(small_bot):
    with small_bot.run(show=False) as chat:
        chat.say(FACT, replica="A")
        assert "4417" not in chat.say(QUESTION, replica="B")
        assert "4417" in chat.say(QUESTION, replica="A")


def test_only_the_spare_outlasts_a_conversation(small_bot):
    before = set(psutil.Process().children())
    for _ in range(2):
        with small_bot.run(show=False) as chat:
            chat.say(FACT, replica="A")
            chat.say(FACT, replica="B")
        assert len(set(psutil.Process().children()) - before) == 1
    with pytest.raises(LabError, match="conversation is over"):
        chat.say(FACT)


@pytest.mark.parametrize(("reverse", "order"), [(False, ["one", "two"]), (True, ["two", "one"])])
def test_overlapping_turns_finish_in_the_order_asked(small_bot, reverse, order):
    with small_bot.run(show=False) as chat:
        chat.overlap("one", "two", reverse=reverse)
    assert chat.stored()[::2] == order
    assert [turn.prompt.text for turn in chat.turns] == ["one", "two"]
    assert not any(turn.waited for turn in chat.turns)


def test_a_lock_shows_as_a_wait(small_bot):
    with small_bot.run(show=False, FAULT="lock") as chat:
        chat.overlap("one", "two", reverse=True)
    assert [turn.waited for turn in chat.turns] == [False, True]
    assert chat.prompt.startswith("one")


def test_an_exception_names_the_bots_line_and_the_next_turn_works(small_bot):
    with small_bot.run(show=False) as chat:
        with pytest.raises(LabError, match=r'line \d+: raise ValueError\("as asked"\)'):
            chat.say("raise")
        assert chat.say("raise", may_fail=True) is None
        assert chat.say(FACT)


def test_an_endless_turn_times_out_and_the_next_turn_works(small_bot):
    with small_bot.run(show=False) as chat:
        patient, chat.engine.timeout = chat.engine.timeout, 1
        with pytest.raises(LabError, match=r"(?s)Timeout.*cell.py, line"):
            chat.say("spin")
        chat.engine.timeout = patient
        assert chat.say(FACT)


def test_an_endless_start_times_out(make_bot, monkeypatch):
    monkeypatch.setattr(bot_module, "START_TIMEOUT", 1)
    with pytest.raises(LabError, match="Timeout"), make_bot("while True: pass").run() as chat:
        chat.say(FACT)


def test_a_message_past_the_limit_is_refused_and_nothing_is_lost(small_bot):
    with small_bot.run(show=False) as chat:
        chat.say(FACT)
        with pytest.raises(LabError, match="up to 1 MB"):
            chat.say("x" * (limits.MESSAGE_BYTES + 1))
        assert "4417" in chat.say(QUESTION)


@pytest.mark.parametrize(
    "name", ["OPENAI_API_KEY", "REDIS_URL", "LANGSMITH_API_KEY", "HTTP_PROXY", "https_proxy"]
)
def test_the_learners_settings_never_reach_a_bot(small_bot, monkeypatch, name):
    monkeypatch.setenv(name, "the-learners-own")
    with small_bot.run(show=False, SHOW=name) as chat:
        chat.say(FACT)
    assert chat.transcript.looks["ana"].details != "the-learners-own"
