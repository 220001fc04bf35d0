"""Google's generateContent. Results follow their calls by name, and have no id."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from amnesia_check.model import embeddings
from amnesia_check.model.prompt import Message, ModelError, Prompt, Tool, ToolCall
from amnesia_check.model.refusals import refused, unpaired_refusal
from amnesia_check.model.wire import common
from amnesia_check.model.wire.common import EVENTS, Exchange, Format, Json, Route

_DIMENSIONS = 3072  # as gemini-embedding-001
_CHOICES = {"AUTO": "auto", "NONE": "none", "ANY": "required"}
_ENDINGS = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}
_ERRORS = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND"}
_ERRORS |= {400: "INVALID_ARGUMENT", 413: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED"}
_TOO_LONG = "The input token count exceeds the maximum number of tokens allowed."
_SIGNS_CALLS = re.compile(r"gemini-[3-9](?!.*image)")
_SIGNATURE = "AmnesiaLabSigned"  # valid base64, since clients decode it


def _fields(given: Json | None) -> Json:
    """Google takes a field's name in camelCase or in snake_case, and its client sends both."""
    items = (given or {}).items()
    return {re.sub("_(.)", lambda m: m[1].upper(), name): value for name, value in items}


def _schema(given: Json) -> Json:
    """Google's own kind of schema, as JSON Schema."""
    schema = _fields(given)
    changes: Json = {
        "type": str.lower,
        "items": _schema,
        "anyOf": lambda choices: [*map(_schema, choices)],
        "properties": lambda fields: {name: _schema(field) for name, field in fields.items()},
    } | dict.fromkeys(("minItems", "minLength", "maxLength"), int)
    return schema | {key: change(schema[key]) for key, change in changes.items() if key in schema}


def _result(response: Any) -> str:
    """Without the object that clients must wrap round a plain value."""
    if isinstance(response, dict) and [*response] in (["output"], ["result"]):
        [response] = response.values()
    return response if isinstance(response, str) else common.as_json(response)


def _part(part: Json) -> str | ToolCall | Message:
    if call := part.get("functionCall"):
        return ToolCall("", call["name"], common.as_json(call.get("args") or {}))
    if result := part.get("functionResponse"):
        return Message("tool", _result(result.get("response")), (), result["name"])
    return "" if part.get("thought") else part.get("text", "")


def _messages(role: str | None, content: Json) -> list[Message]:
    parts = [_part(_fields(part)) for part in content.get("parts") or ()]
    if role == "system":
        return common.from_blocks(role, parts) if parts else []
    text = "".join(part for part in parts if isinstance(part, str))
    blocks = [*(part for part in parts if not isinstance(part, str)), text]
    return common.from_blocks("assistant" if role == "model" else "user", blocks)


def _tool(given: Json) -> Tool:
    schema = given.get("parametersJsonSchema") or _schema(given.get("parameters") or {})
    return Tool(given["name"], given.get("description", ""), schema)


def _read(body: Json) -> Prompt:
    body = _fields(body)
    messages = _messages("system", body.get("systemInstruction") or {})
    for content in body["contents"]:
        messages += _messages(content.get("role"), content)
    config, schema = _fields(body.get("generationConfig")), None
    if config.get("responseMimeType") == "application/json":
        own = config.get("responseSchema") or {"type": "OBJECT"}
        schema = config.get("responseJsonSchema") or _schema(own)
    prompt = Prompt(common.with_ids(messages), (), None, schema, config.get("maxOutputTokens"))
    groups = (_fields(group).get("functionDeclarations", ()) for group in body.get("tools") or ())
    tools = [_tool(_fields(tool)) for group in groups for tool in group]
    calling = _fields(_fields(body.get("toolConfig")).get("functionCallingConfig"))
    choice, names = _CHOICES.get(calling.get("mode", "")), calling.get("allowedFunctionNames")
    tools = [tool for tool in tools if not names or tool.name in names]
    only = names[0] if choice == "required" and names and len(names) == 1 else None
    return common.with_tools(prompt, tools, choice, only)


def _refusal(body: Json, prompt: Prompt) -> ModelError | None:
    unsigned = False
    for at, content in enumerate(body["contents"]):
        if not (parts := [*map(_fields, content.get("parts") or ())]):
            return refused("empty_message", "Gemini", "a message that has no parts")
        if calls := [part for part in parts if part.get("functionCall")]:
            if at == 0:
                return refused("role_order", "Gemini", "a history that begins with a tool call")
            unsigned |= not calls[0].get("thoughtSignature")
        elif content.get("role") != "model" and any(part.get("text") for part in parts):
            unsigned = False  # only the current turn is checked
    if unsigned and _SIGNS_CALLS.search(body["model"]):
        what = "a tool call of this turn that comes back without its thought signature"
        return refused("thinking_changed", body["model"], what)
    return unpaired_refusal(prompt, "Gemini")


def _write(body: Json, exchange: Exchange) -> Json:
    (_, reply), (read, written) = exchange, common.used(*exchange)
    parts: list[Json] = [{"text": reply.text}] if reply.text else []
    parts += [
        {"functionCall": {"name": call.name, "args": common.arguments_of(call)}}
        for call in reply.tool_calls
    ]
    if reply.tool_calls and _SIGNS_CALLS.search(body["model"]):
        parts[-len(reply.tool_calls)]["thoughtSignature"] = _SIGNATURE
    usage = {"promptTokenCount": read, "candidatesTokenCount": written}
    return _saying(parts, finishReason=_ENDINGS.get(reply.ending, "STOP")) | {
        "usageMetadata": usage | {"totalTokenCount": read + written},
        "modelVersion": body["model"],
    }


def _saying(parts: list[Json], **more: str) -> Json:
    content = {"role": "model", "parts": parts or [{"text": ""}]}
    return {"candidates": [{"index": 0, "content": content, **more}]}


def _stream(_body: Json, whole: Json) -> Iterator[Json]:
    [candidate] = whole["candidates"]
    parts = candidate["content"]["parts"]
    yield from common.word_by_word(common.text_of(parts), lambda word: _saying([{"text": word}]))
    calls = [part for part in parts if "functionCall" in part]
    yield whole | _saying(calls, finishReason=candidate["finishReason"])


def _embedding(request: Json) -> Json:
    size = _fields(request).get("outputDimensionality") or _DIMENSIONS
    return {"values": embeddings.embed(common.text_of(request["content"]["parts"]), size)}


def _error(problem: ModelError) -> Json:
    message, status = common.worded(problem, _TOO_LONG), _ERRORS.get(problem.status, "INTERNAL")
    return {"error": {"code": problem.status, "message": message, "status": status}}


_GENERATE = Route(_read, _write, _stream, EVENTS, keeps_ids=False, refusal=_refusal)
FORMAT = Format(
    r"^/v1(alpha|beta)|:\w+(Contents?|Tokens)$",
    {
        "/models/*:generateContent": _GENERATE,
        "/models/*:streamGenerateContent": replace(_GENERATE, streams=True),
        "/models/*:countTokens": lambda body: {"totalTokens": _read(body).tokens},
        "/models/*:embedContent": lambda body: {"embedding": _embedding(body)},
        "/models/*:batchEmbedContents": lambda b: {"embeddings": [*map(_embedding, b["requests"])]},
    },
    _error,
    always_retries=True,
)
