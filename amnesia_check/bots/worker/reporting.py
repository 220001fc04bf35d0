"""Turn what a bot returns or raises into plain data."""

from __future__ import annotations

import json
import os
import traceback
from pathlib import Path
from typing import Any

_NOT_THE_BOTS = (
    str(Path(__file__).parents[2]) + os.sep,
    os.path.dirname(traceback.__file__) + os.sep,
)


def text_of(content: Any) -> str:
    content = getattr(content, "content", content)
    if isinstance(content, list):
        return "".join(
            part.get("text", "") if isinstance(part, dict) else str(part) for part in content
        )
    return "" if content is None else str(content)


def speaker_and_text(item: Any) -> list[Any]:
    """One stored message, given as a LangChain message, a dict, a pair or a string.

    After its speaker and its text come the calls that it makes, and the id of one that it answers.
    """
    if isinstance(item, dict):
        content = item.get("content", item.get("data", {}).get("content", str(item)))
        speaker = str(item.get("role") or item.get("type") or "system")
        return [speaker, text_of(content), *_tool_fields(item.get("data", item))]
    if isinstance(item, (tuple, list)) and len(item) == 2:
        return [str(item[0]), text_of(item[1]), [], None]
    speaker = getattr(item, "type", "system").replace("AIMessageChunk", "ai")
    return [speaker, text_of(item), *_tool_fields(getattr(item, "__dict__", {}))]


def _tool_fields(fields: dict[str, Any]) -> list[Any]:
    calls = []
    for call in [*(fields.get("tool_calls") or ()), *(fields.get("invalid_tool_calls") or ())]:
        call = call if isinstance(call, dict) else vars(call)
        named = call.get("function", call)  # as OpenAI writes it, or as LangChain does
        named = named if isinstance(named, dict) else vars(named)
        arguments = named.get("arguments") or json.dumps(named.get("args", {}), default=str)
        calls.append([str(call.get("id")), str(named.get("name")), str(arguments)])
    answered = fields.get("tool_call_id")
    return [calls, str(answered) if answered else None]


def is_own(file: str, folders: list[str]) -> bool:
    """Whether the file is the bot's, and not a library's or ours."""
    is_foreign = file.startswith(_NOT_THE_BOTS) or "site-packages" in file
    return file.startswith(tuple(folders)) and not is_foreign


def own_frames(frames: traceback.StackSummary, folders: list[str]) -> list[traceback.FrameSummary]:
    return [frame for frame in frames if is_own(frame.filename, folders)]


def own_lines(frames: traceback.StackSummary, folders: list[str]) -> list[str]:
    return [
        f"{os.path.basename(frame.filename)}, line {frame.lineno}: {frame.line}"
        for frame in own_frames(frames, folders)[-3:]
    ]


def describe(error: BaseException, folders: list[str]) -> str:
    lines = own_lines(traceback.extract_tb(error.__traceback__), folders)
    message = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        source = (error.text or "").strip()
        lines.append(f"{os.path.basename(error.filename)}, line {error.lineno}: {source}")
        message = error.msg
    if isinstance(error, EOFError):
        message += " (a bot has no standard input)"
    kind = "" if type(error).__name__ == "NoBot" else f"{type(error).__name__}: "
    return "\n  ".join([f"{kind}{message[:2000]}", *lines])
