"""snippets/test_memory.py passes a sound bot, and fails each forgetful one."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from labsupport.cli import main

TEST_FILE = Path(__file__).parents[2] / "snippets" / "test_memory.py"
FORGETFUL_BOT = """
import json, os, pathlib, urllib.request

def chat(session_id, text):
    file = pathlib.Path({file})
    def append(*messages):
        with file.open("a") as lines:
            lines.write("".join(json.dumps(message) + "\\n" for message in messages))
    append()
    history = list(map(json.loads, file.read_text().splitlines()))
    {before}
    body = json.dumps({{"messages": {prompt}}}).encode()
    answer = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    reply = json.load(answer)["choices"][0]["message"]["content"]
    {save}
"""
SOUND = {
    "file": "session_id.encode().hex()",
    "before": "",
    "prompt": "[*history, text]",
    "save": "append(text, reply)",
}


def failures_of(arguments, folder, bot):
    command = [sys.executable, *arguments, "-q", "-rf", "--tb=line"]
    settings = {"BOT": bot, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    run = subprocess.run(command, cwd=folder, env=os.environ | settings, capture_output=True)
    assert b" passed" in run.stdout and b" error" not in run.stdout, run.stdout
    return set(re.findall(r"FAILED \S*::test_(\w+)", run.stdout.decode()))


def test_its_printed_command_passes_a_sound_bot_in_a_package(tmp_path, capsys):
    for name in ("history_bot", "test_memory"):
        assert main(["copy", name, str(tmp_path / "src/shop/memory")]) == 0
    command = re.search("BOT=my_bot python (.*)", capsys.readouterr().out)[1]
    arguments = shlex.split(command, comments=True)
    assert failures_of(arguments, tmp_path / "src", "shop.memory.history_bot") == set()


@pytest.mark.parametrize(
    "changes, failures",
    [
        ({}, set()),
        (
            {"save": "file.write_text('\\n'.join(map(json.dumps, [*history, text, reply])))"},
            {"overlap"},
        ),
        ({"save": "append(text, reply, reply)"}, {"overlap"}),
        ({"save": "append(text)"}, {"overlap"}),
        ({"before": "append(text)", "save": "append(reply)"}, {"overlap"}),
        ({"file": "str(os.getpid())"}, {"isolation", "restart", "overlap"}),
        ({"prompt": "[text]"}, {"recall", "restart", "overlap"}),
    ],
)
def test_the_test_file_fails_a_forgetful_bot(changes, failures, tmp_path):
    (tmp_path / "bot.py").write_text(FORGETFUL_BOT.format(**SOUND | changes), "utf-8")
    shutil.copy(TEST_FILE, tmp_path)
    assert failures_of(["-m", "pytest", TEST_FILE.name], tmp_path, "bot") == failures


ON_THE_RESPONSES_API = """
import pathlib, pickle
from filelock import FileLock
from langchain_openai import ChatOpenAI

whole, streamed = (ChatOpenAI(use_responses_api=True, streaming=on) for on in (False, True))

def chat(session_id, text):
    file = pathlib.Path(session_id.encode().hex())
    with FileLock(f"{{file}}.lock"):
        messages = [*(pickle.loads(file.read_bytes()) if file.exists() else []), text]
        reply = (streamed if "Overlap" in text else whole).invoke({prompt})
        file.write_bytes(pickle.dumps([*messages, reply]))
"""


@pytest.mark.parametrize(
    "prompt, failures", [("messages", set()), ("text", {"recall", "restart", "overlap"})]
)
def test_a_bot_on_the_responses_api_is_judged(prompt, failures, tmp_path):
    (tmp_path / "bot.py").write_text(ON_THE_RESPONSES_API.format(prompt=prompt), "utf-8")
    shutil.copy(TEST_FILE, tmp_path)
    assert failures_of(["-m", "pytest", TEST_FILE.name], tmp_path, "bot") == failures


def test_a_route_that_the_stand_in_lacks_is_not_blamed_on_the_bot(tmp_path):
    bot = FORGETFUL_BOT.format(**SOUND).replace("/chat/completions", "/embeddings")
    (tmp_path / "bot.py").write_text(bot, "utf-8")
    shutil.copy(TEST_FILE, tmp_path)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-k", "recall"]
    settings = os.environ | {"BOT": "bot", "PYTEST_ADDOPTS": ""}
    run = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True)
    assert b"The stand-in lacks ['/v1/embeddings']" in run.stdout


def test_its_own_redis_server_refuses_a_client_without_the_password(tmp_path):
    stranger = """
from urllib.parse import urlsplit
import redis

def test_stranger(redis_url):
    assert redis.Redis.from_url(redis_url).ping()
    with pytest.raises(redis.AuthenticationError):
        redis.Redis("127.0.0.1", urlsplit(redis_url).port).ping()
"""
    (tmp_path / "test_it.py").write_text(TEST_FILE.read_text("utf-8") + stranger, "utf-8")
    assert failures_of(["-m", "pytest", "-k", "stranger"], tmp_path, "none") == set()
