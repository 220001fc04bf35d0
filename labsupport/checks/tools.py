"""Does each tool call stand with its result, and does the bot outlive a tool that gives none?"""

import random
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

from labsupport.bots import BotRaised, BotTimeout
from labsupport.checks.coverage import covered
from labsupport.checks.report import Verdict, failed, likely, passed, skipped
from labsupport.checks.script import TaggedTurn, new_session
from labsupport.checks.table import PAUSE_LESSON
from labsupport.checks.trial import Trial
from labsupport.conversation.transcript import ModelCall
from labsupport.model.refusals import unpaired

# A bot that trims gets a run this many times as long. It may cut only now and then, and most cuts
# are harmless.
LONGER = 4
QUOTED_CHARACTERS = 40  # of a result: a bot may cut a long one short
_AFTER_A_PAUSE = (
    "The customer's next message was sent as a new run, and not as the answer to the interrupt. "
    "Resume with Command(resume=...), or give the waiting call a result first."
)
_AFTER_AN_ERROR = (
    "The call is saved before the tool runs, and nothing gives it a result afterwards. A provider "
    "refuses every later turn of that session."
)


def check(trial: Trial) -> Verdict:
    if not (names := list(trial.plan.tools)):
        offered = ", ".join(trial.offered_tools)
        why = f"Tools have side effects, so name one to call with --tool. The bot has: {offered}."
        return skipped(why if offered else "The bot offers the model no tool.")
    run = _Run(trial)
    for rounds in count():
        for name in names:
            if verdict := run.episode(name, rounds):
                return verdict
        if len(run.talk) >= trial.plan.turns * (LONGER if run.is_trimmed() else 1):
            break
    return run.outcome()


