"""What one turn loaded, sent and saved, and what that points to. Used by memory_tracer.py.

Needs: nothing but Python
"""

from dataclasses import dataclass, field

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
