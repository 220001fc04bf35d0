"""What providers refuse, by the rules in OpenAI's and Anthropic's own documents."""

from collections.abc import Sequence
from dataclasses import dataclass

from amnesia_check.model.prompt import Message, ModelError, Prompt, ToolCall


def unpaired(messages: Sequence[Message]) -> dict[int, list[ToolCall]]:
    """By place: the calls of a message whose results do not follow it at once.

    A result that follows no call of its own has an empty list.
    """
    found: dict[int, list[ToolCall]] = {}
    asked_at, waiting = 0, dict[str | None, ToolCall]()
    for at, message in enumerate([*messages, Message("user", "")]):
        if message.role == "tool":
            if not waiting.pop(message.tool_call_id, None):
                found[at] = []
            continue
        if waiting:
            found[asked_at] = list(waiting.values())
        asked_at, waiting = at, {call.id: call for call in message.tool_calls}
    return dict(sorted(found.items()))


def unpaired_refusal(prompt: Prompt) -> ModelError | None:
    for calls in unpaired(prompt.messages).values():
        if not calls:
            return ModelError(400, "A tool result must come straight after the call it answers.")
        names = ", ".join(call.name for call in calls)
        return ModelError(400, f"A tool call must be followed by its result. It is not: {names}.")
    return None


def too_long_refusal(prompt: Prompt, context_tokens: int) -> ModelError | None:
    if prompt.tokens <= context_tokens:
        return None
    message = (
        f"This model's maximum context length is {context_tokens} tokens. The prompt has "
        f"{prompt.tokens} tokens."
    )
    return ModelError(400, message, "context_length_exceeded")


@dataclass(frozen=True)
class Rules:
    """The refusals that a lesson has asked for."""

    paired_tools: bool = False
    context_tokens: int | None = None

    def refusal(self, prompt: Prompt) -> ModelError | None:
        too_long = too_long_refusal(prompt, self.context_tokens) if self.context_tokens else None
        return too_long or (unpaired_refusal(prompt) if self.paired_tools else None)

    @property
    def description(self) -> str:
        refused = ["a tool call or a result that stands alone"] * self.paired_tools
        if self.context_tokens:
            refused.append(f"a prompt of over {self.context_tokens:,} tokens")
        return f" Like a provider, it refuses {' and '.join(refused)}." if refused else ""
