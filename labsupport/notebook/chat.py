"""What `with bot.run() as chat` gives a lesson."""

import os
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from amnesia_check import limits
from amnesia_check.bots import BotError
from amnesia_check.engine.conversation import Engine, Start
from amnesia_check.engine.transcript import Look, ModelCall, Note, Turn
from amnesia_check.errors import LabError
from amnesia_check.model import Prompt
from amnesia_check.model.forwarding import chosen_model
from amnesia_check.model.prompt import Message, ToolCall
from amnesia_check.model.refusals import Rules
from amnesia_check.model.summaries import may_ask_for_notes


def check_message(text: str) -> None:
    if not isinstance(text, str):
        raise LabError(f"A message is a string, not {type(text).__name__}.")
    if (size := len(text.encode("utf-8", "replace"))) > limits.MESSAGE_BYTES:
        most = limits.MESSAGE_BYTES // limits.MB
        raise LabError(f"A message may be up to {most} MB. This one has {size:,} bytes.")


class Chat:
    def __init__(self, start: Start, settings: Mapping[str, object], rules: Rules) -> None:
        self._model, self._rules, self._closed = chosen_model(), rules, False
        self._call_ids = Counter[str]()
        variables = {name: str(value) for name, value in settings.items()}
        self.engine = Engine(start, self._respond, self._model.timeout, variables, os.environ)
        self.transcript, self.model_url = self.engine.transcript, self.engine.model_url
        self.redis_url, self.database_url = self.engine.redis_url, self.engine.database_url

    @property
    def turns(self) -> list[Turn]:
        return self.transcript.turns

    @property
    def sessions(self) -> list[str]:
        return list(dict.fromkeys(turn.session for turn in self.turns))

    @property
    def prompt(self) -> str:
        """The text of the last turn's prompt."""
        if not (prompt := self.turns and self.turns[-1].prompt):
            raise LabError("There is no prompt: the bot did not call the model in the last turn.")
        return prompt.text

    @property
    def reply(self) -> str | None:
        return self.turns[-1].reply if self.turns else None

    def stored(self, session: str = "ana") -> list[str]:
        if (look := self._last_look(session)).messages is None:
            raise LabError(look.problem)
        return list(map(_text_or_calls, look.messages))

    def details(self, session: str = "ana") -> str:
        if (details := self._last_look(session).details) is None:
            raise LabError("This bot has no details(session_id).")
        return details

    def say(
        self, text: str, session: str = "ana", replica: str = "A", may_fail: bool = False
    ) -> str | None:
        turn = self._turn(text, session, replica)
        with _tolerating(may_fail):
            self.engine.take(turn)
        return turn.reply

    def stop(
        self, text: str, session: str = "ana", replica: str = "A", may_fail: bool = False
    ) -> str | None:
        """Take a turn, and close its stream after the first words, as a Stop button does."""
        turn = self._turn(text, session, replica)
        with _tolerating(may_fail):
            self.engine.stop(turn, self._ordinary_turn(session))
        return turn.reply

    def begin(self, text: str, session: str = "ana", replica: str = "A") -> Turn:
        """Start a turn, and keep it at the model until `finish`."""
        turn = self._turn(text, session, replica)
        self.engine.begin(turn, self._ordinary_turn(session))
        return turn

    def finish(self, turn: Turn, may_fail: bool = False) -> str | None:
        with _tolerating(may_fail):
            self.engine.finish(turn)
        return turn.reply

    def overlap(
        self,
        first: str,
        second: str,
        session: str = "ana",
        replicas: str = "AA",
        reverse: bool = False,
        may_fail: bool = False,
    ) -> None:
        """Start the second turn before the first has its reply."""
        one, other = (
            self._turn(first, session, replicas[0]),
            self._turn(second, session, replicas[1]),
        )
        self.note("The next two turns overlap.")
        with _tolerating(may_fail):
            self.engine.overlap(one, other, self._ordinary_turn(session), reverse)

    def restart(self) -> None:
        self.engine.restart()

    def note(self, text: str) -> None:
        self.transcript.events.append(Note(text))

    def look(self, session: str) -> Look:
        self._require_open()
        return self.engine.look(session)

    def close(self) -> None:
        self._closed = True
        self.engine.close()

    def _last_look(self, session: str) -> Look:
        if self._closed and session not in self.transcript.looks:
            raise LabError(f"Nothing was said in session {session!r}.")
        return self.transcript.looks[session] if self._closed else self.look(session)

    def _turn(self, text: str, session: str, replica: str) -> Turn:
        """A bot that cannot start raises here, even for a turn that may fail."""
        check_message(text)
        self._require_open()
        self.engine.process(replica)
        return Turn(text, session, replica)

    def _require_open(self) -> None:
        if self._closed:
            raise LabError("This conversation is over. Talk to the bot inside its `with` block.")

    def _ordinary_turn(self, session: str) -> Turn | None:
        ordinary = (t for t in reversed(self.turns) if t.answer and not t.held and not t.beside)
        return next((turn for turn in ordinary if turn.session == session), None)

    def _with_a_new_id(self, call: ToolCall) -> ToolCall:
        """The offline model's ids come from the prompt. A provider's never come twice."""
        self._call_ids[call.id] += 1
        return replace(call, id=call.id + "x" * (self._call_ids[call.id] - 1))

    def _respond(self, prompt: Prompt, _turn: Turn | None) -> ModelCall:
        if refusal := self._rules.refusal(prompt):
            return ModelCall.refused(prompt, refusal, may_ask_for_notes(prompt))
        reply = self._model.respond(prompt)
        reply = replace(reply, tool_calls=tuple(map(self._with_a_new_id, reply.tool_calls)))
        return ModelCall(prompt, reply, reply.text.strip(), may_ask_for_notes(prompt))


def _text_or_calls(message: Message) -> str:
    names = ", ".join(call.name for call in message.tool_calls)
    return message.text or f"(calls {names})" * bool(names)


def _tolerating(may_fail: bool) -> suppress:
    """The turn keeps its error, for the panes to show."""
    return suppress(*[BotError] * may_fail)
