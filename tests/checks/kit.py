"""What the test bots share. Standard library only, so that they start at once."""

import hashlib
import http.client
import json
import os
import re
import sqlite3
from collections import defaultdict
from contextlib import closing, contextmanager
from pathlib import Path

memory = defaultdict(list)


def user(text):
    return {"role": "user", "content": text}


def ai(text):
    return {"role": "assistant", "content": text}


def system(text):
    return {"role": "system", "content": text}


def complete(messages, **options):
    address, path = os.environ["OPENAI_BASE_URL"].split("/", 3)[2:]
    body = json.dumps({"messages": messages, **options})
    with closing(http.client.HTTPConnection(address)) as model:
        model.request("POST", f"/{path}/chat/completions", body)
        return json.load(model.getresponse())["choices"][0]["message"]


def ask(messages, **options):
    return complete([user(messages)] if isinstance(messages, str) else messages, **options)[
        "content"
    ]


def offer(*names):
    parameters = {
        "type": "object",
        "properties": {"note": {"type": "string"}},
        "required": ["note"],
    }
    return [{"type": "function", "function": {"name": n, "parameters": parameters}} for n in names]


def result(call, text):
    return {"role": "tool", "tool_call_id": call["id"], "content": text}


def act(history, text, show=list, **tools):
    """An agent's turn on a list. A tool takes its one argument."""
    history.append(user(text))
    while True:
        history.append(reply := complete(show(history), tools=offer(*tools)))
        if "tool_calls" not in reply:
            return reply["content"]
        for call in reply["tool_calls"]:
            note = json.loads(call["function"]["arguments"])["note"]
            history.append(result(call, tools[call["function"]["name"]](note)))


def size(messages):
    return sum(len(message["content"] or "") // 4 + 6 for message in messages)


def newest(messages, tokens):
    """The newest whole turns that fit."""
    starts = [at for at, message in enumerate(messages) if message["role"] == "user"]
    return next((messages[at:] for at in starts if size(messages[at:]) <= tokens), [])


def flat(messages):
    return "\n".join(f"{message['role']}: {message['content']}" for message in messages)


def answer(history, text, show=list):
    """One turn on a list. `show` picks what the model sees of it."""
    reply = ask([*show(history), user(text)])
    history += [user(text), ai(reply)]
    return reply


def closest(texts, query, count):
    words = set(re.findall(r"\w+", query))
    return sorted(texts, key=lambda text: -len(words & set(re.findall(r"\w+", text))))[:count]


def _file(session, suffix):
    return Path(hashlib.sha256(session.encode()).hexdigest() + suffix)


def load(session):
    file = _file(session, ".json")
    return json.loads(file.read_text(encoding="utf-8")) if file.exists() else []


def save(session, messages):
    _file(session, ".json").write_text(json.dumps(messages), encoding="utf-8")


def append(session, *messages):
    save(session, [*load(session), *messages])


@contextmanager
def shared_lock(session):
    with closing(sqlite3.connect(_file(session, ".lock"), timeout=120)) as database:
        database.execute("BEGIN EXCLUSIVE")
        yield


def stored_turn(session, text, show=list):
    history = load(session)
    reply = answer(history, text, show)
    save(session, history)
    return reply


def with_results(history):
    """A stand-in for each call that was left open."""
    whole = []
    for at, message in enumerate(history):
        whole.append(message)
        done = {later.get("tool_call_id") for later in history[at:]}
        whole += [
            result(c, "Unknown.") for c in message.get("tool_calls", ()) if c["id"] not in done
        ]
    return whole


def once(s, call, tool):
    """Run a call, unless it has begun before."""
    if load(call["id"]):
        return "Unknown."
    save(call["id"], ["begun"])
    return run(s, call, tool)


def run(s, call, tool):
    return tool(**json.loads(call["function"]["arguments"]))


def stored_act(s, text, tools, request_id=None, run=run, show=with_results):
    """An agent's turn, saved at each step. A request that comes again goes on where it was."""
    with shared_lock(s):
        history = load(s)
        if request_id and request_id in load(f"{s} requests"):
            turn = next(
                at for at, message in enumerate(history) if message.get("name") == request_id
            )
            later = [m for m in history[turn + 1 :] if m["role"] == "assistant" and m["content"]]
            if later:
                return later[0]["content"]
        else:
            append(f"{s} requests", request_id)
            save(s, history := [*history, user(text) | {"name": request_id}])
        while True:
            for call in history[-1].get("tool_calls", ()):
                tool = tools[call["function"]["name"]]
                save(s, history := [*history, result(call, run(s, call, tool))])
            reply = complete(show(history), tools=offer(*tools))
            save(s, history := [*history, reply])
            if "tool_calls" not in reply:
                return reply["content"]
