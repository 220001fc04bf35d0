"""Anthropic's Messages API. A tool's result is a block of a user's message."""

import json
from collections.abc import Iterator
from typing import Any

from amnesia_check.model.prompt import Message, ModelError, Prompt, Tool, ToolCall
from amnesia_check.model.wire import common
from amnesia_check.model.wire.common import NAMED_EVENTS, Exchange, Format, Json, Route

_CHOICES = {"auto": "auto", "none": "none", "any": "required"}
_ENDINGS = {"tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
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


def _messages(role: str, content: Any) -> list[Message]:
    return common.from_blocks(role, [content] if isinstance(content, str) else map(_block, content))


def _read(body: Json) -> Prompt:
    messages = _messages("system", body["system"]) if body.get("system") else []
    for item in body["messages"]:
        messages += _messages(item["role"], item["content"])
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
    (_, reply), (read, written) = exchange, common.used(*exchange)
    content: list[Json] = [{"type": "text", "text": reply.text}] if reply.text else []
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

    empty: Json = {"text": ""} if block["type"] == "text" else {"input": {}}
    yield {"type": "content_block_start", "index": index, "content_block": block | empty}
    if block["type"] == "text":
        yield from common.word_by_word(block["text"], lambda w: delta(type="text_delta", text=w))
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
        "/messages": Route(_read, _write, _stream, NAMED_EVENTS),
        "/messages/count_tokens": lambda body: {"input_tokens": _read(body).tokens},
    },
    _error,
)
