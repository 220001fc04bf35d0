"""Amazon Bedrock's Converse API. It streams in AWS's binary frames."""

import json
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace

from amnesia_check.model.prompt import Message, ModelError, Prompt, Tool, ToolCall
from amnesia_check.model.refusals import refused, unpaired_refusal
from amnesia_check.model.wire import claude, common
from amnesia_check.model.wire.common import Exchange, Format, Framing, Json, Route

_CHOICES = {"auto": "auto", "any": "required"}
_ENDINGS = {"tool_calls": "tool_use", "length": "max_tokens", "content_filter": "content_filtered"}
_ERRORS = {401: "AccessDenied", 403: "AccessDenied", 404: "ResourceNotFound", 429: "Throttling"}
_STRING = 7  # the type of a frame's header


def _block(block: Json) -> str | ToolCall | Message:
    if call := block.get("toolUse"):
        return ToolCall(call["toolUseId"], call["name"], common.as_json(call["input"]))
    if result := block.get("toolResult"):
        parts = [common.as_json(p["json"]) if "json" in p else p for p in result["content"]]
        return Message("tool", common.text_of(parts), (), result["toolUseId"])
    guarded = block.get("guardContent", {}).get("text", {})
    return block.get("text") or guarded.get("text", "")


def _items(body: Json) -> list[Json]:
    system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    return system + body["messages"]


def _for_claude(body: Json, prompt: Prompt) -> claude.Request:
    def read(block: Json) -> claude.Block:
        if thought := block.get("reasoningContent", {}).get("reasoningText"):
            return claude.Thought(thought.get("text", ""), thought.get("signature", ""))
        return _block(block)

    blocks = [(item["role"], read(block)) for item in _items(body) for block in item["content"]]
    thinking = body.get("additionalModelRequestFields", {}).get("thinking") or {}
    return claude.Request(body["model"], thinking, blocks, prompt)


def _refusal(body: Json, prompt: Prompt) -> ModelError | None:
    model = body["model"]
    roles = [item["role"] for item in body["messages"]]
    if roles[:1] != ["user"] and re.search(r"nova-(micro|lite|pro)|claude-3", model):
        return refused("role_order", model, "a history that does not begin with the user")
    for item in body["messages"]:
        if not item["content"] or any(block.get("text") == "" for block in item["content"]):
            return refused("empty_message", "Bedrock", f"an empty {item['role']} message")
        kinds = {kind for block in item["content"] for kind in block}
        if {"text", "toolResult"} <= kinds and re.search(r"meta\.llama|mistral\.", model):
            return refused("role_order", model, "a user's text straight after a tool result")
    if "claude" not in model:
        return None
    return unpaired_refusal(prompt, "Claude on Bedrock") or _for_claude(body, prompt).refusal()


def _read(body: Json) -> Prompt:
    messages = [
        message
        for item in _items(body)
        for message in common.from_blocks(item["role"], map(_block, item["content"]))
    ]
    form = body.get("outputConfig", {}).get("textFormat")
    schema = json.loads(form["structure"]["jsonSchema"]["schema"]) if form else None
    limit = body.get("inferenceConfig", {}).get("maxTokens")
    config = body.get("toolConfig", {})
    specs = (tool["toolSpec"] for tool in config.get("tools", ()) if "toolSpec" in tool)
    tools = (Tool(s["name"], s.get("description", ""), s["inputSchema"]["json"]) for s in specs)
    [(choice, named)] = config.get("toolChoice", {"": {}}).items()
    prompt = Prompt(tuple(messages), json_schema=schema, max_tokens=limit)
    return common.with_tools(prompt, tools, _CHOICES.get(choice), named.get("name"))


def _write(body: Json, exchange: Exchange) -> Json:
    (prompt, reply), (read, written) = exchange, common.used(*exchange)
    thought = _for_claude(body, prompt).thought()
    content: list[Json] = (
        [{"reasoningContent": {"reasoningText": vars(thought)}}] if thought else []
    )
    content += [{"text": reply.text}] if reply.text else []
    content += [
        {"toolUse": {"toolUseId": call.id, "name": call.name, "input": common.arguments_of(call)}}
        for call in reply.tool_calls
    ]
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": _ENDINGS.get(reply.ending, "end_turn"),
        "usage": {"inputTokens": read, "outputTokens": written, "totalTokens": read + written},
        "metrics": {"latencyMs": 0},
    }


def _block_events(index: int, block: Json) -> Iterator[Json]:
    def event(kind: str, **fields: Json) -> Json:
        return {f"contentBlock{kind}": {"contentBlockIndex": index, **fields}}

    if call := block.get("toolUse"):
        named = {"toolUseId": call["toolUseId"], "name": call["name"]}
        yield event("Start", start={"toolUse": named})
        yield event("Delta", delta={"toolUse": {"input": json.dumps(call["input"])}})
    elif thought := block.get("reasoningContent"):
        for part in thought["reasoningText"].items():
            yield event("Delta", delta={"reasoningContent": dict([part])})
    else:
        yield from common.word_by_word(block["text"], lambda w: event("Delta", delta={"text": w}))
    yield event("Stop")


def _stream(_body: Json, whole: Json) -> Iterator[Json]:
    yield {"messageStart": {"role": "assistant"}}
    for index, block in enumerate(whole["output"]["message"]["content"]):
        yield from _block_events(index, block)
    yield {"messageStop": {"stopReason": whole["stopReason"]}}
    yield {"metadata": {"usage": whole["usage"], "metrics": whole["metrics"]}}


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))


def _frame(event: Json) -> bytes:
    [(kind, fields)] = event.items()
    named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", _STRING, len(text)) + text.encode()
        for name, text in named.items()
    )
    payload = json.dumps(fields).encode()
    sizes = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    return _with_checksum(_with_checksum(sizes) + headers + payload)


def _error(problem: ModelError) -> Json:
    kind = _ERRORS.get(problem.status, "Validation" if problem.status < 500 else "InternalServer")
    message = common.worded(problem, "Input is too long for requested model.")
    return {"__type": f"{kind}Exception", "message": message}


_FRAMES = Framing("application/vnd.amazon.eventstream", _frame)
_CONVERSE = Route(_read, _write, _stream, _FRAMES, refusal=_refusal)
FORMAT = Format(
    "^(/v1)?/model/|^/$",  # AWS's other services, such as DynamoDB, post to the root
    {
        "/model/*/converse": _CONVERSE,
        "/model/*/converse-stream": replace(_CONVERSE, streams=True),
        "/model/*/count-tokens": lambda b: {"inputTokens": _read(b["input"]["converse"]).tokens},
    },
    _error,
    always_retries=True,
)
