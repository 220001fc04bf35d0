"""Redis counts unsent replies against `maxmemory`, so a large read can evict what it reads."""

import json
import runpy
from pathlib import Path

import pytest
import redis
from langchain_core.messages import AIMessage, HumanMessage, message_to_dict

import legacy_histories
import redis_history
from amnesia_check.stores import RedisServer
from labsupport import audit
from real_servers import logged_in, start_or_skip

SHAPES = {  # for each session, the length of each message
    "many sessions": [[1000] * 20] * 1000,
    "one long session": [[10_000] * 2000] + [[100] * 2] * 20,
    "pictures among short turns": [[10] * 1500 + [300_000] * 60 + [10] * 1500] + [[100] * 2] * 20,
}


def record(number, length):
    kind = AIMessage if number % 2 else HumanMessage
    return json.dumps(message_to_dict(kind(f"{number} ".ljust(length, "x"), id=None)))


@pytest.fixture(params=SHAPES)
def shape(request):
    return SHAPES[request.param]


@pytest.fixture
def url(shape, model, monkeypatch):
    """A server that is 90% full, and evicts the keys that were used longest ago."""
    with start_or_skip(RedisServer) as server, redis.from_url(server.url) as client:
        for session, lengths in enumerate(shape):
            records = [record(number, length) for number, length in enumerate(lengths)]
            step = 20 if max(lengths) <= 1000 else 1  # a large request would raise the peak too
            for start in range(0, len(records), step):
                client.lpush(f"message_store:{session}", *records[start : start + step])
        client.execute_command("ACL SETUSER reader on >word ~* +@read")
        client.connection_pool.disconnect()  # which frees its buffers
        client.config_set("maxmemory", int(client.info("memory")["used_memory"] / 0.9))
        client.config_set("maxmemory-policy", "allkeys-lru")
        monkeypatch.setenv("REDIS_URL", server.url)
        yield server.url


def assert_nothing_was_evicted(url, shape):
    with redis.from_url(url) as client:
        assert (client.info("stats")["evicted_keys"], client.dbsize()) == (0, len(shape))
        # Above the limit, any other client's command would have made it evict.
        memory = client.info("memory")
        assert memory["used_memory_peak"] < memory["maxmemory"]


def as_reader(url):
    return logged_in(url, "reader")


def test_the_audit(url, shape):
    report = audit(as_reader(url))
    assert_nothing_was_evicted(url, shape)
    assert (report.threads, report.findings) == (len(shape), [])
    assert json.loads(report.to_json())["summary"]["largest"][0]["messages"] == len(shape[0])


@pytest.mark.parametrize("login", [str, as_reader])
def test_the_migrations_reader(url, shape, login):
    read = {int(history.session_id): history for history in legacy_histories.read(login(url))}
    assert_nothing_was_evicted(url, shape)
    assert [len(read[session].records) for session in sorted(read)] == list(map(len, shape))
    expected = [record(number, length) for number, length in enumerate(shape[0])]
    assert [text.decode() for _, text in read[0].records] == expected


@pytest.mark.parametrize("name", ["redis_history", "redis_bot"])
def test_a_bot(url, shape, name):
    stored = runpy.run_path(str(Path(redis_history.__file__).with_stem(name)))["stored"]
    numbers = [int(message.text.split()[0]) for message in stored("0")]
    assert_nothing_was_evicted(url, shape)
    assert numbers == list(range(len(shape[0])))
