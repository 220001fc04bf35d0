"""What Claude signs and refuses, on Anthropic's API and on Bedrock alike.

A signature holds digests of what it is bound to, so the endpoint has nothing to remember.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from amnesia_check.model.prompt import Message, ModelError, Prompt, ToolCall
from amnesia_check.model.refusals import refused
from amnesia_check.model.wire.common import Json

# These think unless told not to, and bind each thinking block to all that came before it.
_BINDS = re.compile(r"claude-((fable|mythos)-5-[12]|(opus|sonnet|haiku)-5-5)\b")
_NO_PREFILL = re.compile(r"claude-[a-z]+-(4-[6-9]|5)\b")
_OURS = "AmnesiaLab"
_SIGNATURE = re.compile(rf"{_OURS}(\w{{16}})(?:(\w{{16}})(\w{{16}}))?Signed")


@dataclass(frozen=True)
class Thought:
    text: str
    signature: str


Block = str | ToolCall | Message | Thought


@dataclass(frozen=True)
class Request:
    model: str
    thinking: Json  # the request's setting
    blocks: Sequence[tuple[str, Block]]  # each with its role, from the system prompt on
    prompt: Prompt

    def thought(self) -> Thought | None:
        """The block that opens the reply, if the model thinks."""
        binds = bool(_BINDS.search(self.model))
        if self.thinking.get("type", "adaptive" if binds else "") not in ("enabled", "adaptive"):
            return None
        display = self.thinking.get("display") or ("omitted" if binds else "summarized")
        text = "" if display == "omitted" else "I will read the conversation, and then answer."
        *earlier, (_, prefix) = self._prefixes()
        previous = earlier[-1][0].signature if earlier else ""
        bound = prefix + _digest(previous) if binds else ""
        return Thought(text, f"{_OURS}{_digest(text)}{bound}Signed")

    def refusal(self) -> ModelError | None:
        if _NO_PREFILL.search(self.model) and self.blocks and self.blocks[-1][0] == "assistant":
            return refused("role_order", self.model, "a prompt that ends with the assistant")
        fault = self._fault_in_thinking()
        return (
            refused("thinking_changed", self.model, f"a thinking block {fault}") if fault else None
        )

    def _fault_in_thinking(self) -> str | None:
        binding = self.thinking.get("block_binding") or {}
        drops = binding.get("prefix_mismatch_behavior") == "drop_block"
        previous = None
        for thought, prefix in self._prefixes()[:-1]:
            if not thought.signature:
                return "that comes back without its signature"
            if thought.signature.startswith(_OURS):  # only Anthropic can verify one of its own
                signed = _SIGNATURE.fullmatch(thought.signature)
                if not signed or signed[1] not in (_digest(thought.text), _digest("")):
                    return "whose text or signature has changed"
                if signed[2] and _BINDS.search(self.model) and not drops:
                    if signed[2] != prefix:
                        return (
                            "once the system prompt, the tools or a message before it has changed"
                        )
                    if previous and signed[3] != _digest(previous):
                        return "once another between it and an earlier one has been left out"
            previous = thought.signature
        return None

    def _prefixes(self) -> list[tuple[Thought, str]]:
        """Each thought with a digest of what precedes it. The last stands for the coming reply."""
        tools = sorted(json.dumps(vars(tool), sort_keys=True) for tool in self.prompt.tools)
        so_far, found = hashlib.sha256(ascii(tools).encode()), []
        for role, block in [*self.blocks, ("assistant", Thought("", ""))]:
            if isinstance(block, Thought):
                found.append((block, so_far.hexdigest()[:16]))
            elif isinstance(block, ToolCall):  # a store may reorder the keys, which is no change
                call = [block.id, block.name, json.loads(block.arguments)]
                so_far.update(json.dumps(call, sort_keys=True).encode())
            elif block:
                so_far.update(ascii((role, block)).encode())
        return found


def _digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:16]
