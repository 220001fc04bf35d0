"""Another user of the machine sees ports, command lines and what is published, and no secret."""

import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
import redis

import labsupport as lab
from amnesia_check.model import Endpoint
from amnesia_check.panes import drawing
from amnesia_check.scratch_folder import scratch_folder
from amnesia_check.stores import PostgresServer, RedisServer, Stores
from real_servers import start_or_skip

QUESTION = {"messages": [{"role": "user", "content": "Hello."}]}
TALKATIVE = """
import json, os
from urllib.request import Request, urlopen

ADDRESSES = os.environ["OPENAI_BASE_URL"] + " " + os.environ["REDIS_URL"]

def chat(session_id, text):
    print(ADDRESSES)
    if text == "fail":
        raise ValueError(ADDRESSES)
    body = json.dumps({"messages": [{"role": "user", "content": ADDRESSES}]}).encode()
    urlopen(Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)).close()
    return ADDRESSES

def stored(session_id):
    return [ADDRESSES]
"""


def test_the_model_answers_only_at_its_whole_address():
    with Endpoint() as ours, Endpoint() as other, httpx.Client(trust_env=False) as web:
        port_alone = f"http://{urlsplit(ours.url).netloc}"
        for start in ("", "/v1", "/订单/v1", urlsplit(other.url).path):
            for route in ("chat/completions", "api/chat", "conversations", "models"):
                answer = web.post(f"{port_alone}{start}/{route}", json=QUESTION)
                assert answer.status_code == 401 and "Use the whole address" in answer.text
        assert ours.prompts == []
        assert web.post(f"{ours.url}/chat/completions", json=QUESTION).is_success


@pytest.fixture(params=["embedded", "real", "relayed"])
def redis_url(request, tmp_path):
    if request.param == "real":
        yield request.getfixturevalue("real_redis")
        return
    theirs = request.getfixturevalue("real_redis") if request.param == "relayed" else ""
    with Stores(tmp_path, {"LAB_REDIS_URL": theirs}) as stores:
        yield stores.redis_url


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_answers_only_with_its_password(redis_url, protocol, capfd):
    options = {"protocol": protocol, "retry": None, "socket_timeout": 60}
    with redis.from_url(redis_url, **options) as ours:
        ours.set("order", 4417)
        for login in ("", ":another@", "default:another@", "ana:another@"):
            url = f"redis://{login}{redis_url.removeprefix('redis://').rpartition('@')[2]}"
            with pytest.raises(redis.AuthenticationError):
                redis.from_url(url, **options).delete("order")
        assert ours.get("order") == b"4417"
    assert capfd.readouterr().err == ""


def test_commands_may_follow_a_login_at_once_and_run_only_if_it_was_right(redis_url):
    url, pack = urlsplit(redis_url), redis.Connection().pack_commands
    commands = [["PING"], ["AUTH", "another"], ["PING"], ["AUTH", url.password or ""], ["PING"]]
    with socket.create_connection((url.hostname, url.port), 60) as client:
        client.sendall(b"".join(pack(commands)))
        with client.makefile("rb") as replies:
            kinds = [replies.readline().split()[0] for _ in commands]
    assert kinds == [b"-NOAUTH", b"-WRONGPASS", b"-NOAUTH", b"+OK", b"+PONG"]


@pytest.mark.parametrize("kind", [RedisServer, PostgresServer])
def test_a_servers_password_is_in_no_command_line_and_no_open_folder(kind):
    with start_or_skip(kind) as server:
        ours = psutil.Process(server._keeper.pid)
        commands = [*ours.cmdline(), *ours.children()[0].cmdline()]
        assert urlsplit(server.url).password not in " ".join(commands)
        assert server._folder.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("kind", [RedisServer, PostgresServer])
def test_the_folder_of_a_stopped_server_goes_after_its_owner_is_killed(kind):
    start_or_skip(kind).close()
    program = f"""from amnesia_check.stores import {kind.__name__} as Server
server = Server()
server.stop()
print(server._folder, flush=True)
input()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as owner:
        folder = Path(owner.stdout.readline().strip())
        assert (folder / "server.log").exists()
        owner.kill()
    with scratch_folder():
        assert not folder.exists()


def test_a_bot_that_quotes_its_addresses_shows_no_secret(make_bot):
    with closing(make_bot(TALKATIVE).chat({})) as chat:
        chat.say("Hello.")
        kept = [chat.reply, chat.prompt, *chat.stored(), chat.turns[0].output]
        chat.say("fail", may_fail=True)
        kept.append(str(chat.turns[1].error))
        chat.transcript.settings["CACHE"] = chat.redis_url
        page = drawing.conversation(chat.transcript, ["ana"])
    secrets = urlsplit(chat.model_url).path.split("/")[1], urlsplit(chat.redis_url).password
    for text in (*kept, page._repr_html_(), repr(page)):
        assert "redis://:lab-secret-***@" in text
        assert not any(secret in text for secret in secrets)


def test_a_report_hides_a_key_and_a_password_that_the_bots_error_quotes(tmp_path):
    bot = tmp_path / "bot.py"
    bot.write_text("import os\nraise OSError(*map(os.getenv, ['CRM_TOKEN', 'CRM']), 'Bikes Ltd')")
    settings = {"CRM_TOKEN": "sk-12345", "CRM": "crm://ana:hunter2@crm", "SHOP": "Bikes Ltd"}
    with pytest.raises(lab.LabError) as caught:
        lab.diagnose(bot, only=["recall"], env=settings)
    assert "[Errno ***] crm://ana:***@crm: 'Bikes Ltd'" in str(caught.value)
