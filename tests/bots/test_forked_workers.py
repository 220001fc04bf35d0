"""A forked worker is as new, and dies as surely, as one that starts from nothing."""

import json

import psutil
import pytest

from amnesia_check.bots import BotError

BOT = """
import json, os
json.turns = getattr(json, "turns", 0)

def chat(session_id, text):
    if text == "exit":
        os._exit(7)
    json.turns += 1
    return json.dumps({"turns": json.turns, "hash": hash("ana"), "pid": os.getpid()})
"""


def test_a_restart_keeps_no_state_no_hash_seed_and_no_process(make_bot, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    seen = []
    with make_bot(BOT).run(show=False) as chat:
        for _ in range(3):
            chat.say("Hello.")
            seen.append(json.loads(chat.reply))
            chat.restart()
            assert not psutil.pid_exists(seen[-1]["pid"])
    assert [each["turns"] for each in seen] == [1, 1, 1]
    assert len({each["hash"] for each in seen}) == 3


def test_an_exit_is_reported_with_its_code(make_bot):
    with pytest.raises(BotError, match="exited with code 7"), make_bot(BOT).run(False) as chat:
        chat.say("exit")
