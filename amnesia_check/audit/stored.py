"""A message in any form that bots store it in, as the few fields that an audit judges."""

import json
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from amnesia_check.audit.records import Unreadable, Unsupported
from amnesia_check.model import ToolCall

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "developer": "system"}
_MALFORMED = ValueError, LookupError, TypeError, AttributeError, RecursionError, NotImplementedError


class Stored(NamedTuple):
    """The fields of a Message, and some more. A tuple, since a scan builds and hashes millions."""

    role: str  # as a Message's, or: summary
    text: str
    tool_calls: tuple[ToolCall, ...]
    tool_call_id: str | None
    id: str | None
    is_error: bool = False  # a result whose tool failed, or was not run
    is_a_providers: bool = False  # a reply with the metadata that a provider sends

    @property
    def is_reply(self) -> bool:
        return self.role == "assistant" and not self.tool_calls


def is_message(value: Any) -> bool:
    if isinstance(value, list):
        return len(value) == 2 and value[0] in (*_ROLES, *_ROLES.values())
    return isinstance(value, dict) and "content" in value and bool({"type", "role"} & value.keys())


def from_state(value: Any) -> list[Stored]:
    """An item of a graph's `messages`: a message's fields, or whatever its reducer let in."""
    try:
        if type(value) is dict and "additional_kwargs" in value and "type" in value:
            return _messages(value)  # building LangChain's object would take most of a scan's time
        from langchain_core.messages import convert_to_messages

        stored_id = value.get("id") if isinstance(value, dict) else None  # loading makes one up
        return _messages(vars(convert_to_messages([value])[0]) | {"id": stored_id})
    except _MALFORMED:
        raise Unreadable("holds something among its messages that is no message") from None


def is_history_record(record: Any) -> bool:
    """Tells a history under a name of the user's own from a log or a queue."""
    try:
        fields = json.loads(record)
        is_known = fields["type"] in ("human", "ai", "system", "tool")
        return is_known and "content" in fields.get("data", fields)
    except _MALFORMED:
        return False


def from_history(record: str | bytes) -> list[Stored]:
    from langchain_core.messages import messages_from_dict

    try:
        fields = json.loads(record)
        if fields.get("version", 1) > 1:  # our snippets write it
            raise Unsupported("has a later version than this release reads")
        if "data" not in fields:  # the tables of LangChain.js, which n8n uses too
            return _messages({"additional_kwargs": {}} | fields)
        return _messages(vars(messages_from_dict([fields])[0]) | {"id": fields["data"].get("id")})
    except _MALFORMED:
        raise Unreadable("is no message that LangChain can load") from None


def _messages(fields: dict[str, Any]) -> list[Stored]:
    """More than one where a provider's own format holds results inside a user's message."""
    get = fields.get
    kind, text, own_id = get("role") or fields["type"], fields["content"], get("id")
    role = _ROLES.get(kind) or _ROLES.get(name := kind.removesuffix("MessageChunk").lower(), name)
    if fields["additional_kwargs"].get("lc_source") == "summarization":
        role = "summary"
    hash((own_id, get("tool_call_id")))  # a list in an id's place must fail here, not end the scan
    blocks = () if isinstance(text, str) else text
    if role == "assistant":
        has_calls = blocks or get("tool_calls") or get("invalid_tool_calls")
        calls = _calls(fields, blocks) if has_calls else ()
        is_a_providers = bool(get("usage_metadata") or get("response_metadata"))
        return [Stored(role, _text(text, role), calls, None, own_id, False, is_a_providers)]
    results = []
    if blocks and role == "user":
        results = [result for block in blocks for result in _result_in(block, own_id)]
        if not (text := [block for block in blocks if not any(_result_in(block, own_id))]):
            return results
    is_error = get("status") == "error"
    return [*results, Stored(role, _text(text, role), (), get("tool_call_id"), own_id, is_error)]


def _calls(fields: dict[str, Any], blocks: Any) -> tuple[ToolCall, ...]:
    # A call whose arguments did not parse is sent to the provider like any other.
    asked = [*(fields.get("tool_calls") or ()), *(fields.get("invalid_tool_calls") or ())]
    known = {call["id"] for call in asked}
    for block in (block for block in blocks if isinstance(block, dict)):
        if "toolUse" in block:  # Bedrock's
            asked.append(block["toolUse"] | {"id": block["toolUse"]["toolUseId"]})
        elif block.get("type") in ("tool_use", "tool_call") and block["id"] not in known:
            asked.append(block)
    return tuple(ToolCall(call["id"], str(call["name"]), _arguments(call)) for call in asked)


def _arguments(call: dict[str, Any]) -> str:
    given = call.get("args", call.get("input"))
    try:
        return json.dumps(given, sort_keys=True, ensure_ascii=False, default=repr)
    except TypeError:  # keys of several types
        return repr(given)


def _result_in(block: Any, own_id: str | None) -> Iterator[Stored]:
    """In Anthropic's form, or in Bedrock's."""
    if isinstance(block, dict) and (block.get("type") == "tool_result" or "toolResult" in block):
        result = block.get("toolResult", block)
        call_id = str(result.get("tool_use_id") or result["toolUseId"])
        is_error = bool(result.get("is_error")) or result.get("status") == "error"
        yield Stored("tool", _text(result.get("content") or "", ""), (), call_id, own_id, is_error)


def _text(content: Any, role: str) -> str:
    return content if isinstance(content, str) else "".join(_block_text(b, role) for b in content)


def _block_text(block: Any, role: str) -> str:
    if isinstance(block, str) or "text" in block:
        return block if isinstance(block, str) else block["text"]
    # Two pictures are two questions.
    return f"[attachment {zlib.crc32(ascii(block).encode()):08x}]" * (role == "user")
