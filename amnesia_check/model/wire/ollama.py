"""Ollama's own API. It streams lines of JSON, and results follow their calls in order."""

import json
from collections.abc import Iterator
from dataclasses import replace

from amnesia_check import tokens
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
    """A `context` is the conversation so far in tokens, which the lab can turn back into text."""
    earlier = json.loads(tokens.decode(body["context"])) if body.get("context") else []
    texts = [("system", body.get("system")), *earlier, ("user", body["prompt"])]
    return _read(body | {"messages": [{"role": r, "content": t} for r, t in texts if t]})


def _write_text(body: Json, exchange: Exchange) -> Json:
    prompt, reply = exchange
    said = [(m.role, m.text) for m in prompt.messages if m.role != "system"]
    context = tokens.encode(json.dumps([*said, ("assistant", reply.text)]))
    return _write(body, exchange) | {"context": context}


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
_TEXT = replace(_CHAT, read=_read_text, write=_write_text)
FORMAT = Format(
    "^(/v1)?/api/",
    {"/api/chat": _CHAT, "/api/generate": _TEXT, "/api/embed": _embed},
    lambda error: {"error": common.worded(error, "the input length exceeds the context length.")},
)
