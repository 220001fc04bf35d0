"""Talk to a bot, in processes that can be killed, and keep the transcript."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from amnesia_check.bots import BotError, BotProcess, BotRaised, Call
from amnesia_check.engine.transcript import Look, ModelCall, Note, ToolRun, Transcript, Turn
from amnesia_check.engine.waiting import await_answer, await_arrival, patience, stillness
from amnesia_check.environment import bot_environment
from amnesia_check.model import Endpoint, Hold, Message, Prompt, Reply, ToolCall
from amnesia_check.model.prompt import role_of
from amnesia_check.scratch_folder import scratch_folder

Start = Callable[[Path, Mapping[str, str]], BotProcess]  # from a folder and an environment
Respond = Callable[[Prompt, Turn | None], ModelCall]  # no turn while the bot is imported


@dataclass
class _Flight:
    process: BotProcess
    call: Call
    hold: Hold | None
    like: Turn | None
    began: float = field(default_factory=time.monotonic)


def _calls_before_answer(like: Turn | None) -> int:
    calls = [call for call in like.calls if like.key in call.prompt.text] if like else []
    return calls.index(like.answer) if like and like.answer in calls else 0


class Engine:
    """One scratch folder, one model and one pair of stores, until it is closed."""

    def __init__(
        self,
        start: Start,
        respond: Respond,
        timeout: float,
        settings: Mapping[str, str],
        store_settings: Mapping[str, str] | None = None,
    ) -> None:
        from amnesia_check.stores import Stores  # slow to import, so spares get to start first

        self.transcript, self.timeout = Transcript(dict(settings)), timeout
        self.replicas: dict[str, BotProcess] = {}
        self.restarts = 0
        self.app_ids: dict[str, str] | None = None  # by session, if the app hands out its own
        self._start, self._respond = start, respond
        self._flights: dict[Turn, _Flight] = {}
        self._latest: Turn | None = None
        self._sending = threading.Lock()
        with ExitStack() as stack:
            self.folder = stack.enter_context(scratch_folder())
            (self.folder / "tmp").mkdir()
            stores = stack.enter_context(Stores(self.folder, store_settings))
            self._endpoint = stack.enter_context(Endpoint(self._answer))
            stack.callback(self._kill)
            self._cleanup = stack.pop_all()
        self.model_url = self._endpoint.url
        self.redis_url, self.database_url = stores.redis_url, stores.database_url

    def take(self, turn: Turn) -> None:
        self._send(turn, None, None)
        self.finish(turn)

    def start(self, turn: Turn, *stop_at: str) -> Call:
        """Send a turn, which `finish` must end. With `stop_at`, its stream is closed there."""
        self._send(turn, None, None, *stop_at)
        return self._flights[turn].call

    def begin(self, turn: Turn, like: Turn | None = None, midway: bool = False) -> None:
        """Start a turn, and keep it at the model until `finish`.

        `like` is an ordinary turn. It shows which of the bot's calls to hold, since a router may
        call the model before the history is read, and how slow this machine is.
        """
        self.process(turn.replica)
        self._send(turn, self._endpoint.hold(turn.key, _calls_before_answer(like), midway), like)
        turn.waited = not self.arrived(turn) and not self._flights[turn].call.answer.done()

    def stop(self, turn: Turn, like: Turn | None = None, words: str = "") -> None:
        """Take a turn, and close its stream once it has shown `words`, or else any text.

        The model keeps back the end of its reply meanwhile, so the bot cannot finish first.
        """
        process = self.process(turn.replica)
        hold = self._endpoint.hold(turn.key, _calls_before_answer(like), midway=True)
        self._send(turn, hold, like, words)
        call = self._flights[turn].call
        await_arrival(hold.arrived, call, self.timeout)
        # A bot may wait for the rest of the reply before it shows any, or before it closes.
        await_answer(call, patience(like.seconds if like else 0), process.cpu_seconds)
        self.finish(turn)

    def arrived(self, turn: Turn) -> bool:
        """Whether a turn that has begun gets as far as the model."""
        flight = self._flights[turn]
        assert flight.hold
        flight.call.entered.wait(self.timeout)
        if len(self._flights) == 1:  # only another turn can hold a lock
            await_arrival(flight.hold.arrived, flight.call, self.timeout)
        else:
            usual = self._usual_seconds(flight)
            is_still = stillness(flight.process.cpu_seconds, 4 * usual)
            seconds = min(patience(usual), self.timeout)
            await_arrival(flight.hold.arrived, flight.call, seconds, is_still)
        if flight.hold.arrived.is_set() and not turn.held:
            turn.held, turn.answer = True, turn.calls[-1] if turn.calls else None
            turn.seconds = 0.0 if turn.waited else time.monotonic() - flight.began
        elif flight.call.answer.done():
            flight.hold.release()  # or it would catch a later prompt that quotes this turn
        return turn.held

    def overlap(
        self,
        first: Turn,
        second: Turn,
        like: Turn | None,
        reverse: bool = False,
        midway: bool = False,
    ) -> None:
        """Put both turns in flight, then let them finish in order, or the second first."""
        for turn in (first, second):
            self.process(turn.replica)
        for turn in (first, second):
            self.begin(turn, like, midway and turn is first)
        if reverse and not second.waited:
            first, second = second, first
        flight = self._flights[first]
        try:
            self._release(first)
            # The wait has a limit, because the other turn may hold something that this one needs.
            if not wait([flight.call.answer], 5 * patience(self._usual_seconds(flight))).done:
                self._release(second)
            self.finish(first)
        except BotError:
            self.finish(second)
            raise
        self.finish(second)

    def finish(self, turn: Turn) -> None:
        """Wait for the reply, and then for a save that runs in the background."""
        flight = self._flights[turn]
        try:
            self._await_reply(turn, flight)
        except BotRaised:
            self._settle(turn, flight)
            raise
        self._settle(turn, flight)

    def _await_reply(self, turn: Turn, flight: _Flight) -> None:
        try:
            self._release(turn)
            reply = flight.process.wait(flight.call, self.timeout)
            turn.reply, turn.stopped = reply if isinstance(reply, list) else (reply or "", False)
        except BotError as error:
            turn.error = str(error)
            self._drop_if_dead(turn.replica)
            raise
        except KeyboardInterrupt:
            turn.error = "Interrupted. The bot's process was killed."
            flight.process.kill()
            self._drop_if_dead(turn.replica)
            raise
        finally:
            with self._sending:
                del self._flights[turn]
                turn.answer = (turn.returned_calls or turn.calls)[-1] if turn.calls else None
            turn.output = flight.process.take_output()
        if not flight.hold:
            turn.seconds = time.monotonic() - flight.began

    def _settle(self, turn: Turn, flight: _Flight) -> None:
        # A turn that is on the move would be taken for background work.
        is_calm = all(other.held for other in self._neighbours(flight.process))
        if is_calm and self.replicas.get(turn.replica) is flight.process:
            events = self.ask(turn.replica, "settle")
            turn.failed_save = events.get("failed_save", "")
            turn.has_checkpointer, turn.paused = (
                events.get("has_checkpointer"),
                events.get("paused"),
            )
            turn.output += flight.process.take_output()

    def look(self, session: str) -> Look:
        """Ask the replica that last served this session what it has stored."""
        last = (turn.replica for turn in reversed(self.transcript.turns) if turn.session == session)
        look = self.transcript.looks[session] = Look(next(last, "A"))
        session = (self.app_ids or {}).get(session, session)
        try:
            if (stored := self.ask(look.replica, "stored", session)) is not None:
                look.messages = [
                    Message(role_of(who), text, tuple(ToolCall(*call) for call in calls), answered)
                    for who, text, calls, answered in stored
                ]
            look.details = self.ask(look.replica, "details", session)
            self.process(look.replica).take_output()  # that is no part of a turn
        except BotError as error:
            look.problem = look.details = str(error)
        return look

    def ask(self, replica: str, op: str, *args: Any) -> Any:
        process = self.process(replica)
        try:
            return process.wait(process.send(op, *args), self.timeout + 5)
        except BotError:
            self._drop_if_dead(replica)
            raise

    def process(self, replica: str) -> BotProcess:
        if replica not in self.replicas:
            environment = bot_environment(self.model_url, self.redis_url, self.database_url)
            environment["TMPDIR"] = str(self.folder / "tmp")  # a killed bot cannot tidy up
            environment |= self.transcript.settings
            self.replicas[replica] = process = self._start(self.folder, environment)
            process.on_tool_run = partial(self._note_tool_run, replica, {})
        return self.replicas[replica]

    def restart(self, *replicas: str) -> None:
        """Kill these processes, or else all."""
        self._kill(*replicas)
        self.restarts += 1
        self.transcript.events.append(Note("The process is killed, and a new one starts.", True))

    def discard(self, since: int) -> None:
        """Drop the transcript from this event on, and the model's record, to go on for ever."""
        del self.transcript.events[since:]
        self._endpoint.forget()

    def close(self) -> None:
        self._cleanup.close()

    def _send(self, turn: Turn, hold: Hold | None, like: Turn | None, *stop_at: str) -> None:
        process, op = self.process(turn.replica), "stop" if stop_at else "chat"
        if self.app_ids is not None and turn.session not in self.app_ids:
            asked = turn.session, "", turn.user, "", "new_session"
            self.app_ids[turn.session] = self.ask(turn.replica, "chat", *asked)
        session = (self.app_ids or {}).get(turn.session, turn.session)
        with self._sending:
            turn.beside, self._latest = list(self._flights), turn
            self.transcript.events.append(turn)
            call = process.send(op, session, turn.text, turn.user, turn.request, turn.act, *stop_at)
            self._flights[turn] = _Flight(process, call, hold, like)

    def _note_tool_run(self, replica: str, runs: dict[int, ToolRun], event: dict[str, Any]) -> None:
        if (number := event.pop("run")) in runs:
            vars(runs.pop(number)).update(event)
            return
        runs[number] = ToolRun(event["name"])
        with self._sending:
            turn = next((each for each in self._flights if each.replica == replica), self._latest)
        if turn:
            turn.runs.append(runs[number])

    def _answer(self, prompt: Prompt) -> Reply:
        """A call belongs to the newest turn that it quotes, else to the oldest under way."""
        with self._sending:
            flying = list(self._flights)
        named = [turn for turn in flying[1:] if turn.key in prompt.text]
        turn = (named or flying[:1])[-1] if flying else self._latest
        call = self._respond(prompt, turn)
        if turn:
            turn.calls.append(call)
        if call.refusal:
            raise call.refusal
        return call.reply

    def _release(self, turn: Turn) -> None:
        flight = self._flights[turn]
        if flight.hold and not flight.hold.released.is_set():
            if flight.process.alive and any(t.held for t in self._neighbours(flight.process, turn)):
                self.ask(turn.replica, "note_turns_in_flight")
            flight.hold.release()

    def _neighbours(self, process: BotProcess, but: Turn | None = None) -> list[Turn]:
        return [t for t, flight in self._flights.items() if flight.process is process and t != but]

    def _usual_seconds(self, flight: _Flight) -> float:
        return flight.like.seconds if flight.like else max(t.seconds for t in self._flights)

    def _drop_if_dead(self, replica: str) -> None:
        """Its death has been reported, so the next turn gets a new process."""
        if replica in self.replicas and not self.replicas[replica].alive:
            self.replicas.pop(replica).kill()

    def _kill(self, *replicas: str) -> None:
        for replica in replicas or list(self.replicas):
            self.replicas.pop(replica).kill()
