"""One conversation with a bot: its processes, its model and stores, and what happened."""

import os
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from labsupport import limits, tokens
from labsupport.bots import BotError, BotProcess, Call
from labsupport.environment import bot_environment
from labsupport.errors import LabError
from labsupport.model import Endpoint, Hold, Prompt, Reply
from labsupport.model.forwarding import chosen_model
from labsupport.stores import Stores

Start = Callable[[Path, Mapping[str, str]], BotProcess]


@dataclass(eq=False)
class Turn:
    text: str
    session: str
    replica: str
    reply: str | None = None
    error: str | None = None
    prompt: Prompt | None = None
    overlapped: bool = False  # it began while another turn was under way
    waited: bool = False  # and something kept it from the model meanwhile
    output: str = ""

    @property
    def prompt_tokens(self) -> int:
        """Counted as ChatOpenAI counts, so that the figure can be held against a bot's budget."""
        if not self.prompt:
            return 0
        return 3 + sum(
            3 + tokens.count(m.role) + tokens.count(m.text) for m in self.prompt.messages
        )


@dataclass
class Look:
    """What the bot's `stored` and `details` gave. No messages means that it could not tell."""

    replica: str = "A"
    messages: list[list[str]] | None = None
    details: str | None = None
    problem: str = "This bot has no stored(session_id)."


@dataclass
class _Flight:
    process: BotProcess
    call: Call
    hold: Hold | None
    first_model_call: int
    began: float = field(default_factory=time.monotonic)


def check_message(text: str) -> None:
    if not isinstance(text, str):
        raise LabError(f"A message is a string, not {type(text).__name__}.")
    if (size := len(text.encode("utf-8", "replace"))) > limits.MESSAGE_BYTES:
        most = limits.MESSAGE_BYTES // limits.MB
        raise LabError(f"A message may be up to {most} MB. This one has {size:,} bytes.")


