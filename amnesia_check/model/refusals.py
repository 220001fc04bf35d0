"""What providers refuse. Each wire format applies its own rules, which docs/providers.md cites."""

from collections.abc import Sequence
from dataclasses import dataclass

from amnesia_check.model.prompt import Message, ModelError, Prompt, ToolCall

# The lessons show these faults in the prompt, so their model answers in spite of them.
_TOLERATED_IN_LESSONS = ("unpaired_tool_call", "empty_message", "role_order")


def refused(rule: str, provider: str, what: str, code: str | None = None) -> ModelError:
    return ModelError(400, f"{provider} refuses {what}.", code, rule)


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


def unpaired_refusal(prompt: Prompt, provider: str = "") -> ModelError | None:
    for calls in unpaired(prompt.messages).values():
        why = "A tool result must come straight after the call it answers."
        if names := ", ".join(call.name for call in calls):
            why = f"A tool call must be followed by its result. It is not: {names}."
        who = provider and f"{provider} refuses this history. "
        return ModelError(400, who + why, rule="unpaired_tool_call")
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
    """The refusals that a lesson has asked for, beside those that every lesson gets."""

    paired_tools: bool = False
    context_tokens: int | None = None

    def refusal(self, prompt: Prompt) -> ModelError | None:
        if prompt.refusal and prompt.refusal.rule not in _TOLERATED_IN_LESSONS:
            return prompt.refusal
        too_long = too_long_refusal(prompt, self.context_tokens) if self.context_tokens else None
        return too_long or (unpaired_refusal(prompt) if self.paired_tools else None)

    @property
    def description(self) -> str:
        refused = ["a tool call or a result that stands alone"] * self.paired_tools
        if self.context_tokens:
            refused.append(f"a prompt of over {self.context_tokens:,} tokens")
        return f" Like a provider, it refuses {' and '.join(refused)}." if refused else ""
