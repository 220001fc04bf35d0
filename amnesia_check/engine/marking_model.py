"""The checker as the model: it marks each reply, and its summaries keep every planted fact."""

import json
import secrets
import threading
from collections.abc import Callable
from dataclasses import replace

from amnesia_check.engine.named_tools import NamedTools, arguments_for
from amnesia_check.engine.script import Script, TaggedTurn, own_words, reply_marked, tags_of
from amnesia_check.engine.structured import in_form
from amnesia_check.engine.summaries import asks_for_summary
from amnesia_check.engine.transcript import ModelCall, Turn
from amnesia_check.model import ModelError, Prompt, Reply, Tool, ToolCall
from amnesia_check.model.refusals import too_long_refusal
from amnesia_check.model.summaries import may_ask_for_notes


class MarkingModel:
    def __init__(
        self, script: Script, named: NamedTools, runs_code: Callable[[Tool], bool]
    ) -> None:
        self._script, self._named, self._runs_code = script, named, runs_code
        self._unstudied: list[Turn] = []
        self._answers: set[str] = set()  # the marks of the replies that ended turns
        self._wordings: dict[ModelCall, frozenset[str]] = {}
        self._answering: set[frozenset[str]] = set()
        self._on_the_side: set[frozenset[str]] = set()
        self._echoes: dict[str, str] = {}  # by mark: answers that were mistaken for summaries
        self._notes: dict[str, str] = {}
        self._lock = threading.Lock()

    def respond(self, prompt: Prompt, turn: Turn | None) -> ModelCall:
        if not isinstance(turn, TaggedTurn):
            return ModelCall(prompt, self._in_form(prompt, "Ready.", None), "")
        with self._lock:
            self._study_ended_turns()
            if turn not in self._unstudied and not turn.is_over:
                self._unstudied.append(turn)
            prompt = self._without_echoes(prompt)
            wording = own_words(prompt)
            if refusal := _refusal(prompt, turn, wording):
                call = ModelCall.refused(prompt, refusal)
            elif tool := _tool_to_call(prompt, turn):
                call = ModelCall(
                    prompt, self._call(tool, turn, turn.twice and prompt.parallel_calls), ""
                )
            else:
                call = self._marked(prompt, turn, wording)
            self._wordings[call] = wording
        return call

    def _marked(self, prompt: Prompt, turn: TaggedTurn, wording: frozenset[str]) -> ModelCall:
        mark = self._script.tag()
        has_notes = wording not in self._answering and (
            _asks_for_notes(prompt, turn) or self._takes_notes(prompt, wording)
        )
        text = f"{reply_marked(mark)}{self._script.notes_on(prompt) if has_notes else ''}."
        if has_notes:
            self._notes[mark] = text
        if turn.reply_ending and not (prompt.forced_tool or prompt.json_schema):
            text = f"{text} {turn.reply_ending}"
        reply = self._in_form(prompt, text, turn)
        is_summary = has_notes and asks_for_summary(prompt, turn)
        return ModelCall(prompt, reply, mark, is_summary, has_notes=has_notes)

    def _in_form(self, prompt: Prompt, text: str, turn: TaggedTurn | None) -> Reply:
        """A request may force a call. Even then no tool of the bot's runs unless it is named."""
        if (tool := prompt.forced_tool) and (tool.name in self._named or self._runs_code(tool)):
            if turn and tool.name in self._named and tool.name not in _called_in(turn):
                return self._call(tool, turn, twice=False)
            prompt = replace(prompt, forced_tool=None)
        return in_form(prompt, text)

    def _call(self, tool: Tool, turn: TaggedTurn, twice: bool) -> Reply:
        arguments = json.dumps(arguments_for(tool, self._named[tool.name], turn.text))
        ids = (f"call_{secrets.token_hex(8)}" for _ in range(1 + twice))
        return Reply("", tuple(ToolCall(each, tool.name, arguments) for each in ids))

    def _study_ended_turns(self) -> None:
        """Learn which of the bot's prompts give its answers, and which are on the side."""
        for turn in [turn for turn in self._unstudied if turn.is_over and turn.answer]:
            self._unstudied.remove(turn)
            self._answers.add(turn.answer.key if turn.answer else "")
            if shown := turn.returned_calls:
                self._answering.add(self._wordings[shown[-1]])
                self._on_the_side.update(self._wordings[c] for c in turn.calls if c not in shown)
                if shown[-1].has_notes:
                    self._echoes[shown[-1].key] = self._notes[shown[-1].key]

    def _takes_notes(self, prompt: Prompt, wording: frozenset[str]) -> bool:
        """A side call on the new text. One on the transcript is a router, and gets no facts."""
        return wording in self._on_the_side and self._answers.isdisjoint(tags_of(prompt))

    def _without_echoes(self, prompt: Prompt) -> Prompt:
        """An answer that was mistaken for a summary must not carry a fact past a window."""
        messages = list(prompt.messages)
        for mark, echo in self._echoes.items():
            for at, message in enumerate(messages):
                if mark in message.text:
                    plain = message.text.replace(echo, f"{reply_marked(mark)}.")
                    messages[at] = replace(message, text=plain)
        return replace(prompt, messages=tuple(messages)) if self._echoes else prompt


def _refusal(prompt: Prompt, turn: TaggedTurn, wording: frozenset[str]) -> ModelError | None:
    if len(wording & turn.fails_on) > len(turn.fails_on) / 2:
        return ModelError(503, "The model is overloaded. Try again later.")
    return too_long_refusal(prompt, turn.context_tokens) if turn.context_tokens else None


def _called_in(turn: Turn) -> set[str]:
    return {each.name for call in turn.calls for each in call.reply.tool_calls}


def _tool_to_call(prompt: Prompt, turn: TaggedTurn) -> Tool | None:
    """The others are called only on the way to the first, as a handoff leads to a specialist."""
    if prompt.tool_choice == "none":
        return None
    called, offered = _called_in(turn), {tool.name: tool for tool in prompt.tools}
    wanted = [name for name in turn.tools if name in offered and name not in called]
    return offered[wanted[0]] if wanted and turn.tools[0] not in called else None


def _asks_for_notes(prompt: Prompt, turn: Turn) -> bool:
    """Whether a call may be there to condense history, in whatever language it is worded."""
    asked = next((m.text for m in reversed(prompt.messages) if m.role == "user"), prompt.text)
    return (
        turn.key not in asked
        or any(call.key in prompt.text for call in turn.calls if call.key and not call.has_notes)
        or bool(prompt.forced_tool or prompt.json_schema or may_ask_for_notes(prompt))
    )
