"""history_bot.py with half a character in a message, and with the files of one store only."""

import importlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import redis
from langchain_core.messages import AIMessage, HumanMessage, message_to_dict
from langchain_openai import ChatOpenAI

import redis_history
import sql_history
from amnesia_check.model import Endpoint
from amnesia_check.model.prompt import Reply
from database import connect, execute

SNIPPETS = Path(redis_history.__file__).parent
HALF, MENDED = "A teapot 🫖, cut off: \ud83e", "A teapot 🫖, cut off: \ufffd"


@pytest.fixture(params=["redis", "sql"])
def bot(request, model, real_redis, monkeypatch):
    monkeypatch.setenv("REDIS_URL", real_redis)
    monkeypatch.setenv("HISTORY_STORE", request.param)
    return importlib.reload(importlib.import_module("history_bot"))  # for this test's model


def test_half_a_character_in_a_turn_breaks_neither_a_retry_nor_the_next(bot, monkeypatch):
    with Endpoint(lambda prompt: Reply(HALF)) as model:
        monkeypatch.setattr(bot, "model", ChatOpenAI(base_url=model.url))
        replies = [bot.chat("ana", "Hello."), *(bot.chat("ana", HALF, "one") for _ in range(2))]
        assert replies == [MENDED] * 3
        assert [m.text for m in model.prompts[-1].messages[1:]] == ["Hello.", MENDED, MENDED]


def test_half_a_character_that_is_already_stored_breaks_no_turn(bot, model, real_redis):
    call = {"name": "look", "args": {HALF: [HALF]}, "id": "1"}
    old = [HumanMessage("Hello."), AIMessage([{"type": "text", "text": HALF}], tool_calls=[call])]
    sql_history.stored("ana")  # makes the table
    with connect() as db, redis.from_url(real_redis) as client:
        for record in (json.dumps(message_to_dict(message)) for message in old):
            client.lpush("message_store:ana", record)
            execute(db, "INSERT INTO message_store (session_id, message) VALUES ('ana', ?)", record)
    bot.chat("ana", "Go on.")
    assert MENDED in model.prompts[-1].text
    assert bot.stored("ana")[1].tool_calls[0]["args"] == {MENDED: [MENDED]}


@pytest.mark.parametrize(
    "store, absent",
    [("redis", "sql_history database turn_lock session_lock"), ("sql", "redis_history")],
)
def test_one_store_needs_nothing_of_the_other(
    store, absent, model, real_redis, monkeypatch, tmp_path
):
    monkeypatch.setenv("REDIS_URL", real_redis)
    monkeypatch.setenv("HISTORY_STORE", store)
    left_out = shutil.ignore_patterns("__pycache__", *(f"{name}.py" for name in absent.split()))
    folder = shutil.copytree(SNIPPETS, tmp_path / "copy", ignore=left_out)
    packages = ["psycopg", "filelock"] if store == "redis" else ["redis"]
    script = f"""
import sys
sys.modules.update(dict.fromkeys({packages}))
import history_bot
history_bot.chat("ana", "My order number is 4417.")
print(history_bot.chat("ana", "What is my order number?"))
"""
    assert b"4417" in subprocess.check_output([sys.executable, "-c", script], cwd=folder)


def test_an_unknown_store_is_refused(bot, monkeypatch):
    monkeypatch.setenv("HISTORY_STORE", "mongo")
    with pytest.raises(ValueError, match="must be redis or sql, not 'mongo'"):
        bot.chat("ana", "Hello.")
