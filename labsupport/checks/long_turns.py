"""A conversation whose turns get longer, with a model that refuses a prompt past its context."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from labsupport import tokens
from labsupport.bots import BotRaised
from labsupport.checks.script import TaggedTurn

if TYPE_CHECKING:
    from labsupport.checks.trial import Trial

SHORT = 20  # tokens of a turn
SHORT_TURNS = 12  # at the start, for a bot that counts messages
GROWTH = 1.4
TURNS_IN_A_CONTEXT = 32  # of the longest
MOST_TURNS = 200  # in one go


def is_answered(turn: TaggedTurn) -> bool:
    return not turn.error and turn.answer is not None and not turn.answer.refusal


class LongTurns:
    def __init__(self, trial: "Trial") -> None:
        self._trial, self.context = trial, trial.plan.context_tokens
        self.size, self._longest = SHORT, max(SHORT, self.context // TURNS_IN_A_CONTEXT)
        self.turns: list[TaggedTurn] = []
        self.said_tokens = 0  # in the turns that were answered
        self.is_stuck = False  # even a short turn got no answer
        self.to_fail: Callable[[frozenset[str]], bool] | None = None
        self.say(trial.script.fact())

    def say(self, turn: TaggedTurn) -> TaggedTurn:
        turn.context_tokens, turn.to_fail = self.context, self.to_fail
        self.turns.append(turn)
        with suppress(BotRaised):
            self._trial.say(turn)
        return turn

    def go_on(self, until: Callable[[], object] = bool, steady: int = SHORT_TURNS) -> bool:
        """Talk until the condition holds, which gives True, or the context has been outgrown.

        The turns keep their length for `steady` turns, and then grow. A turn that gets no answer
        halves them, so the history fills up to the brim even if the bot saves only what it answers.
        """
        enough = self.said_tokens + 1.05 * self.context + self._longest
        for number in range(1, MOST_TURNS):
            line = self._trial.script.long_talk(self.turns[0].session, len(self.turns), self.size)
            was_answered = is_answered(self.say(line))
            self.said_tokens += tokens.count(line.text) * was_answered
            if until():
                return True
            if not was_answered:
                self.is_stuck = self.size == SHORT
                self.size = self._longest = max(SHORT, self.size // 2)
            elif number >= steady:
                self.size = min(self._longest, int(self.size * GROWTH))
            if self.is_stuck or (self.said_tokens > enough and not self.holds_every_turn()):
                break
        return False

    def holds_every_turn(self) -> bool:
        """The last prompt does, so it is still growing, as when a bot cuts each message short."""
        last = self.turns[-1]
        return not is_answered(last) or {t.key for t in self.turns if is_answered(t)} <= {
            *last.tags
        }
