"""Read the options that say how to run an app: its requests, --header, --context and --env."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from amnesia_check.bots.worker.asgi import EXAMPLE
from amnesia_check.errors import LabError

Pairs = str | Iterable[str] | Mapping[str, str]
_REQUEST = re.compile(
    r"\s*(GET|POST|PUT|PATCH|DELETE)\s+(/\S*)\s*(.*?)\s*", re.IGNORECASE | re.DOTALL
)


# The option that gives a route of its own to each of the worker's acts.
_OPTIONS = {
    "yes": "--approve",
    "no": "--reject",
    "forget": "--forget",
    "new_session": "--new-session",
}


def read_requests(usual: str | None, headers: Pairs, **others: str | None) -> dict[str, Any]:
    """By act. --forget may also be a plain message, which is no request."""
    named = {
        name.lower(): value.strip() for name, value in _pairs(headers, ":", "--header").items()
    }
    given = {act: text for act, text in others.items() if text is not None}
    if not given.get("forget", "POST /").strip():
        raise LabError("--forget takes the message that deletes a session, such as /clear.")
    if not _REQUEST.fullmatch(given.get("forget", "")):
        given.pop("forget", None)
    if usual is None:
        for option in ["--header"] * bool(named) + [_OPTIONS[act] for act in given]:
            raise LabError(f"{option} goes with --request, which says how to ask an ASGI app.")
        return {}
    requests = {"": _read(usual, named, "--request", f"POST /chat {EXAMPLE}")}
    if "{text}" not in usual + "".join(named.values()):
        form = f"Write --request 'POST /chat {EXAMPLE}'."
        raise LabError(f"--request has no {{text}}, so the app would hear nothing. {form}")
    if ("yes" in given) != ("no" in given):
        raise LabError("--approve and --reject go together.")
    for act, text in given.items():
        example = "POST /threads" if act == "new_session" else "POST /threads/{session}/..."
        requests[act] = _read(text, named, _OPTIONS[act], example)
    return requests


def _read(request: str, named: dict[str, str], option: str, example: str) -> dict[str, Any]:
    form = f"Write {option} '{example}'."
    if not (parts := _REQUEST.fullmatch(request)):
        raise LabError(f"{option} takes a method, a path and a body. {form}")
    method, path, body = parts.groups()
    read: dict[str, Any] = {"method": method.upper(), "path": path, "headers": named}
    if re.match(r"[\w.-]+=", body):
        return read | {"form": body}
    try:
        return read | {"json": json.loads(body)} if body else read
    except ValueError as error:
        raise LabError(f"{option}: its body is not JSON ({error}). {form}") from None


def read_context(context: str | Mapping[str, Any] | None) -> dict[str, Any]:
    form = """Write --context '{"field": "value"}'."""
    try:
        fields = json.loads(context if isinstance(context, str) else json.dumps(context or {}))
    except (TypeError, ValueError) as error:
        raise LabError(f"--context is not JSON ({error}). {form}") from None
    if not isinstance(fields, dict):
        raise LabError(f"--context is not a JSON object. {form}")
    for name in fields.keys() & {"user_id", "thread_id"}:
        raise LabError(f"--context: leave out {name}. The checker gives each customer their own.")
    return fields


def read_env(settings: Pairs) -> dict[str, str]:
    return _pairs(settings, "=", "--env")


def _pairs(given: Pairs, sign: str, option: str) -> dict[str, str]:
    if isinstance(given, Mapping):
        given = [f"{name}{sign}{value}" for name, value in given.items()]
    pairs = {}
    for item in [given] if isinstance(given, str) else given:
        name, has_value, value = item.partition(sign)
        # The item is not repeated: it may hold a key.
        if not has_value or not re.fullmatch(r"[\w.-]+", name.strip()) or "\0" in value:
            raise LabError(f"{option} takes NAME{sign}VALUE.")
        pairs[name.strip()] = value
    return pairs
