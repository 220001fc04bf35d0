"""A reasoning model pays for its reasoning out of the output limit, before it says anything."""

import re

from amnesia_check import tokens
from amnesia_check.model.prompt import Prompt, Reply

REASONING_TOKENS = 256  # the low end of what OpenAI states, so that only a small limit is too small
_REASONS_BY_DEFAULT = re.compile(r"o\d|gpt-5($|-(?!chat))|gpt-(5\.6|6)")


def reasoning_tokens(model: str, effort: str | None) -> int:
    reasons = effort not in ("none", "minimal") if effort else _REASONS_BY_DEFAULT.match(model)
    return REASONING_TOKENS if reasons else 0


def as_sent(prompt: Prompt, reply: Reply) -> Reply:
    """What a small output limit leaves of a reasoning model's reply."""
    if not (prompt.reasoning_tokens and prompt.max_tokens):
        return reply
    left = max(prompt.max_tokens - prompt.reasoning_tokens, 0)
    if sum(map(tokens.count, [reply.text, *(c.arguments for c in reply.tool_calls)])) <= left:
        return reply
    text = reply.text.encode("utf-8", "replace")[: left * tokens.BYTES_PER_TOKEN]
    return Reply(text.decode("utf-8", "ignore"), finish_reason="length")
