"""Stored bytes as plain data and messages. Nothing that a record names is imported or called."""

import json
import os
import zlib
from functools import cache, partial
from typing import Any, NamedTuple

from amnesia_check.errors import LabError
from amnesia_check.model import ToolCall

DELTA = object()  # stands for a value that only the graph's own code can rebuild
_ROLES = {"human": "user", "ai": "assistant", "system": "system", "developer": "system"}


class Unreadable(Exception):
    """Its message completes "The record ...", and holds no stored text."""


class Unsupported(Unreadable):
    """Nothing is damaged: the bot stores its state in a way that an audit cannot read."""


class Stored(NamedTuple):
    """The fields of a Message, and an id. A tuple, since a scan builds and hashes millions."""

    role: str  # as a Message's, or: summary
    text: str
    tool_calls: tuple[ToolCall, ...]
    tool_call_id: str | None
    id: str | None


def load(kind: str, data: bytes) -> Any:
    """A value that one of LangGraph's serializers wrote."""
    if str(kind).startswith("pickle"):
        raise Unsupported("is a pickle, and an audit never unpickles")
    key = os.environ.get("LANGGRAPH_AES_KEY", "") if (is_encrypted := "+" in str(kind)) else ""
    if is_encrypted and not (key and kind.endswith("+aes")):
        raise Unsupported("is encrypted, and an audit can decrypt only with LANGGRAPH_AES_KEY set")
    serializer = _serializer(key)
    try:
        if is_encrypted:
            kind, data = kind.removesuffix("+aes"), serializer.cipher.decrypt("aes", data)
    except Exception:
        raise Unsupported("is encrypted, and LANGGRAPH_AES_KEY does not open it") from None
    try:
        if kind == "json":  # the library's reviver builds the objects that old records name
            return json.loads(data, object_hook=lambda o: o.get("kwargs", o) if "lc" in o else o)
        return serializer.loads_typed((kind, data))
    except Exception:
        raise Unreadable("is damaged, or is in a format of the bot's own") from None


@cache
def _serializer(key: str) -> Any:
    try:
        import ormsgpack
        from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
        from langgraph.checkpoint.serde.jsonplus import EXT_NUMPY_ARRAY, JsonPlusSerializer
    except ImportError:  # it is missing, or too old
        raise LabError("Reading checkpoints needs: pip install -U langgraph-checkpoint") from None

    def fields_only(code: int, data: bytes) -> Any:
        """An object is stored as its module, its class and its fields."""
        return unpack(data)[2] if code <= EXT_NUMPY_ARRAY else DELTA

    unpack = partial(ormsgpack.unpackb, ext_hook=fields_only, option=ormsgpack.OPT_NON_STR_KEYS)
    plain = JsonPlusSerializer(__unpack_ext_hook__=fields_only)
    try:
        return EncryptedSerializer.from_pycryptodome_aes(plain, key=key.encode()) if key else plain
    except ImportError:
        raise LabError("The records are encrypted. Run: pip install pycryptodome") from None


def is_message(value: Any) -> bool:
    if isinstance(value, list):
        return len(value) == 2 and value[0] in (*_ROLES, *_ROLES.values())
    return isinstance(value, dict) and "content" in value and bool({"type", "role"} & value.keys())


def from_state(value: Any) -> Stored:
    """An item of a graph's `messages`: a message's fields, or whatever its reducer let in."""
    try:
        if isinstance(value, dict) and "additional_kwargs" in value and "type" in value:
            return _message(value)  # building LangChain's object would take most of a scan's time
        from langchain_core.messages import convert_to_messages

        stored_id = value.get("id") if isinstance(value, dict) else None  # loading makes one up
        return _message(vars(convert_to_messages([value])[0]) | {"id": stored_id})
    except (ValueError, LookupError, TypeError, AttributeError, NotImplementedError):
        raise Unreadable("holds something among its messages that is no message") from None


def from_history(record: str | bytes) -> Stored:
    from langchain_core.messages import messages_from_dict

    try:
        fields = json.loads(record)
        if fields.get("version", 1) > 1:  # our snippets write it
            raise Unsupported("has a later version than this release reads")
        return _message(vars(messages_from_dict([fields])[0]) | {"id": fields["data"].get("id")})
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Unreadable("is no message that LangChain can load") from None


def _message(fields: dict[str, Any]) -> Stored:
    kind, text = fields.get("role") or fields["type"], fields["content"]
    role = _ROLES.get(kind) or _ROLES.get(name := kind.removesuffix("MessageChunk").lower(), name)
    if fields["additional_kwargs"].get("lc_source") == "summarization":
        role = "summary"
    if not isinstance(text, str):
        text = "".join(_block_text(block, role) for block in text)
    # A call whose arguments did not parse is sent to the provider like any other.
    asked = (fields.get("tool_calls") or []) + (fields.get("invalid_tool_calls") or [])
    calls = tuple(ToolCall(c["id"], str(c["name"]), "") for c in asked) if asked else ()
    message = Stored(role, text, calls, fields.get("tool_call_id"), fields.get("id"))
    hash(message)  # a list where an id belongs must fail here, and not end the scan
    return message


def _block_text(block: Any, role: str) -> str:
    if isinstance(block, str) or "text" in block:
        return block if isinstance(block, str) else block["text"]
    # Two pictures are two questions.
    return f"[attachment {zlib.crc32(ascii(block).encode()):08x}]" * (role == "user")
