"""What `settle` waits for after a reply."""

import asyncio
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from amnesia_check.bots.worker import background


@pytest.fixture
def waiter(monkeypatch):
    """Its `polls` are the pauses that `settle` has made."""
    polls, sleep = [], time.sleep
    ended, is_asleep = threading.Event(), threading.Event()

    def watched_sleep(seconds):
        if threading.current_thread() is threading.main_thread():
            polls.append(seconds)
        else:
            is_asleep.set()
        return ended.wait() if seconds > 100 else sleep(seconds)

    monkeypatch.setattr(time, "sleep", watched_sleep)
    # The wait above stands for a long sleep, so it must not be taken for an idle thread's.
    monkeypatch.setattr(background.Background, "_doing", lambda _, thread, __: thread.name)
    with closing(asyncio.new_event_loop()) as loop:
        found = background.Background(loop, [str(Path(__file__).parent)])
        found.polls, found.is_asleep = polls, is_asleep
        yield found
    ended.set()


def in_the_background(waiter, name, seconds, saved):
    def work():
        time.sleep(seconds)
        saved.append(name)

    waiter.is_asleep.clear()
    threading.Thread(target=work, name=name, daemon=True).start()
    waiter.is_asleep.wait()


def test_a_heartbeat_that_sleeps_past_the_deadline_is_not_waited_for(waiter):
    in_the_background(waiter, "heartbeat", 600, [])
    waiter.settle()
    assert waiter.polls == []


def test_a_slow_save_beside_a_heartbeat_is_waited_for(waiter):
    saved = []
    in_the_background(waiter, "heartbeat", 600, saved)
    in_the_background(waiter, "save", 0.1, saved)
    waiter.settle()
    assert saved == ["save"]
