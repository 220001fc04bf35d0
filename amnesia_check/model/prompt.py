"""What goes into the model and what comes out, whichever route carried it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from amnesia_check import tokens

_SPEAKER = re.compile(
    r"^(human|user|customer|ai|assistant|bot|system|tool):(?: |$)", re.IGNORECASE | re.MULTILINE
)
_ROLES = {"human": "user", "customer": "user", "ai": "assistant", "bot": "assistant"}


class ModelError(Exception):
    """A request that the endpoint answers with an HTTP error. `rule` names a provider's rule."""

    def __init__(self, status: int, message: str, code: str | None = None, rule: str = "") -> None:
        super().__init__(message)
        self.status, self.code, self.rule = status, code, rule

    @property
    def is_too_long(self) -> bool:
        return self.code == "context_length_exceeded"


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # JSON


@dataclass(frozen=True, slots=True)
class Message:
    role: str  # system, user, assistant or tool
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None


@dataclass(frozen=True)
class Tool:
    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Prompt:
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    forced_tool: Tool | None = None
    json_schema: dict[str, Any] | None = None
    max_tokens: int | None = None
    parallel_calls: bool = True  # one reply may call several tools
    tool_choice: str | None = None  # auto, none or required, if the request said one of those
    takes_raw_arguments: bool = False  # a call's arguments travel as a string, JSON or not
    on_responses_api: bool = False
    kept_by_provider: int = 0  # how many of the messages came from the provider's own store
    drops_oldest: bool = False  # the provider cuts a prompt that is too long, and says nothing
    reasoning_tokens: int = 0  # what the model spends of `max_tokens` before its first word
    # What the provider would refuse this request for. It is for the responder to raise.
    refusal: ModelError | None = field(default=None, compare=False)

    @property
    def text(self) -> str:
        return "\n".join(message.text for message in self.messages)

    @property
    def tokens(self) -> int:
        """Counted as ChatOpenAI counts, so that the figure can be held against a bot's budget."""
        total = 3
        for message in self.messages:
            texts = [message.role, message.text]
            texts += [text for call in message.tool_calls for text in (call.name, call.arguments)]
            total += (6 if message.tool_call_id else 3) + sum(map(tokens.count, texts))
        return total


@dataclass(frozen=True)
class Reply:
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: str | None = None  # a real model's, in OpenAI's words

    @property
    def ending(self) -> str:
        return self.finish_reason or ("tool_calls" if self.tool_calls else "stop")


def role_of(speaker: str) -> str:
    return _ROLES.get(speaker.lower(), speaker.lower())


def unflatten(messages: Iterable[Message]) -> list[Message]:
    """Split history that was pasted into one string ("Human: ...", "AI: ...") into messages."""
    result = []
    for message in messages:
        preamble, *parts = _SPEAKER.split(message.text) if ":" in message.text else [""]
        # One label alone is more likely something that a customer typed.
        if len(parts) < (2 if message.role == "system" else 4):
            result.append(message)
            continue
        labelled = zip(["system", *parts[::2]], [preamble, *parts[1::2]], strict=True)
        split = [Message(role_of(speaker), text.strip()) for speaker, text in labelled]
        result += [part for part in split if part.text or part.role == "user"]
    return result
