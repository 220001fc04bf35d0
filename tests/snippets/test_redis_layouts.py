"""redis_history and the migration on a cluster, on keys that expire, and on another class's."""

import json
import os
import runpy
import socket
import time
from contextlib import ExitStack

import pytest
import redis
from langchain_core.messages import HumanMessage, message_to_dict

import redis_history
import threads
from amnesia_check.run_secrets import new_secret
from amnesia_check.stores import RedisServer
from migrate_histories import main
from real_servers import logged_in
from session_ids import session_of

ULID = "01JX3Q8ZK5M2N7P9R4S6T8V0WY"


class Node(RedisServer):
    password = new_secret()  # a client logs in to every node alike

    def _prepare(self, program):
        self._password = self.password
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.bus = probe.getsockname()[1]
        _, *options = super()._prepare(program)
        return [str(program), "--cluster-enabled", "yes", "--cluster-port", str(self.bus), *options]


@pytest.fixture
def cluster(model, monkeypatch):
    """Three nodes with a third of the slots each. REDIS_URL names the first."""
    with ExitStack() as stack:
        nodes = [stack.enter_context(Node()) for _ in range(3)]
        clients = [stack.enter_context(redis.from_url(node.url)) for node in nodes]
        for n, client in enumerate(clients):
            first, last = 16384 * n // 3, 16384 * (n + 1) // 3 - 1
            client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", n + 1)
            client.execute_command("CLUSTER", "ADDSLOTSRANGE", first, last)
        for client, other in zip(clients, [*nodes[1:], nodes[0]], strict=True):
            client.execute_command("CLUSTER", "MEET", "127.0.0.1", other.port, other.bus)
        deadline = time.monotonic() + 120
        while any(client.cluster("info")["cluster_state"] != "ok" for client in clients):
            assert time.monotonic() < deadline
        monkeypatch.setenv("REDIS_URL", nodes[0].url)
        yield nodes


@pytest.fixture
def client(model, real_redis, monkeypatch):
    monkeypatch.setenv("REDIS_URL", real_redis)
    with redis.from_url(real_redis) as client:
        yield client


def record(text):
    return json.dumps(message_to_dict(HumanMessage(text)))


def write(session_id, text):
    with redis_history.session(session_id) as history:
        history.add_user_message(text)


def texts(store, session_id):
    return [message.text for message in store.stored(session_id)]


def test_a_migration_reads_every_node_or_stops(cluster, capsys):
    names = [f"customer {n}" for n in range(30)]
    with redis.RedisCluster.from_url(cluster[0].url) as client:
        for name in names:
            client.lpush(f"message_store:{name}", record(name))
    assert all(redis.from_url(node.url).dbsize() for node in cluster)

    assert main([cluster[0].url]) == 0
    assert [texts(threads, name) for name in names] == [[name] for name in names]

    for node in cluster:  # a role that may ask for no INFO
        redis.from_url(node.url).execute_command("ACL SETUSER reader on >word ~* +@all -info")
    assert main([logged_in(cluster[0].url, "reader"), "--dry-run"]) == 0
    assert "30 already there" in capsys.readouterr().out

    cluster[2].kill()
    assert main([cluster[0].url]) == 2


def test_sessions_on_a_cluster_are_saved_locked_and_deleted(cluster, monkeypatch):
    anas = [session_of("ana", str(n)) for n in range(12)]
    odd = ["{tag}", "a{}b", "}{", "open{", "订单"]  # braces choose a key's node
    for name in anas + odd:
        write(name, "one")
        write(name, name)
        assert texts(redis_history, name) == ["one", name]
    assert all(redis.from_url(node.url).dbsize() for node in cluster)

    monkeypatch.setenv("TURN_WAIT_SECONDS", "0")
    with redis_history.session("}{"), pytest.raises(TimeoutError, match="busy"):
        write("}{", "too early")

    redis_history.forget_customer("ana")
    assert [len(redis_history.stored(name)) for name in anas + odd] == [0] * 12 + [2] * 5


