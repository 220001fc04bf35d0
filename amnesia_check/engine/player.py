"""Play steps to a bot. What is left is a list of turns, for the rules to read."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import TypeVar

from amnesia_check.bots import BotError, BotRaised, BotTimeout
from amnesia_check.engine import gates
from amnesia_check.engine import steps as do
from amnesia_check.engine.conversation import Engine
from amnesia_check.engine.play import Play
from amnesia_check.engine.script import (
    FIRST_WORD,
    Script,
    TaggedTurn,
    Talk,
    new_session,
    without_ids,
)
from amnesia_check.engine.tool_turns import is_waiting
from amnesia_check.engine.troubles import AFTER_THE_WORK
from amnesia_check.engine.wording import worded

T = TypeVar("T")


class _NoRace(Exception):
    """The second turn was only slow, or the first was never held."""


class Player:
    def __init__(self, engine: Engine, script: Script, options: do.Options) -> None:
        self.engine, self.script, self.options = engine, script, options
        self.behind_others: set[str] = set()  # named tools that only another tool leads to
        self.unasked: set[str] = set()  # named tools that the bot also runs by itself
        self.on_turn: Callable[[], object] = lambda: None

    @property
    def last_turn(self) -> TaggedTurn:
        return next(t for t in reversed(self.engine.transcript.events) if isinstance(t, TaggedTurn))

    def play(self, steps: Sequence[do.Step]) -> Play:
        play = Play()
        for _ in self.until_restarts(steps, play):
            self.engine.restart()
        return play

    def together(self, plays: Sequence[Generator[None, None, T]]) -> list[T]:
        """Each goes on to its next restart, and one restart then serves them all."""
        ended: dict[Generator[None, None, T], T] = {}
        while True:
            for each in (each for each in plays if each not in ended):
                try:
                    next(each)
                except StopIteration as end:
                    ended[each] = end.value
            if len(ended) == len(plays):
                return [ended[each] for each in plays]
            self.engine.restart()

    def until_restarts(
        self, steps: Sequence[do.Step], play: Play, may_raise: bool = False
    ) -> Iterator[None]:
        """Yield where the caller must restart the bot, so that scenarios can share one restart.

        An error ends the play, unless it `may_raise`, or a step has given the bot cause to.
        """
        try:
            yield from self._take_all(steps, play, may_raise)
        except _NoRace:
            vars(play).update(vars(Play(slower=play.slower)))
            yield from self._take_all(steps, play, may_raise)

    def say(self, turn: TaggedTurn, replica: str = "") -> TaggedTurn:
        turn.replica = replica or turn.replica
        turn.context_tokens = self.options.context_tokens
        self.engine.take(turn)
        return turn

    def steady(self, message: str) -> str:
        """A bot's error on one line, less the ids, ports and folders of this run."""
        message = message.replace(str(self.engine.folder), "...")
        return without_ids(" ".join(message.replace("\n  ", "; ").split()))

    def _take_all(self, steps: Sequence[do.Step], play: Play, may_raise: bool) -> Iterator[None]:
        play.crash, play.is_whole = "", False
        for at, step in self._written_out(steps, play):
            play.is_whole = at == len(steps) - 1
            if isinstance(step, do.End):
                return
            play.steps.append(step)
            play.places.append(at)
            known = len(play.turns)
            try:
                if at == 0 or steps[at - 1] == do.Restart():
                    self._start_replicas(steps[at:])
                if isinstance(step, do.Restart):
                    yield
                elif not self._take(step, play):
                    return
            except BotRaised as error:
                failed = [turn for turn in play.turns[known:] if turn.error]
                if not (failed and (may_raise or _had_cause(play.talks[failed[0].session]))):
                    play.crash = self.steady(str(error))
                    return
            except BotTimeout as error:
                if not _follows_trouble(play.turns):
                    raise
                play.hang = error
                return
            finally:
                for turn in play.turns[known:]:
                    turn.error = turn.error and self.steady(turn.error)
                    turn.failed_save = self.steady(turn.failed_save)
                    turn.runs = [run for run in turn.runs if run.name not in self.unasked]
                    self.options.watched.update(run.name for run in turn.runs)
        play.is_whole = True

    def _written_out(self, steps: Iterable[do.Step], play: Play) -> Iterator[tuple[int, do.Step]]:
        for at, step in enumerate(steps):
            if not isinstance(step, do.Stretch):
                yield at, step
                continue
            for part in step.steps(play.talk_of(step), self.options):
                where = {each.name: getattr(step, each.name) for each in fields(do.Line)}
                yield at, replace(part, **where) if isinstance(part, do.Line) else part

    def _start_replicas(self, steps: Sequence[do.Step]) -> None:
        """All are live before the first turn, so none can learn of a turn by starting late."""
        end = steps.index(do.Restart()) if do.Restart() in steps else len(steps)
        for replica in sorted(do.replicas_in(steps[:end])):
            self.engine.process(replica)

    def _take(self, step: do.Step, play: Play) -> bool:
        """False if there is no use in going on."""
        match step:
            case do.Overlap(first, second, at_once=True):
                self._overlap(first, second, play, step.midway)
            case do.Interrupt():
                self.engine.begin(turn := self._turn(step, play), midway=step.midway)
                self.engine.restart(turn.replica)
                with suppress(BotError):
                    self.engine.finish(turn)
            case do.RunCode(code):
                session = step.session.format_map(play.ids)
                self.engine.ask(step.replica, "execute", f"_session = {session!r}\n{code}")
            case do.Stop(told):
                like = self._rehearse(told, play)
                self.engine.stop(turn := self._turn(told, play), like, FIRST_WORD)
                return turn.stopped
            case do.Answer() if not is_waiting(play.talk_of(step), self.options):
                pass
            case do.Answer(twice=True):
                twin = replace(step, replica=step.also_at)
                gates.answer_twice(self.engine, self._turn(step, play), self._turn(twin, play))
            case do.Retry(late) if not any(t.tools or not late for t in play.talk_of(step)):
                pass
            case do.Line() if step.trouble in AFTER_THE_WORK:
                gates.upset_after_the_work(self.engine, self._turn(step, play))
            case _:
                for line in do.lines_of(step):
                    for _ in range(line.turns if isinstance(line, do.SmallTalk) else 1):
                        self.say(self._turn(line, play))
        return True

    def _overlap(self, one: do.Tell, other: do.Tell, play: Play, midway: bool) -> None:
        like = play.slower or self._rehearse(other, play)
        first, second = self._turn(one, play), self._turn(other, play)
        self.engine.overlap(first, second, like, midway=midway)
        # A turn that had waited for a lock would have seen the other.
        has_raced = first.held and (second.held or second.holds(first))
        if first.session == second.session and not has_raced and not play.slower:
            calls = like.calls if first.held else []
            play.slower = replace(like, seconds=1 + 4 * like.seconds, calls=calls)
            raise _NoRace

    def _rehearse(self, line: do.Tell, play: Play) -> TaggedTurn:
        """A turn like this one, in a new session: with history, a bot may make more calls."""
        session = new_session()
        if play.talk_of(line):
            self.say(self.script.small_talk(session), line.replica)
        return self.say(self.script.fact(session), line.replica)

    def _turn(self, line: do.Line, play: Play) -> TaggedTurn:
        talk, session = play.talk_of(line), line.session.format_map(play.ids)
        turn = worded(line, session, talk, self.script, self.options)
        if isinstance(line, do.UseTool):
            earlier = (each.text for each in reversed(play.turns) if each.tools and line.again)
            number, stop, _ = next(earlier, turn.text).partition(".")
            turn.text = f"{number}{stop} {line.ending}".strip()
        if turn.tools[:1] and turn.tools[0] in self.behind_others:
            turn.tools = (turn.tools[0], *self.options.tools)
        turn.replica, turn.user = line.replica, line.user.format_map(play.ids) or session
        turn.step, turn.restarts = len(play.steps) - 1, self.engine.restarts
        turn.context_tokens = self.options.context_tokens
        turn.in_long_talk = bool(turn.size or (talk and talk[-1].in_long_talk))
        turn.after = turn.trouble or turn.after or (talk[-1].after if talk else "")
        talk.clear() if turn.act == "forget" else talk.append(turn)
        play.turns.append(turn)
        self.on_turn()
        return turn


def _had_cause(talk: Talk) -> bool:
    """A tool may raise, and the model may refuse a long prompt. The rules judge what follows."""
    return any(turn.tools or turn.in_long_talk or turn.after for turn in talk)


def _follows_trouble(turns: Talk) -> bool:
    """Whether the last turn may have hung on a lock that an earlier one never gave up."""
    has_hung = any(turn.error and (turn.after or not turn.tools) for turn in turns[-1:])
    return has_hung and any(turn.stopped or turn.tools or turn.trouble for turn in turns[:-1])
