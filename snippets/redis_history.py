"""History per session on Redis, one turn at a time across processes.

    with session(session_id) as history: ...
    async with in_thread(session(session_id)) as history: ...

It reads what RedisChatMessageHistory wrote. Run Redis with `appendonly yes`.

Needs: pip install langchain-core redis
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from uuid import uuid4

import redis
from langchain_core.messages import BaseMessage

from draft_history import Draft, decode, encode
from session_ids import customer_prefix, session_key

# One script, so nothing can come between the check of the lease and the write.
SAVE = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('LPUSH', KEYS[2], unpack(ARGV, 3))
if tonumber(ARGV[2]) > 0 then redis.call('EXPIRE', KEYS[2], ARGV[2]) end
redis.call('DEL', KEYS[1])
return 1
"""


class LeaseLost(TimeoutError):
    pass


@contextmanager
def session(session_id: str) -> Iterator[Draft]:
    """Lock and load. What the block adds is saved at its end, all of it or none."""
    key, ttl = _prefix() + session_key(session_id), int(os.environ.get("HISTORY_TTL_SECONDS", "0"))
    with _lease(key) as token:
        history = Draft(stored(session_id))
        yield history
        records = [encode(message) for message in history.added]
        if records and not _redis().eval(SAVE, 2, f"lease/{key}", key, token, ttl, *records):
            raise LeaseLost(f"This turn outlived its lease on {key!r} and was not saved.")


def stored(session_id: str) -> list[BaseMessage]:
    key = _prefix() + session_key(session_id)
    oldest_first = enumerate(reversed(_redis().lrange(key, 0, -1)), start=1)
    return [decode(record, f"index -{n} of Redis list {key!r}") for n, record in oldest_first]


def forget(session_id: str) -> None:
    _delete(_prefix() + session_key(session_id))


def forget_customer(customer: str) -> None:
    """Delete every session whose id came from session_of(customer, ...)."""
    for key in list(_redis().scan_iter(_prefix() + customer_prefix(customer) + "*", count=1000)):
        _delete(key.decode())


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
    lock = _redis().lock(f"lease/{key}", seconds, thread_local=False)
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


def _prefix() -> str:
    prefix = os.environ.get("HISTORY_PREFIX", "message_store:")
    # With two colons, "shop:eu:" + "ana" would be the key of "shop:" + "eu:ana".
    if prefix.find(":") != len(prefix) - 1 or not prefix or set(prefix) & set("/*?[]\\"):
        raise ValueError(f"HISTORY_PREFIX must be a plain name and one colon, not {prefix!r}.")
    return prefix


def _redis() -> Any:
    return _client(os.environ.get("REDIS_URL", "redis://localhost:6379/0"))


@cache
def _client(url: str) -> redis.Redis:
    return redis.Redis.from_url(url, socket_timeout=10, max_connections=10_000)
