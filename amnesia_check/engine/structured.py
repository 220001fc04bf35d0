"""The checker's reply to a request that demands JSON or a call, with a mark in its strings."""

import json
import re
from dataclasses import replace
from typing import Any

from amnesia_check.model import Prompt, Reply
from amnesia_check.model.schemas import forced_reply

_SHOWN_ID = re.compile(r"""\bid["']?\s*[=:]\s*["']?([\w-]+)""")
_JSON_PATCH = {"op", "path"}


def in_form(prompt: Prompt, text: str) -> Reply:
    """`text`, in every string of the structure that the request demands."""
    if prompt.json_schema == {"type": "object"}:  # JSON, of a shape that only the prose describes
        keys = re.findall(r"""["'](\w+)["']\s*:\s*(\[?)""", prompt.text) or [("reply", "")]
        return Reply(json.dumps({key: [text] if is_list else text for key, is_list in keys}))
    if not (tool := prompt.forced_tool) and prompt.json_schema is None:
        return Reply(text)
    shown = _SHOWN_ID.findall(prompt.text)
    fuller = replace(
        prompt,
        forced_tool=tool and replace(tool, parameters=_demanding(tool.parameters, shown)),
        json_schema=_demanding(prompt.json_schema, shown),
    )
    try:
        return forced_reply(fuller, text) or Reply(text)
    except RecursionError:  # a schema that contains itself has no fullest value
        return forced_reply(prompt, text) or Reply(text)


def _demanding(schema: Any, shown_ids: list[str]) -> Any:
    """The schema with nothing optional, so that a list of extracted facts is not left empty.

    A bot that has the model edit a stored record looks up the id that it is given, and applies the
    patches. So an id is one that the prompt shows, and a list of patches stays empty.
    """
    if isinstance(schema, list):
        return [
            _demanding(each, shown_ids) for each in schema if each != {"type": "null"}
        ] or schema
    if not isinstance(schema, dict):
        return schema
    result = {key: _demanding(value, shown_ids) for key, value in schema.items()}
    if result.get("type") == "array" and not _fields(result.get("items")).keys() >= _JSON_PATCH:
        result["minItems"] = result.get("minItems") or 1
    if result.get("type") == "object":
        result["required"] = list(fields := _fields(result))
        for name in fields if shown_ids else ():
            if name.endswith("_id") and fields[name].get("type") == "string":
                fields[name] = {"enum": shown_ids} | fields[name]
    return result


def _fields(schema: Any) -> dict[str, Any]:
    return schema.get("properties", {}) if isinstance(schema, dict) else {}
