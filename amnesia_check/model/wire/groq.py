"""Groq: OpenAI's format, with a stream's usage in a field of its own."""

from collections.abc import Iterator
from dataclasses import replace

from amnesia_check.model.wire import openai
from amnesia_check.model.wire.common import Format, Json
from amnesia_check.model.wire.openai_chat import CHAT

_TOO_LONG = "Please reduce the length of the messages or completion."


def _stream(_body: Json, whole: Json) -> Iterator[Json]:
    *chunks, last = CHAT.stream({}, whole)
    return iter([*chunks, last | {"x_groq": {"id": whole["id"], "usage": whole["usage"]}}])


# No source says that Groq refuses what OpenAI does.
_CHAT = replace(CHAT, stream=_stream, refusal=lambda _body, _prompt: None)
FORMAT = Format(
    "^/groq/",
    {**openai.FORMAT.routes, "/chat/completions": _CHAT},
    lambda problem: openai.error(problem, _TOO_LONG),
)
