"""A bot on the standard library alone, for tests of the lab itself."""

import json
import os
import threading
from collections import defaultdict
from contextlib import nullcontext
from urllib.request import Request, urlopen

FAULT = os.environ.get("FAULT", "none")
histories = defaultdict(list)
lock = threading.Lock() if FAULT == "lock" else nullcontext()


def stored(session_id):
    return histories["everybody" if FAULT == "global" else session_id]


def details(session_id):
    return os.environ.get(os.environ.get("SHOW", ""))


def chat(session_id, text):
    if text == "raise":
        raise ValueError("as asked")
    while text == "spin":
        pass
    history, question = stored(session_id), {"role": "user", "content": text}
    with lock:
        messages = [*(history[-2:] if FAULT == "window" else history), question]
        if FAULT == "shared notes":
            notes = " ".join(m["content"] for each in histories.values() for m in each[:1])
            messages.insert(0, {"role": "system", "content": f"Notes. {notes}"})
        if FAULT == "early save":
            history.append(question)
        body = json.dumps({"messages": messages}).encode()
        with urlopen(Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)) as answer:
            reply = json.load(answer)["choices"][0]["message"]
        saved = {"no save": [], "early save": [reply], "double": [question, question, reply]}
        at = 0 if FAULT == "newest first" else len(history)
        history[at:at] = saved.get(FAULT, [question, reply])
    return reply["content"]
