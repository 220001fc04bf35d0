"""Count what one turn loaded, sent and saved, and say what that points to, for memory_tracer.py.

Needs: pip install langchain-core
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler

from memory_probes import Call

FINDINGS = {
    "no memory": "the model was called, but no memory, history or checkpointer was",
    "not loaded": "this turn saved without loading first",
    "new memory": "the last turn saved to another object, and this one is empty",
    "lost": "the last turn saved to this object, and nothing came back",
    "not sent": "history was loaded, and none of it is in the prompt",
    "not saved": "the model was called, and nothing was written",
}


@dataclass
class Trace:
    session_id: str
    number: int
    memory: str | None = None  # its class, and a number that no other object gets
    loaded: int | None = None  # None: nothing was read
    sent: list[int] = field(default_factory=list)  # loaded messages in the prompt, per model call
    saved: int | None = 0  # None: handed to a memory that keeps no history to watch
    errors: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)  # keys of FINDINGS
    text: list[str] = field(default_factory=list)  # empty unless the tracer has show_text=True

    def __str__(self) -> str:
        loaded = "no load" if self.loaded is None else f"loaded {self.loaded}"
        sent = f"sent {' then '.join(map(str, self.sent))}" if self.sent else "no model call"
        saved = f"saved {'?' if self.saved is None else self.saved}"
        lines = [*self.text, *(f"! {error}" for error in self.errors)]
        lines += [f"! {finding}: {FINDINGS[finding]}" for finding in self.findings]
        head = f"turn {self.number}: {self.memory or 'no memory'}, {loaded}, {sent}, {saved}"
        return "\n  ".join([head, *lines])


def findings(turn: Trace, last: Trace | None) -> list[str]:
    """`last` is the session's latest turn that had ended when this one began."""
    if turn.memory is None:
        return ["no memory"] if turn.sent else []
    found = []
    if turn.loaded is None and turn.saved and not turn.errors:
        found.append("not loaded")
    # A new object alone proves nothing: a history on Redis or SQL is often built per request.
    if turn.loaded == 0 and last and last.saved != 0:
        found.append("lost" if turn.memory == last.memory else "new memory")
    if turn.loaded and turn.sent and not any(turn.sent):
        found.append("not sent")
    if turn.sent and turn.saved == 0:
        found.append("not saved")
    return found


class Recorder(BaseCallbackHandler):
    """Holds the text of one turn, until the turn ends."""

    run_inline = True

    def __init__(self, name: Callable[[Any], str]) -> None:
        self.name = name
        self.memory: Any = None
        self.loaded: list[str] | None = None
        self.prompts: list[list[str]] = []
        self.saved: list[str] = []
        self.saved_unseen = False
        self.errors: list[str] = []

    def on_chat_model_start(self, serialized: Any, messages: Any, **kwargs: Any) -> None:
        self.prompts += map(_texts, messages)

    def on_llm_start(self, serialized: Any, prompts: list[str], **kwargs: Any) -> None:
        self.prompts += map(_texts, prompts)

    def on_memory_call(self, call: Call) -> None:
        # The first object to be used names the turn, but a legacy memory goes before its history.
        if self.memory is None or getattr(call.owner, "chat_memory", None) is self.memory:
            self.memory = call.owner
        if call.error:
            # Only its class: a database's error message can quote what was being written.
            self.errors.append(f"{type(call.owner).__name__} raised {type(call.error).__name__}")
        elif call.kind == "append":
            self.saved += _texts(next(iter(call.arguments.values()), None))
        elif call.kind == "put_checkpoint":
            now = Counter(_in_checkpoint(call.arguments.get("checkpoint")))
            self.saved = list((now - Counter(self.loaded)).elements())
        elif call.kind == "save_context":
            self.saved_unseen |= not hasattr(call.owner, "chat_memory")
        elif self.loaded is None and not self.saved:
            self.loaded = _loaded(call)

    def fill(self, trace: Trace, question: str, show_text: bool) -> None:
        loaded = self.loaded or []
        trace.memory = None if self.memory is None else self.name(self.memory)
        trace.loaded = None if self.loaded is None else len(loaded)
        trace.sent = [_count_in_prompt(loaded, "\0".join(p), question) for p in self.prompts]
        trace.saved = None if self.saved_unseen and not self.saved else len(self.saved)
        trace.errors = list(dict.fromkeys(self.errors))
        if show_text:
            prompts = [f"prompt {prompt}" for prompt in self.prompts]
            trace.text = [f"loaded {loaded}", *prompts, f"saved  {self.saved}"]


def _count_in_prompt(loaded: list[str], prompt: str, question: str) -> int:
    """By text, so history that is flattened into one string counts too."""
    if question and question in prompt:  # asked again, it must not pass for its earlier self
        prompt = "\0".join(prompt.rsplit(question, 1))
    found = 0
    for text in sorted(filter(None, loaded), key=len, reverse=True):
        found += text in prompt
        prompt = prompt.replace(text, "\0", 1)
    # A tool call has no text to look for.
    return found + loaded.count("") if found else 0


def _loaded(call: Call) -> list[str]:
    if call.kind == "get_checkpoint":
        return _in_checkpoint(getattr(call.result, "checkpoint", None))
    if call.kind == "load_variables":  # a memory that read no history, such as a summary
        return [text for value in call.result.values() for text in _texts(value) if text]
    return _texts(call.result)


def _in_checkpoint(checkpoint: Any) -> list[str]:
    return _texts((checkpoint or {}).get("channel_values", {}).get("messages"))


def _texts(messages: Any) -> list[str]:
    """Of messages in any of the forms that LangChain takes, or of a single one."""
    many = messages if isinstance(messages, list | tuple) else [messages] if messages else []
    return [_text(message) for message in many]


def _text(message: Any) -> str:
    if isinstance(message, tuple):  # ("user", "Hello")
        return _text(message[-1])
    if isinstance(message, list):  # content blocks
        return "".join(map(_text, message))
    if isinstance(message, dict):
        return _text(message.get("content") or message.get("text") or "")
    return _text(message.content) if hasattr(message, "content") else str(message)
