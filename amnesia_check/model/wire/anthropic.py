"""Anthropic's Messages API. A tool's result is a block of a user's message."""

import json
from collections.abc import Iterator
from typing import Any

from amnesia_check.model.prompt import Message, ModelError, Prompt, Tool, ToolCall
from amnesia_check.model.refusals import refused, unpaired_refusal
from amnesia_check.model.wire import claude, common
from amnesia_check.model.wire.common import NAMED_EVENTS, Exchange, Format, Json, Route

_CHOICES = {"auto": "auto", "none": "none", "any": "required"}
_ENDINGS = {"tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
_EMPTY: dict[str, Json] = {
    "text": {"text": ""},
    "thinking": {"thinking": "", "signature": ""},
    "tool_use": {"input": {}},
}
_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}


def _block(block: Json) -> str | ToolCall | Message:
    if block["type"] == "tool_use":
        return ToolCall(block["id"], block["name"], common.as_json(block["input"]))
    if block["type"] == "tool_result":
        return Message("tool", common.text_of(block.get("content")), (), block["tool_use_id"])
    return block.get("text", "")


def _blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _items(body: Json) -> list[tuple[str, list[Json]]]:
    system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    return [(item["role"], _blocks(item["content"])) for item in system + body["messages"]]


def _for_claude(body: Json, prompt: Prompt) -> claude.Request:
    def read(block: Json) -> claude.Block:
        if block["type"] == "thinking":
            return claude.Thought(block.get("thinking") or "", block.get("signature") or "")
        return _block(block)

    blocks = [(role, read(block)) for role, content in _items(body) for block in content]
    return claude.Request(body["model"], body.get("thinking") or {}, blocks, prompt)


def _refusal(body: Json, prompt: Prompt) -> ModelError | None:
    if "claude" not in body["model"]:  # other makers serve this format, by their own rules
        return None
    items = body["messages"]
    for item in items[:-1] if items and items[-1]["role"] == "assistant" else items:
        if all(block["type"] == "text" and not block["text"] for block in _blocks(item["content"])):
            return refused("empty_message", "Anthropic", f"an empty {item['role']} message")
    return unpaired_refusal(prompt, "Anthropic") or _for_claude(body, prompt).refusal()


def _read(body: Json) -> Prompt:
    messages = [
        message
        for role, content in _items(body)
        for message in common.from_blocks(role, map(_block, content))
    ]
    form = (body.get("output_config") or {}).get("format") or body.get("output_format") or {}
    choice = body.get("tool_choice") or {}
    prompt = Prompt(
        tuple(messages),
        json_schema=form.get("schema"),
        max_tokens=body.get("max_tokens"),
        parallel_calls=not choice.get("disable_parallel_tool_use"),
    )
    tools = (
        Tool(tool["name"], tool.get("description", ""), tool["input_schema"])
        for tool in body.get("tools") or ()
        if "input_schema" in tool  # the others run at Anthropic
    )
    kind = _CHOICES.get(choice.get("type", ""))
    return common.with_tools(prompt, tools, kind, choice.get("name"))


def _write(body: Json, exchange: Exchange) -> Json:
    (prompt, reply), (read, written) = exchange, common.used(*exchange)
    content: list[Json] = []
    if thought := _for_claude(body, prompt).thought():
        content += [{"type": "thinking", "thinking": thought.text, "signature": thought.signature}]
    content += [{"type": "text", "text": reply.text}] if reply.text else []
    content += [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": common.arguments_of(call)}
        for call in reply.tool_calls
    ]
    return {
        "id": common.new_id(),
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": content,
        "stop_reason": _ENDINGS.get(reply.ending, "end_turn"),
        "stop_sequence": None,
        "usage": {"input_tokens": read, "output_tokens": written},
    }


def _block_events(index: int, block: Json) -> Iterator[Json]:
    def delta(**fields: str) -> Json:
        return {"type": "content_block_delta", "index": index, "delta": fields}

    empty = _EMPTY[block["type"]]
    yield {"type": "content_block_start", "index": index, "content_block": block | empty}
    if block["type"] == "text":
        yield from common.word_by_word(block["text"], lambda w: delta(type="text_delta", text=w))
    elif block["type"] == "thinking":
        if block["thinking"]:
            yield delta(type="thinking_delta", thinking=block["thinking"])
        yield delta(type="signature_delta", signature=block["signature"])
    else:
        yield delta(type="input_json_delta", partial_json=json.dumps(block["input"]))
    yield {"type": "content_block_stop", "index": index}


def _stream(_body: Json, whole: Json) -> Iterator[Json]:
    begun = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 0}}
    yield {"type": "message_start", "message": whole | begun}
    for index, block in enumerate(whole["content"]):
        yield from _block_events(index, block)
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": whole["usage"]}
    yield {"type": "message_stop"}


def _error(problem: ModelError) -> Json:
    message = common.worded(problem, "prompt is too long:")
    kind = _ERRORS.get(problem.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


FORMAT = Format(
    "/v1/messages",
    {
        "/messages": Route(_read, _write, _stream, NAMED_EVENTS, refusal=_refusal),
        "/messages/count_tokens": lambda body: {"input_tokens": _read(body).tokens},
    },
    _error,
)
