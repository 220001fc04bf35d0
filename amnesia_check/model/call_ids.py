"""Give tool calls back the ids that the model gave them, where a format drops or changes ids."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from amnesia_check.model.prompt import Message, Prompt, Reply, ToolCall


def _signature(call: ToolCall) -> tuple[str, str]:
    with suppress(ValueError):
        return call.name, json.dumps(json.loads(call.arguments), sort_keys=True)
    return call.name, call.arguments


def _question(messages: Sequence[Message]) -> str:
    return next((message.text for message in reversed(messages) if message.role == "user"), "")


class CallIds:
    def __init__(self) -> None:
        self._given: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)

    def note(self, prompt: Prompt, reply: Reply) -> None:
        for call in reply.tool_calls:
            self._given[_signature(call)][call.id] = _question(prompt.messages)

    def restored(self, prompt: Prompt) -> Prompt:
        """Of equal calls, one is known by the question before it, or else taken for the newest."""
        ids: dict[str | None, str] = {}
        for at, message in reversed([*enumerate(prompt.messages)]):
            for call in reversed(message.tool_calls):
                given, question = self._given[_signature(call)], _question(prompt.messages[:at])
                free = [each for each in [*given] if each not in ids.values()]
                ids[call.id] = (
                    [each for each in free if given[each] == question] or free or [call.id]
                )[-1]
        messages = (
            replace(
                message,
                tool_calls=tuple(replace(call, id=ids[call.id]) for call in message.tool_calls),
                tool_call_id=ids.get(message.tool_call_id, message.tool_call_id),
            )
            for message in prompt.messages
        )
        return replace(prompt, messages=tuple(messages))
