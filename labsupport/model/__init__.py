"""The lab's model: an OpenAI-compatible endpoint on loopback."""

from labsupport.model.endpoint import Endpoint, Hold
from labsupport.model.prompt import Message, ModelError, Prompt, Reply, Tool, ToolCall

__all__ = ["Endpoint", "Hold", "Message", "ModelError", "Prompt", "Reply", "Tool", "ToolCall"]
