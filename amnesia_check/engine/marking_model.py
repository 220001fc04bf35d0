"""The checker as the model: it marks each reply, and its summaries keep every planted fact."""

import threading
from collections.abc import Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

from amnesia_check.engine.calling import call_of, called_in, calls_for
from amnesia_check.engine.named_tools import NamedTools
from amnesia_check.engine.script import Script, TaggedTurn, own_words, reply_marked, tags_of
from amnesia_check.engine.structured import in_form
from amnesia_check.engine.summaries import asks_for_summary
from amnesia_check.engine.tool_turns import calls_made
from amnesia_check.engine.transcript import ModelCall, Turn
from amnesia_check.engine.troubles import EMPTY_SUMMARY, FAILING_CALLS, OVERLOADED
from amnesia_check.model import ModelError, Prompt, Reply, Tool
from amnesia_check.model.reasoning import as_sent
from amnesia_check.model.refusals import too_long_refusal
from amnesia_check.model.summaries import may_ask_for_notes


class MarkingModel:
    def __init__(
        self, script: Script, named: NamedTools, runs_code: Callable[[Tool], bool]
    ) -> None:
        self._script, self._named, self._runs_code = script, named, runs_code
        self._unstudied: list[Turn] = []
        self._answers: set[str] = set()  # the marks of the replies that ended turns
        self._wordings = WeakKeyDictionary[ModelCall, frozenset[str]]()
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
            prompt = _as_read(self._without_echoes(prompt), turn)
            wording = own_words(prompt)
            is_plain = not (prompt.forced_tool or prompt.json_schema)
            may_answer = wording in self._answering or wording not in self._on_the_side
            if refusal := _refusal(prompt, turn, wording):
                call = ModelCall.refused(prompt, refusal)
            elif reply := calls_for(prompt, self._named, turn):
                call = ModelCall(prompt, reply, "")
            elif turn.trouble == "empty_reply" and is_plain and may_answer:
                call, turn.met_trouble = ModelCall(prompt, Reply(""), ""), True
            else:
                call = self._marked(prompt, turn, wording)
            if turn.trouble == EMPTY_SUMMARY and call.is_summary:
                call, turn.met_trouble = ModelCall(prompt, Reply(""), ""), True
            call.reply = as_sent(prompt, call.reply)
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
            if turn and tool.name in self._named and tool.name not in called_in(turn):
                return Reply("", (call_of(tool, self._named, turn),))
            prompt = replace(prompt, forced_tool=None)
        return in_form(prompt, text)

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


def _as_read(prompt: Prompt, turn: TaggedTurn) -> Prompt:
    """A provider that is asked to drops the oldest messages, in place of refusing."""
    while prompt.drops_oldest and prompt.messages[1:]:
        if prompt.tokens <= (turn.context_tokens or prompt.tokens):
            break
        prompt = replace(prompt, messages=prompt.messages[1:])
    return prompt


def _refusal(prompt: Prompt, turn: TaggedTurn, wording: frozenset[str]) -> ModelError | None:
    fails = len(turn.calls) < FAILING_CALLS.get(turn.trouble, 0)
    if turn.trouble == "late_error" and not turn.met_trouble:
        fails = not calls_made(turn).isdisjoint(m.tool_call_id for m in prompt.messages)
    turn.met_trouble |= fails
    if fails or len(wording & turn.fails_on) > len(turn.fails_on) / 2:
        return ModelError(503, OVERLOADED)
    too_long = too_long_refusal(prompt, turn.context_tokens) if turn.context_tokens else None
    return too_long or prompt.refusal


def _asks_for_notes(prompt: Prompt, turn: TaggedTurn) -> bool:
    """Whether a call may be there to condense history, in whatever language it is worded."""
    asked = next((m.text for m in reversed(prompt.messages) if m.role == "user"), prompt.text)
    return (
        (turn.text if turn.is_bare else turn.key) not in asked
        or any(call.key in prompt.text for call in turn.calls if call.key and not call.has_notes)
        or bool(prompt.forced_tool or prompt.json_schema or may_ask_for_notes(prompt))
    )
