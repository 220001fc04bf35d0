import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import psycopg
import pytest
import redis

from amnesia_check.errors import LabError
from amnesia_check.stores import PostgresServer, RedisServer
from amnesia_check.stores.embedded import EmbeddedRedis
from real_servers import start_or_skip

PARENT = """
import os, sys
from pathlib import Path
from amnesia_check.stores import Stores

with Stores(Path(sys.argv[1]), os.environ) as first:
    with Stores(Path(sys.argv[1]), os.environ) as second:
        print(second.description, flush=True)
        input()
"""


@pytest.mark.parametrize("append_only, kept", [(False, 0), (True, 200)])
def test_a_killed_redis_keeps_only_what_is_in_its_append_only_file(append_only, kept):
    with start_or_skip(RedisServer, append_only=append_only) as server:
        client = redis.Redis.from_url(server.url)
        for number in range(200):
            client.lpush("history", number)
        server.kill()
        server.start()
        assert redis.Redis.from_url(server.url).llen("history") == kept


def test_each_url_is_an_empty_database(redis_server, postgres_server):
    for _ in range(2):
        assert redis.Redis.from_url(redis_server.new_url()).incr("count") == 1
        with psycopg.connect(postgres_server.new_url()) as connection:
            connection.execute("CREATE TABLE once (id int)")


def test_the_pooler_keeps_no_session_and_no_prepared_statement(pgbouncer):
    with (
        psycopg.connect(pgbouncer, autocommit=True) as one,
        psycopg.connect(pgbouncer, autocommit=True) as other,
    ):
        one.execute("SELECT 1", prepare=True)
        with pytest.raises(psycopg.errors.DuplicatePreparedStatement):
            other.execute("SELECT 1", prepare=True)


def test_postgres_wants_its_password(postgres_server):
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(postgres_server.url, password="another")


def test_real_servers_start_once_listen_on_loopback_and_die_with_a_killed_parent(
    redis_server, postgres_server, tmp_path, monkeypatch
):
    monkeypatch.setenv("LAB_STORES", "real")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PARENT, tmp_path], **pipes) as parent:
        assert b"a throw-away Redis and a throw-away PostgreSQL" in parent.stdout.readline()
        keepers = psutil.Process(parent.pid).children()
        servers = [server for keeper in keepers for server in keeper.children()]
        ports = [server.cmdline() for server in servers]
        parent.kill()
    assert len(servers) == 2
    assert all("127.0.0.1" in " ".join(command) for command in ports)
    assert psutil.wait_procs(servers, timeout=60)[1] == []


def test_close_removes_the_data():
    with start_or_skip(RedisServer) as server:
        folder = Path(redis.Redis.from_url(server.url).config_get("dir")["dir"])
        assert folder.exists()
    assert not folder.exists()


@pytest.mark.parametrize("kind", [RedisServer, PostgresServer])
def test_a_missing_program_is_named(kind, monkeypatch):
    monkeypatch.setattr(kind, "program", "not-installed")
    assert not kind.available()
    with pytest.raises(LabError, match=f"not-installed is not on the PATH. Install {kind.package}"):
        kind()


@pytest.mark.asyncio
async def test_an_async_client_reads_a_long_value_from_the_embedded_redis():
    with closing(EmbeddedRedis()) as server:
        async with redis.asyncio.from_url(server.url) as client:
            await client.set("history", value := b"x" * 500_000)
            assert await client.get("history") == value


def test_a_bare_hello_leaves_the_protocol_as_it_is():
    with closing(EmbeddedRedis()) as server:
        client = redis.Redis.from_url(server.url, protocol=3, socket_timeout=5, retry=None)
        assert client.execute_command("HELLO")[b"proto"] == 3
        assert client.get("nothing") is None
        client.close()
