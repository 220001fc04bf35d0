"""What a wire format consists of, and the pieces that several of them share."""

import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from amnesia_check import tokens
from amnesia_check.model.prompt import Message, ModelError, Prompt, Reply, Tool, ToolCall

Json = dict[str, Any]
Exchange = tuple[Prompt, Reply]
# This is not sent. It marks the place in a stream where a held reply waits.
MIDWAY: Json = {}
# What clients put before a route. An address with anything else in it is wrong, and gets a 404.
_BASE = r"(?:/(?:v1|v1alpha|v1beta|groq|mistral|openai|deployments/[^/]+))*"
# The paths of what OpenAI keeps, from their first step on.
KEPT = re.compile(rf"{_BASE}/(conversations(?:/.+)?|responses/resp_.+)")


@dataclass(frozen=True)
class Framing:
    content_type: str
    frame: Callable[[Json], bytes]
    end: bytes = b""


def _data(event: Json) -> bytes:
    return f"data: {json.dumps(event)}\n\n".encode()


EVENTS = Framing("text/event-stream", _data)
EVENTS_THEN_DONE = replace(EVENTS, end=b"data: [DONE]\n\n")
NAMED_EVENTS = replace(EVENTS, frame=lambda e: f"event: {e['type']}\n".encode() + _data(e))


@dataclass(frozen=True)
class Route:
    """A way to ask the model. Each function gets the request's body first."""

    read: Callable[..., Prompt | list[Prompt]]
    write: Callable[..., Json]  # then an Exchange for each prompt
    stream: Callable[[Json, Json], Iterator[Json]]  # then the whole response
    framing: Framing
    streams: bool = False  # when the body does not say
    keeps_ids: bool = True  # a tool call comes back with the id that the model gave it
    keeps_history: bool = False  # `read` also gets what the provider has kept for this request
    refusal: Callable[[Json, Prompt], ModelError | None] = lambda _body, _prompt: None


@dataclass(frozen=True)
class Format:
    claims: str  # a pattern for its paths
    # Routes are keyed by the end of their path, where * stands for the model's name. A route that
    # is a plain function answers without the model.
    routes: Mapping[str, Route | Callable[[Json], Json]]
    error: Callable[[ModelError], Json]
    always_retries: bool = False  # its client ignores X-Should-Retry, and backs off for a minute

    def status(self, error: ModelError) -> int:
        """501 is the one server error that no client tries again."""
        return 501 if self.always_retries and error.status >= 500 else error.status

    def find(self, path: str) -> tuple[Route | Callable[[Json], Json], str]:
        """The route, and the model that the path names."""
        for ending, route in self.routes.items():
            if found := re.fullmatch(_BASE + re.escape(ending).replace(r"\*", "(.+)"), path):
                return route, "".join(found.groups()) or "offline"
        served = ", ".join(self.routes).replace("*", "MODEL")
        raise ModelError(404, f"The lab's model has no route {path}. It serves {served}.")


def worded(error: ModelError, too_long: str) -> str:
    """Clients tell a prompt that is too long by the provider's own words for it."""
    return f"{too_long} {error}" if error.is_too_long else str(error)


def new_id() -> str:
    return f"lab-{uuid.uuid4().hex}"


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part if isinstance(part, str) else part.get("text", "") for part in content)
    return str(content or "")


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def arguments_of(call: ToolCall) -> Json:
    try:
        return json.loads(call.arguments or "{}")
    except ValueError:  # a real model's, cut short
        raise ModelError(502, f"The model's arguments for {call.name} are not JSON.") from None


def used(prompt: Prompt, reply: Reply) -> tuple[int, int]:
    return prompt.tokens, tokens.count(reply.text)


def word_by_word(text: str, event: Callable[[str], Json]) -> Iterator[Json]:
    events = [event(word) for word in re.findall(r"\S+\s*|\s+", text)]
    events.insert((len(events) + 1) // 2, MIDWAY)
    return iter(events)


def with_tools(prompt: Prompt, tools: Iterable[Tool], choice: str | None, name: Any) -> Prompt:
    """`choice` is auto, none or required. A request that gives a tool's `name` forces that one."""
    offered = {tool.name: tool for tool in tools}
    # An agent that wants structured output lists that tool after its real ones.
    last = next(reversed(offered), "") if choice == "required" else ""
    return replace(
        prompt,
        tools=tuple(offered.values()),
        forced_tool=offered.get(name or last),
        tool_choice=None if name else choice,
    )


def from_blocks(role: str, blocks: Iterable[str | ToolCall | Message]) -> list[Message]:
    """A message for each text and each result, since clients merge neighbours of one role."""
    given = list(blocks)
    messages = [
        block if isinstance(block, Message) else Message(role, block)
        for block in given
        if block and not isinstance(block, ToolCall)
    ] or [Message(role, "")]
    if calls := tuple(block for block in given if isinstance(block, ToolCall)):
        messages[-1] = replace(messages[-1], tool_calls=calls)
    return messages


def with_ids(messages: Iterable[Message]) -> tuple[Message, ...]:
    """Pair calls and results in a format that has no ids.

    A result comes with its tool's name, if any, in place of an id. It answers the first open call
    of that name in the message before the results.
    """
    paired, waiting = [], list[ToolCall]()
    for at, message in enumerate(messages):
        if message.role == "tool":
            call = next((c for c in waiting if message.tool_call_id in (c.name, None)), None)
            waiting = [other for other in waiting if other is not call]
            paired.append(replace(message, tool_call_id=call.id if call else f"call_{at}"))
        else:
            waiting = [replace(c, id=f"call_{at}_{n}") for n, c in enumerate(message.tool_calls)]
            paired.append(replace(message, tool_calls=tuple(waiting)))
    return tuple(paired)
