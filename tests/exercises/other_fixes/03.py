"""Takes no lock: each turn is one atomic append, so there is nothing to overwrite."""

import json
import os

import redis
from langchain_openai import ChatOpenAI

llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
store = redis.Redis.from_url(os.environ["REDIS_URL"])


def chat(session_id, text):
    history = [tuple(json.loads(record)) for record in store.lrange(session_id, 0, -1)]
    reply = llm.invoke([*history, ("user", text)]).text
    store.rpush(session_id, json.dumps(["user", text]), json.dumps(["assistant", reply]))
    return reply
