"""The least that satisfies a request for a forced tool or for JSON."""

import json
import uuid
from typing import Any

from amnesia_check.model.prompt import Prompt, Reply, ToolCall


def minimal_value(schema: dict[str, Any], text: str = "", root: Any = None) -> Any:
    """The smallest value that `schema` accepts, with `text` in its strings."""
    root = root or schema
    if "$ref" in schema:
        target = root
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        return minimal_value(target, text, root)
    if "const" in schema or "enum" in schema:
        return schema["const"] if "const" in schema else schema["enum"][0]
    if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return None if {"type": "null"} in choices else minimal_value(choices[0], text, root)
    kind = schema.get("type", "object")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            fields = schema.get("properties", {})
            required = schema.get("required", ())
            return {name: minimal_value(fields.get(name, {}), text, root) for name in required}
        case "array":
            items = [*schema.get("prefixItems", ())]
            items += [schema.get("items")] * (schema.get("minItems", 0) - len(items))
            return [minimal_value(_typed(item), text, root) for item in items]
        case "string":
            return text.ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]
        case "integer" | "number":
            return schema.get("minimum", schema.get("exclusiveMinimum", -1) + 1)
        case "boolean":
            return False
    return None


def _typed(item: Any) -> dict[str, Any]:
    """A bare `list` says nothing of its items, and a bot that asks for one expects strings."""
    item = item if isinstance(item, dict) else {}
    return item if "properties" in item else {"type": "string"} | item


def tool_call(prompt: Prompt, name: str, arguments: Any) -> Reply:
    # Derived from the prompt, so that a lesson prints the same id on every run.
    call_id = uuid.uuid5(uuid.NAMESPACE_OID, ascii((name, prompt.text))).hex[:12]
    return Reply("", (ToolCall(f"call_{call_id}", name, json.dumps(arguments)),))


def forced_reply(prompt: Prompt, text: str = "") -> Reply | None:
    """The reply to a prompt that leaves no choice of form, else None."""
    if tool := prompt.forced_tool:
        return tool_call(prompt, tool.name, minimal_value(tool.parameters, text))
    if prompt.json_schema is not None:
        return Reply(json.dumps(minimal_value(prompt.json_schema, text)))
    return None
