"""The checker as the model: it marks each reply, and knows which turn each prompt belongs to."""

import json
import re
import threading
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from labsupport.checks.script import Line, Script, own_words, tags_in
from labsupport.model import Prompt, Reply
from labsupport.model.schemas import forced_reply

_ASKS_FOR_NOTES = re.compile(
    r"summari[sz]|condense|compress|distil|extract|recap|总结|摘要"
    r"|\b(new|update\w*|extend|write|create|list|rewrite)\b[^.\n]{0,30}"
    r"\b(summary|notes|facts|profile|memor(y|ies))\b",
    re.IGNORECASE,
)


@dataclass
class ModelCall:
    prompt: Prompt
    mark: str
    reply: str
    is_summary: bool
    wording: frozenset[str]

    @cached_property
    def tags(self) -> list[str]:
        return tags_in(self.prompt.text)


@dataclass
class Turn:
    session: str
    line: Line
    calls: list[ModelCall] = field(default_factory=list)
    answer: ModelCall | None = None  # the call whose reply the bot returned, else the last
    seconds: float = 0.0
    hold_at: int | None = None  # hold the reply to this one of `own_calls`
    held: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    @property
    def own_calls(self) -> list[ModelCall]:
        return [call for call in self.calls if self.line.tag in call.tags]

    @property
    def tags(self) -> list[str]:
        """The tags in this turn's prompt, in order."""
        return self.answer.tags if self.answer else []

    @property
    def mark(self) -> str:
        return self.answer.mark if self.answer else ""

    def holds(self, earlier: "Turn") -> bool:
        return earlier.line.tag in self.tags

    def quotes(self, earlier: "Turn") -> bool:
        return bool(self.answer and earlier.line.text in self.answer.prompt.text)


class Player:
    def __init__(self, script: Script) -> None:
        self.turns: list[Turn] = []
        self.in_flight: list[Turn] = []
        self._script = script
        self._facts: dict[str, str] = {}
        self._answering: set[frozenset[str]] = set()
        self._on_the_side: set[frozenset[str]] = set()
        self._echoes: list[ModelCall] = []
        self._lock = threading.Lock()

    def begin(self, turn: Turn) -> None:
        with self._lock:
            self.turns.append(turn)
            self.in_flight.append(turn)
            if turn.line.about:
                self._facts[turn.line.tag] = turn.line.about

    def end(self, turn: Turn, returned: str) -> None:
        with self._lock:
            self.in_flight = [other for other in self.in_flight if other is not turn]
            shown = [call for call in turn.calls if call.mark in returned.lower()]
            shown.sort(key=lambda call: not call.is_summary)
            turn.answer = (shown or turn.calls)[-1] if turn.calls else None
            if shown:
                self._answering.add(shown[-1].wording)
                self._on_the_side.update(call.wording for call in turn.calls if call not in shown)
                if shown[-1].is_summary:
                    self._echoes.append(shown[-1])

    def respond(self, prompt: Prompt) -> Reply:
        with self._lock:
            if not self.turns:  # a call made while the bot is imported
                return forced_reply(prompt, "Ready.") or Reply("Ready.")
            prompt = self._without_echoes(prompt)
            named = [turn for turn in self.in_flight if turn.line.tag in prompt.text]
            turn = (named or self.in_flight[:1] or self.turns)[-1]
            call = self._reply_to(prompt, turn)
            turn.calls.append(call)
            must_hold = bool(named) and len(turn.own_calls) - 1 == turn.hold_at
        if must_hold:
            turn.held.set()
            turn.released.wait()
        return _in_form(prompt, call.reply)

    def _reply_to(self, prompt: Prompt, turn: Turn) -> ModelCall:
        mark = self._script.tag()
        wording = own_words(f"{prompt.text} {prompt.forced_tool} {prompt.json_schema}")
        is_summary = wording not in self._answering and (
            _asks_for_notes(prompt, turn) or self._takes_notes(prompt, wording)
        )
        reply = f"Noted under {mark} with thanks."
        if is_summary:
            facts = (tag for tag in dict.fromkeys(tags_in(prompt.text)) if tag in self._facts)
            notes = (f", the {self._facts[tag]} number being {tag}" for tag in facts)
            reply = f"{reply[:-1]}{''.join(notes)}."
        return ModelCall(prompt, mark, reply, is_summary, wording)

    def _takes_notes(self, prompt: Prompt, wording: frozenset[str]) -> bool:
        """A side call on the new text. One on the transcript is a router, and gets no facts."""
        replies = {turn.mark for turn in self.turns}
        return wording in self._on_the_side and replies.isdisjoint(tags_in(prompt.text))

    def _without_echoes(self, prompt: Prompt) -> Prompt:
        """An answer that was mistaken for a summary must not carry a fact past a window."""
        messages = list(prompt.messages)
        for echo in self._echoes:
            for at, message in enumerate(messages):
                if echo.mark in message.text:
                    plain = f"{echo.reply.partition(',')[0].rstrip('.')}."
                    messages[at] = replace(message, text=message.text.replace(echo.reply, plain))
        return replace(prompt, messages=tuple(messages))


def _asks_for_notes(prompt: Prompt, turn: Turn) -> bool:
    """Whether a call may be there to condense history, in whatever language it is worded."""
    asked = next((m.text for m in reversed(prompt.messages) if m.role == "user"), prompt.text)
    return (
        turn.line.tag not in asked
        or any(call.mark in prompt.text for call in turn.calls if not call.is_summary)
        or bool(prompt.forced_tool or prompt.json_schema or _ASKS_FOR_NOTES.search(prompt.text))
    )


def _in_form(prompt: Prompt, text: str) -> Reply:
    """`text`, in every string of the structure that the request demands."""
    if prompt.json_schema == {"type": "object"}:  # JSON, of a shape that only the prose describes
        keys = re.findall(r"""["'](\w+)["']\s*:\s*(\[?)""", prompt.text) or [("reply", "")]
        return Reply(json.dumps({key: [text] if is_list else text for key, is_list in keys}))
    tool = prompt.forced_tool
    fuller = replace(
        prompt,
        forced_tool=tool and replace(tool, parameters=_demanding(tool.parameters)),
        json_schema=_demanding(prompt.json_schema),
    )
    try:
        return forced_reply(fuller, text) or Reply(text)
    except RecursionError:  # a schema that contains itself has no fullest value
        return forced_reply(prompt, text) or Reply(text)


def _demanding(schema: Any) -> Any:
    """The schema with nothing optional, so that a list of extracted facts is not left empty."""
    if isinstance(schema, list):
        return [_demanding(item) for item in schema if item != {"type": "null"}] or schema
    if not isinstance(schema, dict):
        return schema
    result = {key: _demanding(value) for key, value in schema.items()}
    if result.get("type") == "array":
        result["minItems"] = result.get("minItems") or 1
    if result.get("type") == "object":
        result["required"] = list(result.get("properties", ()))
    return result
