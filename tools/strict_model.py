"""A model for trials of the snippets: it refuses what providers refuse, and obeys "Use TOOL"."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from unittest.mock import patch
from uuid import uuid4

from amnesia_check.model import ModelError, Prompt, Reply, ToolCall
from amnesia_check.model.wire import anthropic
from amnesia_check.model.wire.common import Json


def respond(prompt: Prompt) -> Reply:
    waiting: set[str] = set()
    for message in prompt.messages:
        if message.role == "tool" and message.tool_call_id in waiting:
            waiting.remove(message.tool_call_id)
        elif waiting or message.role == "tool":
            raise ModelError(400, "A tool call and its result are not side by side.")
        else:
            waiting = {call.id for call in message.tool_calls}
    question = next(m.text for m in reversed(prompt.messages) if m.role == "user")
    if prompt.messages[-1].role == "assistant":
        raise ModelError(400, "The prompt ends with a reply.")
    if question.startswith("Use ") and prompt.messages[-1].role == "user":
        return Reply("", tuple(ToolCall(uuid4().hex, name, "{}") for name in question.split()[1:]))
    return Reply(f"Reply to {question}")


def refuse_text_after_a_result(prompt: Prompt) -> None:
    """The rule that the docs give for Llama on Bedrock, and for older Mistral models."""
    if "tool user" in " ".join(message.role for message in prompt.messages):
        raise ModelError(400, "A user's text must not follow a tool's result.")


@contextmanager
def claude_thinks() -> Iterator[list[int]]:
    """Anthropic's route opens each reply with thinking, which is bound to the prompt before it.

    The list gets the number of thinking blocks that came back, for each request.
    """
    plain: Any = anthropic.FORMAT.routes["/messages"]
    returned: list[int] = []

    def signature(body: Json, end: int) -> str:
        before = [body.get("system"), body.get("tools"), body["messages"][:end]]
        return hashlib.sha256(json.dumps(before, sort_keys=True).encode()).hexdigest()

    def read(body: Json) -> Prompt:
        signed = [
            block["signature"] == signature(body, at)
            for at, message in enumerate(body["messages"])
            for block in message["content"]
            if isinstance(block, dict) and block["type"] == "thinking"
        ]
        if not all(signed):
            raise ModelError(400, "The prompt before a thinking block has changed.")
        returned.append(len(signed))
        return plain.read(body)

    def write(body: Json, exchange: Any) -> Json:
        whole, signed = plain.write(body, exchange), signature(body, len(body["messages"]))
        thinking = {"type": "thinking", "thinking": "Let me see.", "signature": signed}
        return whole | {"content": [thinking, *whole["content"]]}

    def stream(body: Json, whole: Json) -> Iterator[Json]:
        thinking, *rest = whole["content"]
        start, *events = plain.stream(body, whole | {"content": rest})
        yield start
        yield {"type": "content_block_start", "index": 0, "content_block": thinking}
        yield {"type": "content_block_stop", "index": 0}
        yield from (e | {"index": e["index"] + 1} if "index" in e else e for e in events)

    route = replace(plain, read=read, write=write, stream=stream)
    with patch.dict(anthropic.FORMAT.routes, {"/messages": route}):
        yield returned
