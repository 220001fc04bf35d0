"""History per session on Redis, one turn at a time across processes.

    from redis_history import session

    with session("ana") as history:
        history.add_user_message("My order number is 4417.")
        print(history.messages)

From async code, use `async with in_thread(session("ana"))`. REDIS_URL is a server, or any node of
a cluster. Run it with `appendonly yes`. A turn renews a history's expiry: to HISTORY_TTL_SECONDS,
or without that setting, to what the key had.

It reads the lists of langchain-community's RedisChatMessageHistory. The class of that name in
langchain-redis stores JSON documents, which it cannot read: it refuses such a session.
It looks for those in a sample of about 10,000 keys, and if it finds any, each new session costs a
scan. Their layout was taken from that package's source, and the tests rebuild it.

It cannot tell a new session from one that expired, was evicted or was lost in a crash. A failover
can lose turns and leases. Redis does not keep a key's first TTL, so for a key of the stock class a
turn renews what is left plus the key's idle time.

Needs: pip install langchain-core redis
"""

import json
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from typing import Any
from uuid import uuid4

import redis
from langchain_core.messages import BaseMessage
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from draft_history import Draft, UnreadableRecord, decode, encode
from session_ids import customer_prefix, session_key

# One script, so nothing can come between the check of the lease and the write.
SAVE = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('LPUSH', KEYS[2], unpack(ARGV, 3))
if tonumber(ARGV[2]) > 0 then redis.call('EXPIRE', KEYS[2], ARGV[2]) end
redis.call('DEL', KEYS[1])
return 1
"""
# Redis counts a reply against `maxmemory` until it is sent, and evicts keys to make room for it.
# So a page ends once it has 64 kB. It counts from the old end, where a new turn shifts no index.
PAGE = """
local page, bytes = {}, 0
for position = tonumber(ARGV[1]), tonumber(ARGV[2]) do
    local record = bytes < 65536 and redis.call('LINDEX', KEYS[1], -position)
    if not record then break end
    page[#page + 1], bytes = record, bytes + #record
end
return page
"""
# langchain-redis has a key for each message: chat:SESSION:ULID, or earlier chat:SESSION:TIME.
DOCUMENT = re.compile(rb"(.+):(?:[0-9A-Z]{26}|\d{10}\.\d+)", re.DOTALL)
JSON_TYPE = b"ReJSON-RL"


class LeaseLost(TimeoutError):
    pass


@contextmanager
def session(session_id: str) -> Iterator[Draft]:
    """Lock and load. What the block adds is saved at its end, all of it or none."""
    key = _prefix() + session_key(session_id)
    with _lease(key) as token:
        if (ttl := _lifetime(key)) > 0:  # now too, or it could expire while the model answers
            _redis().expire(key, ttl)
        history = Draft(stored(session_id))
        yield history
        records = [encode(message, **({"ttl": ttl} if ttl else {})) for message in history.added]
        if records and not _redis().eval(SAVE, 2, _lease_key(key), key, token, ttl, *records):
            raise LeaseLost(f"This turn outlived its lease on {key!r} and was not saved.")


def stored(session_id: str) -> list[BaseMessage]:
    key = _prefix() + session_key(session_id)
    if not (records := read_list(_redis(), key)):
        _refuse_documents(session_id)
    numbered = enumerate(records, start=1)
    return [decode(record, f"index -{n} of Redis list {key!r}") for n, record in numbered]


def forget(session_id: str) -> None:
    _delete(_prefix() + session_key(session_id))


def forget_customer(customer: str) -> None:
    """Delete every session whose id came from session_of(customer, ...)."""
    for key in list(_redis().scan_iter(_prefix() + customer_prefix(customer) + "*", count=1000)):
        _delete(key.decode())


def connect(url: str, **options: Any) -> Any:
    """A client for the server at this URL, or for the whole cluster that it is a node of."""
    client: Any = redis.Redis.from_url(url, **options)
    if not _is_cluster(client):
        return client
    client.close()
    return redis.RedisCluster.from_url(url, **options)


def read_list(client: Any, key: str | bytes) -> list[bytes]:
    """A history's records, oldest first, in requests that are small enough to evict nothing."""
    records: list[bytes] = []
    length = client.llen(key)
    while (position := len(records) + 1) <= length:
        try:
            page = client.eval(PAGE, 1, key, position, length)
        except redis.exceptions.NoPermissionError:  # a user who may only read runs no script
            rest = [client.lindex(key, -n) for n in range(position, length + 1)]
            page = [] if None in rest else rest
        if not page:  # it has expired meanwhile
            return []
        records += page
    return records


def starting(prefix: bytes) -> bytes:
    """The SCAN pattern for the keys that start with exactly this."""
    return re.sub(rb"([*?\[\]\\])", rb"\\\1", prefix) + b"*"


def document_prefixes(prefix: str) -> list[bytes]:
    """Where langchain-redis's keys may be: under its default too, unless a prefix was chosen."""
    return [prefix.encode(), b"chat:"] if prefix == "message_store:" else [prefix.encode()]


def document_session(client: Any, prefix: bytes, key: bytes) -> bytes | None:
    """The session of this key, if it is a message of langchain-redis."""
    found = DOCUMENT.fullmatch(key, len(prefix))
    return found[1] if found and client.type(key) == JSON_TYPE else None


def _lifetime(key: str) -> int:
    """The seconds that a turn gives this key, or 0. Ask before anything else reads the key."""
    if (setting := int(os.environ.get("HISTORY_TTL_SECONDS", "0"))) > 0:
        return setting
    if (left := _redis().ttl(key)) < 0:
        return 0
    # Redis knows only what is left. Add the time since the key was used, less a second of rounding.
    with suppress(redis.ResponseError):  # an LFU policy keeps no idle time
        left += max((_redis().object("idletime", key) or 0) - 1, 0)
    # A read resets the idle time, so each turn also notes the lifetime in its records.
    with suppress(ValueError, TypeError, AttributeError):  # stored() names a damaged record
        left = max(left, json.loads(_redis().lindex(key, 0)).get("ttl", 0))
    return max(left, 1)


def _refuse_documents(session_id: str) -> None:
    client, name = _redis(), session_id.encode(errors="replace")
    for prefix in document_prefixes(_prefix()):
        if _has_documents(client, prefix):
            for key in client.scan_iter(starting(prefix + name + b":"), count=10_000):
                if document_session(client, prefix, key) == name:
                    raise UnreadableRecord(
                        f"Session {session_id!r} was stored by langchain-redis, as in {key!r}. "
                        "This reads only the lists of langchain-community. Nothing was changed."
                    )


@cache
def _has_documents(client: Any, prefix: bytes) -> bool:
    """Judged once, from a sample, so that other databases pay no scan for each new session."""
    try:
        keys = islice(client.scan_iter(count=500), 10_000)
        return any(document_session(client, prefix, k) for k in keys if k.startswith(prefix))
    except redis.exceptions.NoPermissionError:
        return False


def _is_cluster(client: Any) -> bool:
    with suppress(redis.ResponseError):  # every role may send HELLO, from Redis 6.2 on
        hello = client.execute_command("HELLO")
        return b"cluster" in (hello.values() if isinstance(hello, dict) else hello)
    try:
        client.cluster("info")
    except redis.ResponseError:
        return False
    return True


def _delete(key: str) -> None:
    with _lease(key):
        _redis().delete(key)


@contextmanager
def _lease(key: str) -> Iterator[str]:
    """Renewed while this process runs, so only a dead, paused or cut-off holder loses it."""
    wait = float(os.environ.get("TURN_WAIT_SECONDS", "30"))
    seconds = float(os.environ.get("TURN_LEASE_SECONDS", "10"))
    if seconds <= 0:
        raise ValueError("TURN_LEASE_SECONDS must be above 0, or a dead holder blocks for good.")
    lock = _redis().lock(_lease_key(key), seconds, thread_local=False)
    token, over = uuid4().hex, threading.Event()
    if not lock.acquire(blocking_timeout=wait, token=token):
        raise TimeoutError(f"Session {key!r} is still busy with another turn after {wait:g} s.")

    def renew() -> None:
        while not over.wait(seconds / 3):
            with suppress(redis.RedisError):  # the save finds out whether the lease held
                lock.reacquire()

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield token
    finally:
        over.set()
        with suppress(redis.RedisError):  # the save has let it go, or it will expire
            lock.release()


def _lease_key(key: str) -> str:
    if not isinstance(_redis(), redis.RedisCluster):
        return f"lease/{key}"
    # A script's keys must share a slot. The key cannot be its own tag, since it may hold braces.
    return f"lease/{{{_tags()[key_slot(key.encode())]}}}{key}"


@cache
def _tags() -> dict[int, int]:
    """For each slot of a cluster, the first number that falls in it."""
    tags: dict[int, int] = {}
    number = 0
    while len(tags) < REDIS_CLUSTER_HASH_SLOTS:
        tags.setdefault(key_slot(b"%d" % number), number)
        number += 1
    return tags


def _prefix() -> str:
    prefix = os.environ.get("HISTORY_PREFIX", "message_store:")
    # With two colons, "shop:eu:" + "ana" would be the key of "shop:" + "eu:ana".
    if prefix.find(":") != len(prefix) - 1 or not prefix or set(prefix) & set("/*?[]\\"):
        raise ValueError(f"HISTORY_PREFIX must be a plain name and one colon, not {prefix!r}.")
    return prefix


def _redis() -> Any:
    return _client(os.environ.get("REDIS_URL", "redis://localhost:6379/0"))


@cache
def _client(url: str) -> Any:
    return connect(url, socket_timeout=10, max_connections=10_000)
