from contextlib import closing

import psutil
import pytest

import labsupport as lab
from amnesia_check.bots import Spares
from labsupport.notebook.bot import Bot
from labsupport.notebook.widgets.race import TEXTS

# Without LangChain, so that a process starts in a moment.
BOT = """
import json, os, threading, urllib.request
from contextlib import nullcontext
from pathlib import Path

from filelock import FileLock

LOCKS = {"none": nullcontext(), "local": threading.Lock(), "shared": FileLock("lock")}
FILE = Path("history.json")


def stored(session_id):
    return json.loads(FILE.read_text()) if FILE.exists() else []


def chat(session_id, text):
    if os.environ["LOCK"] == "broken":
        raise RuntimeError("<b>no store</b>")
    with LOCKS[os.environ["LOCK"]]:
        messages = [*stored(session_id), {"role": "user", "content": text}]
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        answer = json.load(urllib.request.urlopen(url, json.dumps({"messages": messages}).encode()))
        messages.append(answer["choices"][0]["message"])
        FILE.write_text(json.dumps(messages))
    return messages[-1]["content"]
"""


@pytest.fixture
def race(tmp_path):
    file = tmp_path / "bot.py"
    file.write_text(BOT, encoding="utf-8")
    with closing(Spares()) as spares:
        locks = ["none", "local", "shared", "broken"]
        widget = lab.race(Bot(file, spares), controls={"LOCK": locks})
        yield widget
        widget.reset()


def click(race, requests):
    for request in requests:
        race.buttons[int(request) - 1].click()


def kept(race):
    return [number for number, text in enumerate(TEXTS, 1) if text in race.chat.stored()]


def labels(race):
    return [button.description for button in race.buttons]


@pytest.mark.parametrize(
    ("order", "survivors"),
    [("121212", [2]), ("122211", [1]), ("111222", [1, 2]), ("222111", [1, 2])],
)
def test_the_order_of_the_clicks_decides_which_turn_is_lost(race, order, survivors):
    click(race, order)

    assert kept(race) == survivors
    assert ("4417" in race.chat.prompt) == (1 in survivors)
    assert ("Lost between said and stored" in race.panes.value) == (len(survivors) == 1)


@pytest.mark.parametrize(("lock", "replicas"), [("local", 1), ("shared", 2)])
def test_a_lock_makes_the_second_request_wait_until_the_first_has_saved(race, lock, replicas):
    race.controls["LOCK"].value, race.replicas.value = lock, replicas

    click(race, "122")
    assert labels(race) == ["Request 1: model", "Request 2: waiting"]
    assert "for the lock" in race.timeline.value

    click(race, "1122")
    first, second = (track.steps for track in race.tracks)
    assert {at: step for at, (step, _) in first.items()} == {0: "load", 2: "model", 3: "save"}
    assert (second[1][0], second[4]) == ("waits", ("load", "2 messages"))
    assert kept(race) == [1, 2]


def test_a_local_lock_stops_nobody_on_two_replicas(race):
    race.controls["LOCK"].value, race.replicas.value = "local", 2

    click(race, "121212")

    assert [turn.replica for turn in race.chat.turns[:2]] == ["A", "B"]
    assert kept(race) == [2]


def test_a_click_after_the_end_changes_nothing(race):
    click(race, "111222")
    shown = race.timeline.value, race.panes.value

    click(race, "12")

    assert (race.timeline.value, race.panes.value) == shown
    assert labels(race) == ["Request 1: done", "Request 2: done"]


def test_changing_a_control_in_mid_race_kills_the_bot_and_starts_over(race):
    click(race, "12")
    folder = str(race.chat.engine.folder.resolve())
    [bot] = [p for p in psutil.Process().children() if p.status() != "zombie" and p.cwd() == folder]

    race.controls["LOCK"].value = "local"

    assert not bot.is_running()
    assert labels(race) == ["Request 1: load", "Request 2: load"]
    assert race.panes.value == ""


def test_a_bot_that_raises_shows_its_error_as_text(race):
    race.controls["LOCK"].value = "broken"

    click(race, "1")

    assert race.tracks[0].steps == {0: ("ends", "no model call")}
    assert "RuntimeError: &lt;b&gt;no store" in race.panes.value


def test_anything_but_a_bot_is_refused():
    with pytest.raises(lab.LabError, match="%%bot cell, not a str"):
        lab.race("bot.py")
