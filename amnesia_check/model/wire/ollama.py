"""Ollama's own API. It streams lines of JSON, and results follow their calls in order."""

import json
from collections.abc import Iterator
from dataclasses import replace

from amnesia_check.model import embeddings
from amnesia_check.model.prompt import Message, Prompt, ToolCall
from amnesia_check.model.wire import common, openai_chat
from amnesia_check.model.wire.common import Exchange, Format, Framing, Json, Route

_DIMENSIONS = 768  # as nomic-embed-text
_LINES = Framing("application/x-ndjson", lambda event: f"{json.dumps(event)}\n".encode())


def _message(item: Json) -> Message:
    functions = (call["function"] for call in item.get("tool_calls") or ())
    calls = (ToolCall("", f["name"], common.as_json(f.get("arguments", {}))) for f in functions)
    return Message(item["role"], item.get("content") or "", (*calls,), item.get("tool_name"))


def _read(body: Json) -> Prompt:
    schema = {"type": "object"} if body.get("format") == "json" else body.get("format") or None
    limit = max((body.get("options") or {}).get("num_predict") or 0, 0)  # -1 is no limit
    messages = common.with_ids(map(_message, body["messages"]))
    return Prompt(messages, (*openai_chat.read_tools(body),), None, schema, limit or None)


def _read_text(body: Json) -> Prompt:
    if body.get("context"):
        raise ValueError("it cannot continue from the `context` of an earlier response")
    texts = {"system": body.get("system"), "user": body["prompt"]}
    return _read(body | {"messages": [{"role": r, "content": t} for r, t in texts.items() if t]})


def _saying(body: Json, text: str, calls: list[Json] | None = None) -> Json:
    message = {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})
    said = {"message": message} if "messages" in body else {"response": text}
    return {"model": body["model"], "created_at": "1970-01-01T00:00:00Z", "done": False, **said}


def _write(body: Json, exchange: Exchange) -> Json:
    (_, reply), (read, written) = exchange, common.used(*exchange)
    calls = [
        {"function": {"name": call.name, "arguments": common.arguments_of(call)}}
        for call in reply.tool_calls
    ]
    return _saying(body, reply.text, calls) | {
        "done": True,
        "done_reason": "length" if reply.ending == "length" else "stop",
        "prompt_eval_count": read,
        "eval_count": written,
    }


def _stream(body: Json, whole: Json) -> Iterator[Json]:
    said = whole.get("message") or {"content": whole["response"]}
    yield from common.word_by_word(said["content"], lambda word: _saying(body, word))
    if "tool_calls" in said:
        yield _saying(body, "", said["tool_calls"])
    yield whole | _saying(body, "") | {"done": True}


def _embed(body: Json) -> Json:
    size = body.get("dimensions") or _DIMENSIONS
    vectors = [embeddings.embed(text, size) for text in embeddings.texts_in(body["input"])]
    return {"model": body["model"], "embeddings": vectors}


_CHAT = Route(_read, _write, _stream, _LINES, streams=True, keeps_ids=False)
FORMAT = Format(
    "^(/v1)?/api/",
    {"/api/chat": _CHAT, "/api/generate": replace(_CHAT, read=_read_text), "/api/embed": _embed},
    lambda error: {"error": common.worded(error, "the input length exceeds the context length.")},
)