class Conversation:
    def __init__(self, start: Start, settings: Mapping[str, object]) -> None:
        self.model = chosen_model()
        self.settings = {name: str(value) for name, value in settings.items()}
        self.events: list[Turn | str] = []
        self.turns: list[Turn] = []
        self.looks: dict[str, Look] = {}
        self._start = start
        self._replicas: dict[str, BotProcess] = {}
        self._flights: dict[Turn, _Flight] = {}
        self._model_calls: list[tuple[Prompt, Reply]] = []
        self._slowest = 0.0
        self._closed = False
        with ExitStack() as stack:
            scratch = tempfile.TemporaryDirectory(prefix="amnesia-lab-", ignore_cleanup_errors=True)
            self._folder = Path(stack.enter_context(scratch))
            stores = stack.enter_context(Stores(self._folder, os.environ))
            self._endpoint = stack.enter_context(Endpoint(self._respond))
            self._cleanup = stack.pop_all()
        self.model_url = self._endpoint.url
        self.redis_url, self.database_url = stores.redis_url, stores.database_url

    @property
    def sessions(self) -> list[str]:
        return list(dict.fromkeys(turn.session for turn in self.turns))

    @property
    def prompt(self) -> str:
        """The text of the last turn's prompt."""
        if not self.turns or not self.turns[-1].prompt:
            raise LabError("There is no prompt: the bot did not call the model in the last turn.")
        return self.turns[-1].prompt.text

    @property
    def reply(self) -> str | None:
        return self.turns[-1].reply if self.turns else None

    def stored(self, session: str = "ana") -> list[str]:
        look = self.looks.get(session) if self._closed else self.look(session)
        if look is None or look.messages is None:
            raise LabError(look.problem if look else f"Nothing was said in session {session!r}.")
        return [text for _, text in look.messages]

    def say(
        self, text: str, session: str = "ana", replica: str = "A", may_fail: bool = False
    ) -> str | None:
        return self.finish(self._send(Turn(text, session, replica), hold=False), may_fail)

    def begin(self, text: str, session: str = "ana", replica: str = "A") -> Turn:
        """Start a turn, and keep it at the model until `finish`."""
        turn = self._send(Turn(text, session, replica), hold=True)
        turn.waited = not self.arrived(turn) and not self._flights[turn].call.answer.done()
        return turn

    def arrived(self, turn: Turn) -> bool:
        """Whether the turn gets as far as the model, given the time that a turn takes here."""
        flight = self._flights[turn]
        assert flight.hold
        flight.call.entered.wait(self.model.timeout)
        # Only another turn can hold a lock. Alone, a turn gets all the time that it may take.
        patience = max(1.0, 4 * self._slowest) if len(self._flights) > 1 else self.model.timeout
        deadline = time.monotonic() + patience
        while not flight.hold.arrived.wait(0.01):
            if flight.call.answer.done() or time.monotonic() > deadline:
                return False
        if turn.prompt is None and not turn.waited:
            self._slowest = max(self._slowest, time.monotonic() - flight.began)
        turn.prompt = flight.hold.prompt
        return True

    def finish(self, turn: Turn, may_fail: bool = False) -> str | None:
        flight = self._flights.pop(turn)
        if flight.hold:
            flight.hold.release()
        try:
            turn.reply = flight.process.wait(flight.call, self.model.timeout) or ""
        except BotError as error:
            turn.error = str(error)
            if not may_fail:
                raise
        except KeyboardInterrupt:
            turn.error = "Interrupted. The bot's process was killed."
            flight.process.kill()
            raise
        finally:
            turn.output = flight.process.take_output()
            turn.prompt = (flight.hold and flight.hold.prompt) or self._prompt_of(turn, flight)
        if not flight.hold:
            self._slowest = max(self._slowest, time.monotonic() - flight.began)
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
        for replica in replicas:
            self._process(replica)
        self.note("The next two turns overlap.")
        turns = [self.begin(first, session, replicas[0]), self.begin(second, session, replicas[1])]
        for turn in reversed(turns) if reverse and not turns[1].waited else turns:
            self.finish(turn, may_fail)

    def restart(self) -> None:
        self._kill()
        self.note("The process is killed, and a new one starts.")

    def note(self, text: str) -> None:
        self.events.append(text)

    def look(self, session: str) -> Look:
        """Ask the replica that last served this session what it has stored."""
        last = (turn.replica for turn in reversed(self.turns) if turn.session == session)
        look = self.looks[session] = Look(next(last, "A"))
        try:
            process = self._process(look.replica)
            look.messages = process.wait(process.send("stored", session), self.model.timeout)
            look.details = process.wait(process.send("details", session), self.model.timeout)
            process.take_output()  # what looking prints is no part of a turn
        except BotError as error:
            look.problem = look.details = str(error)
        return look

    def close(self) -> None:
        self._closed = True
        self._kill()
        self._cleanup.close()

    def _send(self, turn: Turn, hold: bool) -> Turn:
        check_message(turn.text)
        process = self._process(turn.replica)
        held = self._endpoint.hold(turn.text) if hold else None
        first_model_call = len(self._model_calls)
        call = process.send("chat", turn.session, turn.text)
        turn.overlapped = bool(self._flights)
        self._flights[turn] = _Flight(process, call, held, first_model_call)
        self.events.append(turn)
        self.turns.append(turn)
        return turn

    def _process(self, replica: str) -> BotProcess:
        if self._closed:
            raise LabError("This conversation is over. Talk to the bot inside its `with` block.")
        if replica not in self._replicas or not self._replicas[replica].alive:
            environment = bot_environment(self.model_url, self.redis_url, self.database_url)
            self._replicas[replica] = self._start(self._folder, environment | self.settings)
        return self._replicas[replica]

    def _kill(self) -> None:
        while self._replicas:
            self._replicas.popitem()[1].kill()

    def _respond(self, prompt: Prompt) -> Reply:
        reply = self.model.respond(prompt)
        self._model_calls.append((prompt, reply))
        return reply

    def _prompt_of(self, turn: Turn, flight: _Flight) -> Prompt | None:
        """The prompt whose reply the bot returned, else its last: a turn may also summarise."""
        calls = self._model_calls[flight.first_model_call :]
        answered = [prompt for prompt, reply in calls if reply.text == turn.reply]
        return next(reversed(answered or [prompt for prompt, _ in calls]), None)