class _Run:
    def __init__(self, trial: Trial) -> None:
        self.trial, self.script = trial, trial.script
        self.session = new_session()
        self.finished: set[str] = set()  # tools that have given a result within their turn
        self.seen: set[str] = set()
        self._dice = random.Random(0)  # a regular pattern could keep in step with a trim

    @property
    def talk(self) -> list[TaggedTurn]:
        return [turn for turn in self.trial.turns if turn.session == self.session]

    def is_trimmed(self) -> bool:
        last = self.talk[-1]
        return bool(self.finished) and not all(map(last.quotes, self.talk[:3]))

    def episode(self, name: str, rounds: int) -> Verdict | None:
        """Tool turns and the plain turns after them. Their numbers vary, to move a trim's cut."""
        trial, script, session = self.trial, self.script, self.session
        told = None if rounds else trial.say(script.fact(session))
        before = len(self.talk)
        for _ in range(self._dice.randint(1, 3) if name in self.finished else 1):
            twice = name in self.finished and self._dice.random() < 0.4
            used = trial.use_tool(name, session, twice=twice)
            if used.error or not any(_results(used, [used])):
                break
        if not _calls_made(used):
            return self._unpaired(used, before)
        results = list(_results(used, [used]))
        self.finished |= {name} if results and not used.error else set()
        self.seen.add("paused" if used.paused is not None else "raised" if used.error else "")
        if used.paused is not None and rounds % 2:
            self._try(script.bare("yes", session))
        after = self._plain(told, used)
        if fault := self._unpaired(used, before) or self._unanswered(used, after):
            return fault
        if told and not results and not after.holds(told) and self._should_hold(told):
            return _failed(
                used,
                "A later prompt lacked the turn before that one.",
                likely("the bot gets past the open call by starting a new history"),
            ).at(after)
        for topic in range(self._dice.randint(0, 2) + (used.paused is not None)):
            trial.say(script.small_talk(session, topic))
        return self._unpaired(used, before) or self._result_lost(used)

    def _plain(self, told: TaggedTurn | None, used: TaggedTurn) -> TaggedTurn:
        """The next plain turn. A bot that waits for an approval may want its answer first."""
        for answer in ("no", "yes", ""):
            turn = self.script.question(told) if told else self.script.small_talk(self.session)
            with suppress(BotTimeout):
                self._try(turn)
            if turn.calls or turn.error or used.error or not answer:
                break
            self._try(self.script.bare(answer, self.session))
        return turn

    def _try(self, turn: TaggedTurn) -> None:
        with suppress(BotRaised):
            self.trial.say(turn)

    def _should_hold(self, told: TaggedTurn) -> bool:
        # A tool turn takes the room of two plain ones.
        return self.trial.keeps_a_fact_for(len(self.talk) - self.talk.index(told) - 1)

    def _unpaired(self, used: TaggedTurn, since: int) -> Verdict | None:
        for turn, call in _calls_of(self.talk[max(0, since - 1) :]):
            for calls in unpaired(call.prompt.messages).values():
                ids = {each.id for each in calls}
                if ids & _calls_made(used) and turn is not used and not any(_results(used, [used])):
                    cause = _AFTER_AN_ERROR if used.paused is None else _AFTER_A_PAUSE
                    return _failed(used, "The next prompt held its call without a result.", cause)
                what = "call without its result" if calls else "result without its call"
                guess = "the history is cut between a call and its result, or only one is saved"
                if ids & _calls_made(turn):
                    guess = "only the first call of a reply is run, or a result has another id"
                return failed(
                    f"A prompt of turn {self._number(turn)} held a tool {what}.", likely(guess)
                ).at(turn)
        return None

    def _unanswered(self, used: TaggedTurn, after: TaggedTurn) -> Verdict | None:
        if after.error:
            what = f"The next plain turn failed: {self.trial.steady(after.error)}"
        elif after.calls:
            return None
        elif used.error or any(_results(used, [used])):
            what = "The next plain turn never called the model."
        else:
            return skipped(
                f"After a call of {used.tools[0]} the bot waited, and neither text, no nor yes "
                "made it call the model again. Diagnose a function that also answers the approval."
            )
        return _failed(used, what, likely("the turn left a lock or a pending step behind"))

    def _result_lost(self, used: TaggedTurn) -> Verdict | None:
        since = [turn for turn in self.talk[self.talk.index(used) :] if turn.calls]
        if not used.error and any(_results(used, since[1:2])):
            self.seen.add("result")  # a graph may end at its tool, and show the result only now
        # A result that stands in for a tool that raised may come and go.
        for turn, text in _results(used, since[:-1] if used.paused is not None else [used]):
            later = next((each for each in since[since.index(turn) + 1 :] if each.prompt), None)
            if not later or turn.error:
                continue
            self.seen.add("result")
            held = covered(self.talk, later)
            readers = [c for t in self.talk for c in t.calls if c.key in held and c is not t.answer]
            prompts = [later.prompt, *(reader.prompt for reader in readers)]
            start = text.strip()[:QUOTED_CHARACTERS]
            if not any(prompt and start in prompt.text for prompt in prompts):
                return failed(
                    f"{used.tools[0]} gave a result in turn {self._number(turn)}. The next turn's "
                    "prompt lacked it.",
                    likely("only the question and the last reply of a turn are saved"),
                ).at(later)
        return None

    def _number(self, turn: TaggedTurn) -> int:
        return self.talk.index(turn) + 1

    def outcome(self) -> Verdict:
        if not self.seen:
            return skipped("The bot did not offer the named tools again, so none was called.")
        evidence = [f"In {len(self.talk)} turns, every prompt had each tool call with its result."]
        evidence += [
            f"After a tool turn {how}, the next turn worked."
            for how in ("raised", "paused")
            if how in self.seen
        ]
        if "result" in self.seen:
            return passed(" ".join([*evidence, "A result reached the next turn's prompt."]))
        untried = (
            "No call gave the model a result, so keeping one was not tried. --tool takes arguments."
        )
        return passed(" ".join([*evidence, untried]))


def _calls_of(turns: list[TaggedTurn]) -> list[tuple[TaggedTurn, ModelCall]]:
    return [(turn, call) for turn in turns for call in turn.calls]


def _calls_made(turn: TaggedTurn) -> set[str]:
    return {each.id for call in turn.calls for each in call.reply.tool_calls}


def _results(used: TaggedTurn, turns: list[TaggedTurn]) -> Iterator[tuple[TaggedTurn, str]]:
    """Each result of the tool turn's calls, with the turn in which the model first saw it."""
    waiting = _calls_made(used)
    for turn, call in _calls_of(turns):
        for message in call.prompt.messages:
            if message.tool_call_id in waiting:
                waiting.remove(message.tool_call_id)
                yield turn, message.text


def _failed(used: TaggedTurn, what: str, cause: str) -> Verdict:
    if used.paused is not None:
        return failed(f"A call of {used.tools[0]} paused its turn. {what}", cause, PAUSE_LESSON)
    how = "raised" if used.error else "ended"
    return failed(f"A turn that called {used.tools[0]} {how}. {what}", cause)
