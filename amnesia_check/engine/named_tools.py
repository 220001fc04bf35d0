"""The tools that the user lets the model call, and the arguments that it calls them with."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from amnesia_check.errors import LabError
from amnesia_check.model import Tool
from amnesia_check.model.schemas import minimal_value

NamedTools = Mapping[str, Mapping[str, Any]]  # each with the arguments that the user gave


def read_tools(given: str | Iterable[str] | NamedTools) -> NamedTools:
    """Read NAME, or NAME={"json": "arguments"}, as --tool takes them."""
    if isinstance(given, Mapping):
        given = [f"{name}={json.dumps(arguments)}" for name, arguments in given.items()]
    tools = {}
    for item in [given] if isinstance(given, str) else given:
        name, has_arguments, text = (part.strip() for part in item.partition("="))
        form = f"""Write --tool '{name or "NAME"}={{"argument": "value"}}'."""
        try:
            tools[name] = json.loads(text) if has_arguments else {}
        except ValueError as error:
            raise LabError(f"--tool {name}: its arguments are not JSON ({error}). {form}") from None
        if not isinstance(tools[name], dict):
            raise LabError(f"--tool {name}: its arguments are not a JSON object. {form}")
    return tools


def arguments_for(tool: Tool, given: Mapping[str, Any], fact: str) -> dict[str, Any]:
    """What was not given comes from the schema, with `fact` in its strings."""
    fields = tool.parameters.get("properties", {})
    wanted = [*tool.parameters.get("required", ()), *filter(lambda k: _is_text(fields[k]), fields)]
    schema = tool.parameters | {
        "properties": {name: _not_null(field) for name, field in fields.items()},
        "required": [name for name in wanted if name not in given],
    }
    try:
        return minimal_value(schema, fact) | dict(given)
    except RecursionError:
        return dict(given)  # the tool refuses these, which is a tool turn too


def _is_text(field: dict[str, Any]) -> bool:
    """An optional argument for free text, which is where a tool that remembers takes its fact."""
    plain = _not_null(field)
    is_free = plain.get("type") == "string" and not plain.keys() & {"enum", "format", "pattern"}
    return is_free and not field.get("default")


def _not_null(field: dict[str, Any]) -> dict[str, Any]:
    chosen = next((each for each in field.get("anyOf", ()) if each.get("type") != "null"), field)
    is_list_of_text = chosen.get("type") == "array" and chosen.get("items") == {"type": "string"}
    return {"minItems": 1} | chosen if is_list_of_text else chosen
