"""Mistral: OpenAI's format, with flat errors, and a stream's usage in its last chunk.

A call's id has nine characters there, so the client rewrites the lab's.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from amnesia_check.model.prompt import ModelError, Prompt
from amnesia_check.model.refusals import refused, unpaired_refusal
from amnesia_check.model.wire import openai
from amnesia_check.model.wire.common import Format, Json
from amnesia_check.model.wire.openai_chat import CHAT

_TOO_LONG = "Prompt is too large for model with this maximum context length."


def _stream(_body: Json, whole: Json) -> Iterator[Json]:
    *chunks, last = CHAT.stream({}, whole)
    return iter([*chunks, last | {"usage": whole["usage"]}])


def _refusal(body: Json, prompt: Prompt) -> ModelError | None:
    items = body["messages"]
    for one, other in pairwise(item["role"] for item in items):
        if other == "system" and one in ("assistant", "tool"):
            return refused("role_order", "Mistral", f"a system message after the {one}'s")
    for item in items:
        if item["role"] == "assistant" and not (item.get("content") or item.get("tool_calls")):
            return refused("empty_message", "Mistral", "a reply with no text and no tool call")
    if unpaired := unpaired_refusal(prompt, "Mistral"):
        return unpaired
    if items and items[-1]["role"] == "assistant" and not items[-1].get("prefix"):
        return refused("role_order", "Mistral", "a prompt that ends with the assistant")
    return None


def _error(problem: ModelError) -> Json:
    said = openai.error(problem, _TOO_LONG)["error"]
    return (
        {"object": "error"}
        | said
        | {"param": None, "code": "3051" if problem.is_too_long else None}
    )


_CHAT = replace(CHAT, stream=_stream, keeps_ids=False, refusal=_refusal)
FORMAT = Format("^/mistral/", {**openai.FORMAT.routes, "/chat/completions": _CHAT}, _error)
