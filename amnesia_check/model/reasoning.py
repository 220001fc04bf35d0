"""A reasoning model pays for its reasoning out of the output limit, before it says anything."""

from amnesia_check import tokens
from amnesia_check.model.prompt import Prompt, Reply


def as_sent(prompt: Prompt, reply: Reply) -> Reply:
    """What a small output limit leaves of a reasoning model's reply."""
    if not (prompt.reasoning_tokens and prompt.max_tokens):
        return reply
    left = max(prompt.max_tokens - prompt.reasoning_tokens, 0)
    if sum(map(tokens.count, [reply.text, *(c.arguments for c in reply.tool_calls)])) <= left:
        return reply
    text = reply.text.encode("utf-8", "replace")[: left * tokens.BYTES_PER_TOKEN]
    return Reply(text.decode("utf-8", "ignore"), finish_reason="length")
