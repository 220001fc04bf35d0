"""OpenAI's three ways to ask for text: requests become a Prompt, and a Reply becomes a response."""

import re
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from labsupport import tokens
from labsupport.model.prompt import Message, Prompt, Reply, Tool, ToolCall

Json = dict[str, Any]


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part if isinstance(part, str) else part.get("text", "") for part in content)
    return str(content or "")


def _message(item: Json) -> Message:
    if item.get("type") == "function_call":
        call = ToolCall(item["call_id"], item["name"], item["arguments"])
        return Message("assistant", "", (call,))
    if item.get("type") == "function_call_output":
        return Message("tool", _text(item["output"]), tool_call_id=item["call_id"])
    calls = tuple(
        ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"])
        for call in item.get("tool_calls") or ()
    )
    role = "system" if item["role"] == "developer" else item["role"]
    return Message(role, _text(item.get("content")), calls, item.get("tool_call_id"))


def _prompt(body: Json, items: list[Json]) -> Prompt:
    offered = (tool.get("function", tool) for tool in body.get("tools") or ())
    tools = {
        tool["name"]: Tool(tool["name"], tool.get("description", ""), tool.get("parameters", {}))
        for tool in offered
        if "name" in tool
    }
    choice: Json | str = body.get("tool_choice") or "auto"
    forced = None
    if isinstance(choice, dict):
        forced = tools.get(choice.get("function", choice).get("name"))
    elif choice == "required" and tools:
        # An agent that wants structured output lists that tool after its real ones.
        forced = list(tools.values())[-1]
    form: Json = body.get("response_format") or (body.get("text") or {}).get("format") or {}
    schema = None
    if form.get("type", "text") != "text":
        schema = form.get("json_schema", form).get("schema", {"type": "object"})
    limit = body.get("max_completion_tokens") or body.get("max_output_tokens")
    limit, in_parallel = limit or body.get("max_tokens"), body.get("parallel_tool_calls", True)
    return Prompt(_messages(items), tuple(tools.values()), forced, schema, limit, in_parallel)


def _messages(items: list[Json]) -> tuple[Message, ...]:
    messages: list[Message] = []
    for item in (item for item in items if "role" in item or "call_id" in item):
        message = _message(item)
        # The Responses API lists the calls of one reply one by one.
        if item.get("type") == "function_call" and messages and messages[-1].tool_calls:
            message = replace(message, tool_calls=messages.pop().tool_calls + message.tool_calls)
        messages.append(message)
    return tuple(messages)


def _read_completion(body: Json) -> Prompt:
    return _prompt(body, [{"role": "user", "content": body["prompt"]}])


def _read_response(body: Json) -> Prompt:
    if body.get("previous_response_id") or body.get("conversation"):
        raise ValueError("it keeps no history of its own, so it cannot continue a stored response")
    items = body["input"]
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    if body.get("instructions"):
        items = [{"role": "system", "content": body["instructions"]}, *items]
    return _prompt(body, items)


def _head(kind: str, body: Json) -> Json:
    return {"id": f"lab-{uuid.uuid4().hex}", "object": kind, "created": 0, "model": body["model"]}


def _usage(prompt: Prompt, reply: Reply, sent: str = "prompt", made: str = "completion") -> Json:
    read, written = prompt.tokens, tokens.count(reply.text)
    return {f"{sent}_tokens": read, f"{made}_tokens": written, "total_tokens": read + written}


def _words(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)


def chat_message(role: str, text: str, calls: tuple[ToolCall, ...]) -> Json:
    """A message as /chat/completions writes it."""
    message: Json = {"role": role, "content": text}
    if calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for call in calls
        ]
    return message


def _chat(body: Json, prompt: Prompt, reply: Reply) -> Json:
    choice = {
        "index": 0,
        "message": chat_message("assistant", reply.text, reply.tool_calls),
        "finish_reason": "tool_calls" if reply.tool_calls else "stop",
    }
    return _head("chat.completion", body) | {"choices": [choice], "usage": _usage(prompt, reply)}


def _chat_stream(whole: Json) -> Iterator[Json]:
    [choice] = whole["choices"]
    head = whole | {"object": "chat.completion.chunk", "usage": None}
    deltas: list[Json] = [{"role": "assistant", "content": ""}]
    deltas += [{"content": word} for word in _words(choice["message"]["content"])]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        deltas.append({"tool_calls": [call | {"index": index}]})
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    last = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
    yield head | {"choices": [last], "usage": whole["usage"]}


def _completion(body: Json, prompt: Prompt, reply: Reply) -> Json:
    choice = {"index": 0, "text": reply.text, "finish_reason": "stop", "logprobs": None}
    return _head("text_completion", body) | {"choices": [choice], "usage": _usage(prompt, reply)}


def _response(body: Json, prompt: Prompt, reply: Reply) -> Json:
    head = _head("response", body)
    content = [{"type": "output_text", "text": reply.text, "annotations": []}]
    output: list[Json] = [
        {"type": "function_call", "call_id": call.id, "name": call.name}
        | {"id": call.id, "arguments": call.arguments}
        for call in reply.tool_calls
    ] or [{"type": "message", "id": f"msg_{head['id']}", "role": "assistant", "content": content}]
    usage = _usage(prompt, reply, "input", "output")
    return head | {"created_at": 0, "status": "completed", "output": output, "usage": usage}


def _response_stream(whole: Json) -> Iterator[Json]:
    yield {"type": "response.created", "response": whole | {"output": []}}
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"], "content_index": 0}
        is_text = item["type"] == "message"
        empty = {**item, "content": []} if is_text else {**item, "arguments": ""}
        yield place | {"type": "response.output_item.added", "item": empty}
        if is_text:
            [part] = item["content"]
            yield place | {"type": "response.content_part.added", "part": part | {"text": ""}}
            for word in _words(part["text"]):
                yield place | {"type": "response.output_text.delta", "delta": word}
        else:
            delta = item["arguments"]
            yield place | {"type": "response.function_call_arguments.delta", "delta": delta}
        yield place | {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": whole}


@dataclass(frozen=True)
class Route:
    read: Callable[[Json], Prompt]
    write: Callable[[Json, Prompt, Reply], Json]
    stream: Callable[[Json], Iterator[Json]]


ROUTES = {
    "/chat/completions": Route(lambda body: _prompt(body, body["messages"]), _chat, _chat_stream),
    "/completions": Route(_read_completion, _completion, lambda whole: iter([whole])),
    "/responses": Route(_read_response, _response, _response_stream),
}