def test_a_redis_without_hello_is_told_from_a_cluster(cluster, real_redis, monkeypatch):
    send = redis.Redis.execute_command

    def without_hello(client, name, *arguments, **options):
        return send(client, "UNKNOWN" if name == "HELLO" else name, *arguments, **options)

    monkeypatch.setattr(redis.Redis, "execute_command", without_hello)
    kinds = [type(redis_history.connect(url)) for url in (cluster[0].url, real_redis)]
    assert kinds == [redis.RedisCluster, redis.Redis]


@pytest.fixture(params=["redis_history", "redis_bot"])
def turn(request, client):
    """turn() is one turn of Ana's, on either of the two snippets that keep a history on Redis."""
    if request.param == "redis_history":
        return lambda: write("ana", "Hello.")
    bot = runpy.run_path(redis_history.__file__.replace("redis_history", "redis_bot"))
    return lambda: bot["chat"]("ana", "Hello.")


def test_a_turn_renews_the_expiry_that_the_key_had(client, turn):
    key = "message_store:ana"
    client.lpush(key, record("one"))
    # As the stock class leaves it with ttl=3600, 3,000 seconds after its last turn.
    client.restore(key, 600_000, client.dump(key), replace=True, idletime=3000)
    turn()
    assert 3500 < client.ttl(key) <= 3600
    client.expire(key, 5)
    redis_history.stored("ana")  # after a read, Redis no longer knows when the key was written
    turn()
    assert 3500 < client.ttl(key) <= 3600
    client.persist(key)
    turn()
    assert client.ttl(key) == -1


def test_the_expiry_stays_on_a_server_that_keeps_no_idle_time(client, turn):
    client.lpush("message_store:ana", record("one"))
    client.expire("message_store:ana", 1000)
    client.config_set("maxmemory-policy", "allkeys-lfu")
    try:
        turn()
    finally:
        client.config_set("maxmemory-policy", "noeviction")
    assert 900 < client.ttl("message_store:ana") <= 1000


@pytest.mark.parametrize("setting, lifetime", [("0", 5000), ("90000", 90000)])
def test_a_history_does_not_expire_while_the_model_answers(client, monkeypatch, setting, lifetime):
    monkeypatch.setenv("HISTORY_TTL_SECONDS", "5000")
    write("ana", "one")
    client.expire("message_store:ana", 1000)
    monkeypatch.setenv("HISTORY_TTL_SECONDS", setting)
    with redis_history.session("ana"):
        assert lifetime - 500 < client.ttl("message_store:ana") <= lifetime


@pytest.fixture
def documents(client, monkeypatch):
    """The keys of langchain-redis. This server has no JSON module, so strings stand in."""
    monkeypatch.setattr(redis_history, "JSON_TYPE", b"string", raising=False)
    client.mset({f"chat:a[1]:{ULID}": "{}", f"chat:a[1]:{ULID[:-1]}Z": "{}"})
    client.set("chat:eu:ben:1718000000.25", "{}")  # its earlier releases end a key with the time
    client.hset(f"chat:zoe:{ULID}", "of", "another application")


@pytest.mark.usefixtures("documents")
def test_a_session_of_langchain_redis_is_refused_and_others_go_on(client, monkeypatch):
    before = set(client.keys())
    for name in ("a[1]", "eu:ben"):
        with pytest.raises(RuntimeError, match="langchain-redis"):
            write(name, "Do you remember me?")
    assert set(client.keys()) == before

    for name in ("a1", "eu", "ben", "zoe"):
        write(name, "Hello.")
    monkeypatch.setenv("HISTORY_PREFIX", "shop:")
    write("a[1]", "Another application's session.")


@pytest.mark.usefixtures("documents")
def test_a_migration_names_each_session_of_langchain_redis_once(client, capsys):
    client.lpush("message_store:ana", record("one"))
    assert main([os.environ["REDIS_URL"]]) == 1
    *named, total = capsys.readouterr().out.splitlines()
    assert sorted(line.split("'")[1] for line in named) == ["a[1]", "eu:ben"]
    assert all("langchain-redis" in line for line in named)
    assert total.startswith("Sessions: 1 carried, 0 already there, 2 left behind.")

    assert main([os.environ["REDIS_URL"], "--prefix", "chat:"]) == 1
    assert capsys.readouterr().out.count("langchain-redis") == 2
