"""Mistral: OpenAI's format, with flat errors, and a stream's usage in its last chunk.

A call's id has nine characters there, so the client rewrites the lab's.
"""

from collections.abc import Iterator
from dataclasses import replace

from amnesia_check.model.prompt import ModelError
from amnesia_check.model.wire import openai
from amnesia_check.model.wire.common import Format, Json
from amnesia_check.model.wire.openai_chat import CHAT

_TOO_LONG = "Prompt is too large for model with this maximum context length."


def _stream(_body: Json, whole: Json) -> Iterator[Json]:
    *chunks, last = CHAT.stream({}, whole)
    return iter([*chunks, last | {"usage": whole["usage"]}])


def _error(problem: ModelError) -> Json:
    said = openai.error(problem, _TOO_LONG)["error"]
    return (
        {"object": "error"}
        | said
        | {"param": None, "code": "3051" if problem.is_too_long else None}
    )


FORMAT = Format(
    "^/mistral/",
    {**openai.FORMAT.routes, "/chat/completions": replace(CHAT, stream=_stream, keeps_ids=False)},
    _error,
)
