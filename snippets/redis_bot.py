"""A bot whose histories are on Redis, so that they survive a restart and serve every replica.

    from redis_bot import chat

    chat("ana", "My order number is 4417.")
    print(chat("ana", "What is my order number?"))

Set OPENAI_API_KEY and REDIS_URL first. Take the session id from the login. The keys and records
are those of redis_history.py and of langchain-community's RedisChatMessageHistory, and not those
of langchain-redis. A turn is saved whole or not at all, and a failed save raises.

A session takes one turn at a time, and a retry with the same `request_id` gets the first reply
again. A turn renews the key's expiry. Each prompt holds the whole history. A history that Redis
has lost looks like a new session, so run Redis with `appendonly yes`. It serves no cluster.

Needs: pip install langchain langchain-openai redis
"""

import json
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import Any
from uuid import uuid4

from langchain.chat_models import init_chat_model
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    message_to_dict,
    messages_from_dict,
)
from redis import Redis, RedisError, ResponseError

SYSTEM = SystemMessage("You are the support assistant of a shop.")
TTL_SECONDS = int(os.environ.get("HISTORY_TTL_SECONDS", "0"))  # With 0, a key keeps its own.
LEASE_SECONDS, WAIT_SECONDS = 10, 30
PREFIX = os.environ.get("HISTORY_PREFIX", "message_store:")
if not re.fullmatch("[^:]+:", PREFIX):  # "shop:eu:" + "ana" is also "shop:" + "eu:ana".
    raise ValueError(f"HISTORY_PREFIX must be a name and one colon, not {PREFIX!r}.")

# Redis counts a reply against `maxmemory` until it is sent, and evicts keys to make room for it.
# So a page ends once it has 64 kB. The oldest record is the last of the list.
PAGE = """
local page, bytes = {}, 0
while bytes < 65536 do
    local record = redis.call('LINDEX', KEYS[1], -1 - ARGV[1] - #page)
    if not record then break end
    page[#page + 1], bytes = record, bytes + #record
end
return page
"""
# One script, so nothing can come between the check of the lease and the write.
SAVE = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('LPUSH', KEYS[2], ARGV[3], ARGV[4])
if tonumber(ARGV[2]) > 0 then redis.call('EXPIRE', KEYS[2], ARGV[2]) end
return 1
"""

MODEL = os.environ.get("CHAT_MODEL") or "openai:" + os.environ.get("OPENAI_MODEL", "gpt-5.4-mini")
model = init_chat_model(MODEL, timeout=30)
REDIS_URL = os.environ.get("REDIS_URL", "redis://localhost:6379/0")
store: Any = Redis.from_url(REDIS_URL, socket_timeout=10, max_connections=10_000)


def chat(session_id: str, text: str, request_id: str | None = None) -> str:
    key, question = _key(session_id), HumanMessage(text, id=f"request:{request_id or uuid4()}")
    with _lease(key) as token:
        if (ttl := _lifetime(key)) > 0:  # Now too, or it could expire while the model answers.
            store.expire(key, ttl)
        # Load on every turn: a copy in this process would miss the turns of other replicas.
        history = stored(session_id)
        for asked, answered in pairwise(history):
            if asked.id == question.id:
                if asked.text != text:
                    raise ValueError(f"The id {request_id!r} was already used for other text.")
                return str(answered.text)
        answer = model.invoke([SYSTEM, *history, question])
        # Half of an emoji cannot be sent back to the model, and would fail every later turn.
        reply = answer.text.encode(errors="replace").decode()
        turn = [
            json.dumps({**message_to_dict(m), "ttl": ttl}) for m in (question, AIMessage(reply))
        ]
        if not store.eval(SAVE, 2, f"lease/{key}", key, token, ttl, *turn):
            raise TimeoutError(f"This turn outlived its lease on {key!r} and was not saved.")
    return reply


def stored(session_id: str) -> list[BaseMessage]:
    records: list[bytes] = []
    while page := store.eval(PAGE, 1, _key(session_id), len(records)):
        records += page
    return messages_from_dict([json.loads(record) for record in records])


def forget(session_id: str) -> None:
    with _lease(key := _key(session_id)):  # Or a turn under way would bring the session back.
        store.delete(key)


@contextmanager
def _lease(key: str) -> Iterator[str]:
    """Renewed while this process runs, so only a dead, paused or cut-off holder loses it."""
    lock = store.lock(f"lease/{key}", LEASE_SECONDS, thread_local=False)
    token, over = uuid4().hex, threading.Event()
    if not lock.acquire(blocking_timeout=WAIT_SECONDS, token=token):
        raise TimeoutError(f"Session {key!r} is still busy with another turn.")

    def renew() -> None:
        while not over.wait(LEASE_SECONDS / 3):
            with suppress(RedisError):  # The save finds out whether the lease held.
                lock.reacquire()

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield token
    finally:
        over.set()
        with suppress(RedisError):  # It will expire.
            lock.release()


def _lifetime(key: str) -> int:
    """The seconds that a turn gives this key, or 0. Ask before anything else reads the key."""
    if TTL_SECONDS > 0 or (left := store.ttl(key)) < 0:
        return TTL_SECONDS
    # Redis knows only what is left. Add the time since the key was used, less a second of rounding.
    with suppress(ResponseError):  # An LFU policy keeps no idle time.
        left += max((store.object("idletime", key) or 0) - 1, 0)
    # A read resets the idle time, so each turn also notes the lifetime in its records.
    return max(left, json.loads(store.lindex(key, 0) or "{}").get("ttl", 0), 1)


def _key(session_id: str) -> str:
    # All customers without an id would share one history.
    if not isinstance(session_id, str) or not session_id.strip():
        raise ValueError(f"A session id must be a string that is not blank, not {session_id!r}.")
    return PREFIX + session_id
