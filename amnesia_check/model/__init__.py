"""The lab's model: an endpoint on loopback that answers in the providers' own formats."""

from amnesia_check.model.endpoint import Endpoint, Hold
from amnesia_check.model.prompt import Message, ModelError, Prompt, Reply, Tool, ToolCall

__all__ = ["Endpoint", "Hold", "Message", "ModelError", "Prompt", "Reply", "Tool", "ToolCall"]
