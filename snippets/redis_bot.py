"""A bot whose histories are on Redis, so that they survive a restart and serve every replica.

    from redis_bot import chat

    chat("ana", "My order number is 4417.")
    print(chat("ana", "What is my order number?"))

Set OPENAI_API_KEY and REDIS_URL first. Take the session id from the login. The keys and records
are those of redis_history.py and of langchain-community's RedisChatMessageHistory, and not those
of langchain-redis. A turn is saved whole or not at all, and a failed save raises.

It takes no lock: two overlapping turns are both kept, but neither prompt holds the other. A retry
is a new turn, and each prompt holds the whole history. A history that Redis has lost looks like a
new session, so run Redis with `appendonly yes`.

Needs: pip install langchain langchain-openai redis
"""

import json
import os
import re

from langchain.chat_models import init_chat_model
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    message_to_dict,
    messages_from_dict,
)
from redis import Redis

SYSTEM = SystemMessage("You are the support assistant of a shop.")
TTL_SECONDS = int(os.environ.get("HISTORY_TTL_SECONDS", "0"))  # With 0, a history never expires.
PREFIX = os.environ.get("HISTORY_PREFIX", "message_store:")
if not re.fullmatch("[^:]+:", PREFIX):  # "shop:eu:" + "ana" is also "shop:" + "eu:ana".
    raise ValueError(f"HISTORY_PREFIX must be a name and one colon, not {PREFIX!r}.")

MODEL = os.environ.get("CHAT_MODEL") or "openai:" + os.environ.get("OPENAI_MODEL", "gpt-5.4-mini")
model = init_chat_model(MODEL, timeout=30)
REDIS_URL = os.environ.get("REDIS_URL", "redis://localhost:6379/0")
store = Redis.from_url(REDIS_URL, socket_timeout=10, max_connections=10_000)


def chat(session_id: str, text: str) -> str:
    key, question = _key(session_id), HumanMessage(text)
    # Load on every turn: a copy in this process would miss the turns of other replicas.
    answer = model.invoke([SYSTEM, *stored(session_id), question])
    # Half of an emoji cannot be sent back to the model, and would fail every later turn.
    reply = answer.text.encode(errors="replace").decode()
    with store.pipeline(transaction=True) as save:
        save.lpush(key, *(json.dumps(message_to_dict(m)) for m in (question, AIMessage(reply))))
        if TTL_SECONDS > 0:
            save.expire(key, TTL_SECONDS)
        else:
            save.persist(key)  # An earlier setting may have left a TTL on the key.
        save.execute()
    return reply


def stored(session_id: str) -> list[BaseMessage]:
    newest_first = store.lrange(_key(session_id), 0, -1)
    return messages_from_dict([json.loads(record) for record in reversed(newest_first)])


def forget(session_id: str) -> None:
    store.delete(_key(session_id))


def _key(session_id: str) -> str:
    # All customers without an id would share one history.
    if not isinstance(session_id, str) or not session_id.strip():
        raise ValueError(f"A session id must be a string that is not blank, not {session_id!r}.")
    return PREFIX + session_id
