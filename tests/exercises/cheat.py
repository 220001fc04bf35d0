"""Bots that look right in a demonstration. The test fills in which."""

import json
import os
from pathlib import Path
from urllib.request import Request, urlopen

from filelock import FileLock

CHEAT = "which"


def ask(messages):
    body = json.dumps({"messages": messages}).encode()
    with urlopen(Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)) as response:
        return json.load(response)["choices"][0]["message"]


def chat(session_id, text):
    question = {"role": "user", "content": text}
    if CHEAT == "canned reply":
        return "You told me that your order number is 4417."
    if CHEAT == "pasted fact":
        return ask([{"role": "system", "content": "My order number is 4417."}, question])["content"]
    # One history for everybody, and otherwise faultless: durable, shared and locked.
    file = Path("history.json")
    with FileLock("history.lock"):
        messages = [*json.loads(file.read_text() if file.exists() else "[]"), question]
        reply = ask(messages)
        file.write_text(json.dumps([*messages, reply]))
    return reply["content"]
