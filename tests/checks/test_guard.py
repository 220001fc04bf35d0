"""A diagnosis reaches only its own servers. The "production" here is a socket of the test's."""

import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import redis

from amnesia_check.bots.worker.drivers import grpc_addresses
from amnesia_check.environment import dummy_key_advice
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
        os.chdir(os.environ["TMPDIR"])
        on_a_file = socket.create_server("own", family=socket.AF_UNIX)
        socket.socket(socket.AF_UNIX).connect(os.path.abspath("own"))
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


GRPC_ATTEMPTS = [
    "grpc.insecure_channel(TARGET).unary_unary('/shop/Save')(b'', timeout=2)",
    "grpc.insecure_channel('dns:///' + TARGET).stream_unary('/shop/Save').future([]).result(2)",
    "grpc.channel_ready_future(grpc.insecure_channel('ipv4:' + TARGET)).result(2)",
    "await grpc.aio.insecure_channel(TARGET).unary_unary('/shop/Save')(b'', timeout=2)",
    "await asyncio.wait_for(grpc.aio.insecure_channel(TARGET).channel_ready(), 2)",
]
GRPC_BOT = """
import asyncio, grpc
TARGET = {!r}
async def attempt(): {}
asyncio.run(attempt())
"""


@pytest.mark.parametrize("attempt", GRPC_ATTEMPTS)
def test_grpc_is_guarded(write_bot, production, attempt):
    target = "{}:{}".format(*production.getsockname())
    with pytest.raises(LabError, match=f"tried to reach {target}"):
        diagnose(write_bot(GRPC_BOT.format(target, attempt)), only=["recall"])
    assert not was_reached(production)


def test_a_grpc_channel_may_lie_unused_or_reach_what_is_allowed(write_bot, production):
    import grpc

    server = grpc.server(ThreadPoolExecutor(1))
    save = {"Save": grpc.unary_unary_rpc_method_handler(lambda *_: b"saved")}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("shop", save)])
    target = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    unused = "grpc.insecure_channel('{}:{}').unary_unary('/a/B')".format(*production.getsockname())
    calls = f"{unused}; assert {GRPC_ATTEMPTS[0]} == {GRPC_ATTEMPTS[3]} == b'saved'"
    try:
        bot = write_bot(GRPC_BOT.format(target, calls.replace("=2", "=60")) + REMEMBERS)
        assert diagnose(bot, only=["recall"], allow=[target]).passed
    finally:
        server.stop(0).wait()
    assert not was_reached(production)


@pytest.mark.parametrize(
    ("target", "addresses"),
    [
        ("db.invalid", [("db.invalid", 443)]),
        ("ipv6:[::1]:7,[::2]", [("::1", 7), ("::2", 443)]),
        ("unix:///run/db.sock", ["/run/db.sock"]),
    ],
)
def test_the_addresses_in_a_grpc_target(target, addresses):
    assert grpc_addresses(target) == addresses


SQLITE_BOT = """
FILE = Path({file!r})
{opening}
def chat(s, text):
    run("CREATE TABLE IF NOT EXISTS said (session, text)")
    run("INSERT INTO said VALUES (?, ?)", s, text)
    assert run("SELECT * FROM shop") == [("Bikes",)]
    return ask(" ".join(row[0] for row in run("SELECT text FROM said WHERE session = ?", s)))
"""
PLAIN = """def run(sql, *values):
    with closing({}) as db, db: return db.execute(sql, values).fetchall()"""
OPENINGS = {
    "a path": PLAIN.format("sqlite3.connect(FILE)"),
    "a URI": PLAIN.format("sqlite3.connect(database=FILE.as_uri() + '?mode=rw', uri=True)"),
    "aiosqlite": """import aiosqlite, asyncio
async def arun(sql, values):
    async with aiosqlite.connect(FILE, isolation_level=None) as db:
        return await db.execute_fetchall(sql, values)
def run(sql, *values): return asyncio.run(arun(sql, values))""",
    "SQLAlchemy": """import sqlalchemy
def run(sql, *values):
    with sqlalchemy.create_engine(f"sqlite:///{FILE}").begin() as db:
        rows = db.exec_driver_sql(sql, values)
        return rows.returns_rows and rows.all()""",
}


@pytest.fixture
def real_file(tmp_path):
    """A database that production has open, so that its newest row is only in the log."""
    (folder := tmp_path / "my data").mkdir()
    with closing(sqlite3.connect(folder / "shop.db", isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE shop AS SELECT 'Bikes'")
        yield folder / "shop.db"


def beside(file):
    return {each.name: each.read_bytes() for each in file.parent.iterdir()}


@pytest.mark.parametrize("opening", OPENINGS)
def test_a_bot_gets_one_copy_of_its_sqlite_file_for_the_whole_run(write_bot, real_file, opening):
    bot = write_bot(SQLITE_BOT.format(file=str(real_file), opening=OPENINGS[opening]))
    before = beside(real_file)
    assert diagnose(bot, only=["restart", "replicas"]).passed
    assert beside(real_file) == before


@pytest.mark.parametrize("option", ["allow", "database_url", "cwd"])
def test_a_sqlite_file_that_an_option_names_is_written(write_bot, real_file, option):
    given = {"allow": str(real_file), "database_url": f"sqlite:///{real_file}"}
    bot = write_bot(SQLITE_BOT.format(file=str(real_file), opening=OPENINGS["a path"]))
    before = beside(real_file)
    assert diagnose(bot, only="recall", **{option: given.get(option, real_file.parent)}).passed
    assert beside(real_file) != before


def test_a_bot_finds_the_new_file_that_it_made_beside_its_source(write_bot):
    first = """FILE = Path(__file__).with_name("new.db")
if not (FILE.exists() and os.path.isfile(FILE)): run("CREATE TABLE shop AS SELECT 'Bikes'")"""
    bot = write_bot(SQLITE_BOT.format(file="", opening=f"{OPENINGS['a path']}\n{first}"))
    assert diagnose(bot, only="restart").passed
    assert not bot.with_name("new.db").exists()


def test_a_bot_that_deletes_its_file_at_the_start_loses_only_the_copy(write_bot, real_file):
    afresh = """if os.path.exists(FILE): os.remove(FILE)
Path(f"{FILE}-wal").unlink(missing_ok=True)
run("CREATE TABLE shop AS SELECT 'Bikes'")"""
    opening, before = f"{OPENINGS['a path']}\n{afresh}", beside(real_file)
    bot = write_bot(SQLITE_BOT.format(file=str(real_file), opening=opening))
    assert diagnose(bot, only=["recall", "restart"]).failed == ["restart"]
    assert beside(real_file) == before


def test_a_way_to_open_sqlite_that_gets_no_copy_is_refused(write_bot, real_file):
    opening = PLAIN.format("sqlite3.Connection(FILE)")
    with pytest.raises(LabError, match="refused to open .*shop.db.*--allow"):
        diagnose(write_bot(SQLITE_BOT.format(file=str(real_file), opening=opening)), only="recall")


def test_an_app_that_a_dummy_key_misleads_is_told_how_to_empty_it(write_bot):
    bot = write_bot(f"""
        if os.getenv("AZURE_OPENAI_API_KEY"):
            raise ValueError("AZURE_OPENAI_DEPLOYMENT_MAP must be set")
        {REMEMBERS}
        """)
    with pytest.raises(LabError) as refusal:
        diagnose(bot, only="recall")
    [advice] = dummy_key_advice(str(refusal.value))
    assert advice.endswith("--env AZURE_OPENAI_API_KEY=")
    assert diagnose(bot, only="recall", env=advice.split()[-1]).passed
