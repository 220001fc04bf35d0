"""OpenAI's Responses API. The history that OpenAI would keep is in kept_history.py."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from amnesia_check.model.prompt import Message, ModelError, Prompt, ToolCall
from amnesia_check.model.refusals import refused
from amnesia_check.model.wire import common, openai_chat
from amnesia_check.model.wire.common import NAMED_EVENTS, Exchange, Json, Route

CUT_SHORT = {"length": "max_output_tokens", "content_filter": "content_filter"}


def items_of(given: Any) -> list[Json]:
    return [{"role": "user", "content": given}] if isinstance(given, str) else [*(given or ())]


def read_items(items: Iterable[Json]) -> list[Message]:
    messages: list[Message] = []
    for item in items:
        if item.get("type") == "function_call":
            # The calls of one reply are listed one by one.
            reply = messages.pop() if messages and messages[-1].tool_calls else None
            reply = reply or Message("assistant", "")
            call = ToolCall(item["call_id"], item["name"], item["arguments"])
            messages.append(replace(reply, tool_calls=(*reply.tool_calls, call)))
        elif item.get("type") == "function_call_output":
            messages.append(Message("tool", common.text_of(item["output"]), (), item["call_id"]))
        elif "role" in item:
            messages.append(openai_chat.read_message(item))
    return messages


def _read(body: Json, before: list[Json]) -> Prompt:
    instructions = [Message("system", body["instructions"])] if body.get("instructions") else []
    kept, sent = read_items(before), read_items(items_of(body.get("input")))
    return replace(
        openai_chat.read_prompt(body, [*instructions, *kept, *sent]),
        on_responses_api=True,
        kept_by_provider=len(kept),
        drops_oldest=body.get("truncation") == "auto",
    )


def _refusal(_body: Json, prompt: Prompt) -> ModelError | None:
    """This API pairs by id alone: other items may stand between a call and its result."""
    calls = {call.id: call.name for message in prompt.messages for call in message.tool_calls}
    results = {message.tool_call_id for message in prompt.messages if message.role == "tool"}
    if names := ", ".join(name for key, name in calls.items() if key not in results):
        return refused("unpaired_tool_call", "OpenAI", f"a tool call that has no result: {names}")
    if results - calls.keys():
        return refused("unpaired_tool_call", "OpenAI", "a tool result that has no call")
    return None


def _write(body: Json, exchange: Exchange) -> Json:
    (prompt, reply), (read, written), name = exchange, common.used(*exchange), common.new_id()
    content = [{"type": "output_text", "text": reply.text, "annotations": []}]
    message = {"type": "message", "id": f"msg_{name}", "role": "assistant", "content": content}
    output: list[Json] = [message] if reply.text or not reply.tool_calls else []
    output += [
        {"type": "function_call", "call_id": call.id, "name": call.name}
        | {"id": call.id, "arguments": call.arguments}
        for call in reply.tool_calls
    ]
    cut = CUT_SHORT.get(reply.ending)
    return {
        "id": f"resp_{name}",  # LangChain continues from no other id
        "previous_response_id": body.get("previous_response_id"),
        "object": "response",
        "created_at": 0,
        "model": body["model"],
        "status": "incomplete" if cut else "completed",
        "incomplete_details": cut and {"reason": cut},
        "output": [item | {"status": "completed"} for item in output],
        "tools": body.get("tools") or [],
        "tool_choice": body.get("tool_choice") or "auto",
        "parallel_tool_calls": prompt.parallel_calls,
        "usage": {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": read + written,
        },
    }


def _item_events(index: int, item: Json) -> Iterator[Json]:
    def event(kind: str, **fields: object) -> Json:
        place = {"output_index": index, "item_id": item["id"], "content_index": 0}
        return {"type": f"response.{kind}", **place, **fields}

    if item["type"] == "message":
        [part] = item["content"]
        yield event("output_item.added", item=item | {"content": []})
        yield event("content_part.added", part=part | {"text": ""})
        yield from common.word_by_word(part["text"], lambda w: event("output_text.delta", delta=w))
    else:
        yield event("output_item.added", item=item | {"arguments": ""})
        yield event("function_call_arguments.delta", delta=item["arguments"])
    yield event("output_item.done", item=item)


def _stream(_body: Json, whole: Json) -> Iterator[Json]:
    begun: Json = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield {"type": "response.created", "response": whole | begun}
    for index, item in enumerate(whole["output"]):
        yield from _item_events(index, item)
    yield {"type": f"response.{whole['status']}", "response": whole}


RESPONSES = Route(_read, _write, _stream, NAMED_EVENTS, keeps_history=True, refusal=_refusal)
