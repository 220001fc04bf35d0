"""A diagnosis reaches only its own servers. The "production" here is a socket of the test's."""

import socket

import pytest
import redis

from amnesia_check.stores.embedded import EmbeddedRedis
from labsupport import LabError, diagnose

REMEMBERS = "def chat(s, text): return answer(memory[s], text)"


@pytest.fixture
def production():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


def was_reached(server):
    try:
        server.accept()[0].close()
    except BlockingIOError:
        return False
    return True


@pytest.mark.parametrize(
    "attempt",
    [
        "socket.create_connection(ADDRESS)",
        "socket.socket().connect_ex(ADDRESS)",
        "asyncio.run(asyncio.open_connection(*ADDRESS))",
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'', ADDRESS)",
    ],
)
def test_a_hard_coded_address_is_refused_even_if_the_bot_hides_it(write_bot, production, attempt):
    host, port = production.getsockname()
    bot = write_bot(f"""
        import asyncio, contextlib, socket
        ADDRESS = {host!r}, {port}
        def chat(s, text):
            with contextlib.suppress(Exception):
                {attempt}
            return answer(memory[s], text)
        """)
    bot.with_name(".env").write_text(f"OPENAI_BASE_URL=http://{host}:{port}/v1", "utf-8")
    with pytest.raises(LabError, match=f"tried to reach {host}:{port}.*--allow"):
        diagnose(bot, only=["recall"])
    assert not was_reached(production)


def test_allow_opts_in_under_either_name_of_loopback(write_bot, production):
    address = production.getsockname()
    bot = write_bot(f"import socket\nsocket.create_connection({address})\n{REMEMBERS}")
    assert diagnose(bot, only=["recall"], allow=[f"localhost:{address[1]}"]).passed
    assert was_reached(production)


def test_a_name_is_refused_before_it_is_looked_up(write_bot):
    # The event alone, as getaddrinfo raises it: were the guard broken, nothing would be sent.
    bot = write_bot("import sys\nsys.audit('socket.getaddrinfo', 'db.invalid', 6379, 0, 0, 0)")
    with pytest.raises(LabError, match="tried to reach db.invalid:6379"):
        diagnose(bot, only=["recall"])


def test_neither_dotenv_nor_the_shell_redirects_a_bot(write_bot, production, monkeypatch):
    url = "http://{}:{}/v1".format(*production.getsockname())
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    monkeypatch.setenv("LAB_REDIS_URL", url.replace("http", "redis"))
    bot = write_bot(f"""
        import dotenv
        dotenv.load_dotenv(override=True)
        os.environ.update(dotenv.dotenv_values())
        {REMEMBERS}
        """)
    bot.with_name(".env").write_text(f"OPENAI_BASE_URL={url}", "utf-8")
    assert diagnose(bot, only=["recall"], cwd=bot.parent).passed
    assert not was_reached(production)


def test_a_bot_may_talk_to_a_server_of_its_own(write_bot):
    bot = write_bot(f"""
        import socket
        own = socket.create_server(("127.0.0.1", 0))
        socket.create_connection(own.getsockname())
        {REMEMBERS}
        """)
    assert diagnose(bot, only=["recall"]).passed


def test_a_given_store_is_added_to_and_never_cleared(write_bot):
    bot = write_bot("""
        import redis
        client = redis.from_url(os.environ["REDIS_URL"])
        def chat(s, text):
            client.rpush(s, text)
            return ask(b" ".join(client.lrange(s, 0, -1)).decode())
        """)
    server = EmbeddedRedis()
    try:
        with redis.from_url(server.url) as client:
            client.set("theirs", 1)
            keys = {b"theirs"}
            for _run in range(2):
                assert diagnose(bot, only=["recall"], redis_url=server.url).passed
                assert set(client.keys()) > keys
                keys = set(client.keys())
    finally:
        server.close()


UVLOOP_ATTEMPTS = [
    "loop.create_connection(asyncio.Protocol, *ADDRESS)",
    "loop.create_connection(asyncio.Protocol, host=ADDRESS[0], port=str(ADDRESS[1]))",
    "loop.sock_connect(socket.socket(), ADDRESS)",
    "loop.create_datagram_endpoint(asyncio.DatagramProtocol, remote_addr=ADDRESS)",
]


@pytest.mark.parametrize("attempt", UVLOOP_ATTEMPTS)
def test_uvloop_is_guarded(write_bot, production, attempt):
    bot = write_bot(f"""
        import asyncio, socket, uvloop
        ADDRESS, loop = {production.getsockname()}, uvloop.new_event_loop()
        loop.run_until_complete({attempt})
        {REMEMBERS}
        """)
    with pytest.raises(LabError, match=f"tried to reach 127.0.0.1:{production.getsockname()[1]}"):
        diagnose(bot, only=["recall"])
    assert not was_reached(production)


@pytest.mark.parametrize("call", ["OpenAI(URL).{}", "asyncio.run(AsyncOpenAI(URL).{})"])
def test_a_models_client_is_never_told_of_allow_whatever_its_host(write_bot, production, call):
    url = "base_url='http://{}:{}/v1'".format(*production.getsockname())
    attempt = call.replace("URL", url).format("chat.completions.create(model='m', messages=[])")
    bot = write_bot(f"import asyncio\nfrom openai import AsyncOpenAI, OpenAI\n{attempt}")
    with pytest.raises(LabError, match="must not call a model but the lab's") as refusal:
        diagnose(bot, only=["recall"])
    assert "--allow" not in str(refusal.value) and not was_reached(production)


def test_a_lessons_bot_is_guarded_but_for_the_addresses_that_run_gives_it(make_bot, production):
    address = production.getsockname()
    bot = make_bot(f"import socket\ndef chat(s, text): socket.create_connection({address})")
    refused = pytest.raises(LabError, match=r"tried to reach.*bot.run\(NAME=URL\)")
    with refused, bot.run(show=False) as chat:
        chat.say("Hello")
    assert not was_reached(production)
    with bot.run(show=False, ORDERS="http://{}:{}/orders".format(*address)) as chat:
        chat.say("Hello")
    assert was_reached(production)
