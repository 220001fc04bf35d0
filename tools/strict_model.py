"""A model for trials of the snippets: it refuses what providers refuse, and obeys "Use TOOL"."""

from uuid import uuid4

from labsupport.model import ModelError, Prompt, Reply, ToolCall


def respond(prompt: Prompt) -> Reply:
    waiting: set[str] = set()
    for message in prompt.messages:
        if message.role == "tool" and message.tool_call_id in waiting:
            waiting.remove(message.tool_call_id)
        elif waiting or message.role == "tool":
            raise ModelError(400, "A tool call and its result are not side by side.")
        else:
            waiting = {call.id for call in message.tool_calls}
    question = next(m.text for m in reversed(prompt.messages) if m.role == "user")
    if prompt.messages[-1].role == "assistant":
        raise ModelError(400, "The prompt ends with a reply.")
    if question.startswith("Use ") and prompt.messages[-1].role == "user":
        return Reply("", tuple(ToolCall(uuid4().hex, name, "{}") for name in question.split()[1:]))
    return Reply(f"Reply to {question}")
