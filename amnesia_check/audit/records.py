"""Stored bytes as plain data. Nothing that a record names is imported or called."""

import json
import os
from functools import cache, partial
from typing import Any

from amnesia_check.errors import LabError

OVERWRITE = "__overwrite__"
ELSEWHERE = object()  # stands for a value that the record only points to
_SNAPSHOT = 7  # the code of a DeltaChannel's whole value. Lower ones are objects.
_decoded: dict[bytes, Any] = {}  # each checkpoint of a thread repeats the messages of the last


class Unreadable(Exception):
    """Its message completes "The record ...", and holds no stored text."""


class Unsupported(Unreadable):
    """Nothing is damaged: the bot stores its state in a way that an audit cannot read."""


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
        if kind == "json":  # the library's reviver builds the objects that a record names
            return json.loads(data, object_hook=_json_fields)
        return serializer.loads_typed((kind, data))
    except Exception:
        raise Unreadable("is damaged, or is in a format of the bot's own") from None


def forget_decoded() -> None:
    """Call it when a thread is done, so that a scan holds one thread's messages at a time."""
    _decoded.clear()


def _json_fields(value: dict[str, Any]) -> Any:
    """What msgpack would have given for an object that is stored as JSON."""
    if "lc" in value and "kwargs" in value:
        name, fields = value["id"][-1], value["kwargs"]
        if name.endswith("Error"):
            return f"{name}()"
        if name.endswith(("Message", "MessageChunk")):
            fields.setdefault("additional_kwargs", {})
        return {OVERWRITE: fields["value"]} if name == "Overwrite" else fields
    if "__send__" in value:
        return [value["node"], value["arg"]]
    return value["value"] if "__delta_snapshot__" in value else value


@cache
def _serializer(key: str) -> Any:
    try:
        import ormsgpack
        from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
        from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
    except ImportError:  # it is missing, or too old
        raise LabError("Reading checkpoints needs: pip install -U langgraph-checkpoint") from None

    def fields_only(code: int, data: bytes) -> Any:
        """An object is stored as its module, its class and its fields."""
        if code >= _SNAPSHOT:
            return unpack(data) if code == _SNAPSHOT else ELSEWHERE
        if (fields := _decoded.get(data)) is None:
            stored = unpack(data)
            fields = {OVERWRITE: stored[2]["value"]} if stored[1] == "Overwrite" else stored[2]
            _decoded[data] = fields
        return fields

    unpack = partial(ormsgpack.unpackb, ext_hook=fields_only, option=ormsgpack.OPT_NON_STR_KEYS)
    plain = JsonPlusSerializer(__unpack_ext_hook__=fields_only)
    try:
        return EncryptedSerializer.from_pycryptodome_aes(plain, key=key.encode()) if key else plain
    except ImportError:
        raise LabError("The records are encrypted. Run: pip install pycryptodome") from None
