"""Make scenarios by chance, from the steps that a bot has passed alone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

from amnesia_check.checks.effects import upset
from amnesia_check.checks.forgetting import next_summary
from amnesia_check.checks.odd_text import ODD_TEXT
from amnesia_check.checks.recovery import FILL_A_WINDOW, waiting_tools
from amnesia_check.checks.verdict import Run
from amnesia_check.engine import steps as do
from amnesia_check.engine.long_turns import Summarised
from amnesia_check.engine.script import SAME_WORDS, TOPICS
from amnesia_check.engine.troubles import (
    EMPTY_SUMMARY,
    OF_A_CALL,
    OF_A_QUESTION,
    OTHER_TEXT,
    TROUBLES,
)

# Faults hide where a few kinds of event recur, so each scenario draws on only so many.
KINDS_IN_A_SCENARIO = 3
LONGEST_TALK = 30  # turns, for which a bot must have shown that it keeps a fact
_OF_A_TOOL = TROUBLES.keys() - {EMPTY_SUMMARY, OTHER_TEXT, *OF_A_QUESTION}


@dataclass
class Repertoire:
    """What the bot has passed alone."""

    passed: set[str]  # checks, and "retry" and "two_yeses"
    troubles: set[str]
    tools: dict[str, bool] = field(default_factory=dict)  # with whether each waits for a yes
    summary: Summarised | None = None
    races_across: bool = False

    @classmethod
    def of(cls, runs: Mapping[str, Run], passed: set[str], harmful: set[str]) -> "Repertoire":
        turns = [turn for run in runs.values() for turn in run.turns]
        passed |= {"retry" for turn in turns if turn.repeats} - harmful
        passed |= {turn.after for turn in turns if turn.after == "two_yeses"} - harmful
        if runs["recall"].options.turns < LONGEST_TALK:
            passed -= {"retention"}
        return cls(
            passed,
            {turn.trouble for turn in turns if turn.trouble and turn.met_trouble} - harmful,
            waiting_tools(runs["tools"]) if "tools" in passed else {},
            next_summary(runs["summary"]) if "summary" in passed else None,
            "concurrency" in passed and len(runs["concurrency"].plays) > 1,
        )


def generate(repertoire: Repertoire, dice: Random) -> list[do.Step]:
    return _Writer(repertoire, dice).scenario()


class _Writer:
    def __init__(self, repertoire: Repertoire, dice: Random) -> None:
        self._can, self._dice = repertoire, dice
        self._steps: list[do.Step] = []
        self._topics = [topic for topic in TOPICS if topic != "parcel"]
        self._facts: list[str] = []  # that Ana's session must still hold

    def scenario(self) -> list[do.Step]:
        can, dice = self._can, self._dice
        moves: dict[Callable[[], None], object] = {
            self._another_customer: True,
            self._same_words: "structure" in can.passed,
            self._odd_text: "text" in can.passed,
            self._overlap: "concurrency" in can.passed,
            self._stop: "stop" in can.passed,
            self._restart: "restart" in can.passed,
            self._forget: "forget" in can.passed,
            self._summary: can.summary,
            self._bad_question: can.troubles & OF_A_QUESTION.keys(),
            self._tool: can.tools,
            self._bad_tool: can.tools and can.troubles & _OF_A_TOOL,
            self._late_retry: can.tools and "retry" in can.passed,
        }
        possible = [move for move in moves if moves[move]]
        kinds = dice.sample(possible, min(KINDS_IN_A_SCENARIO, len(possible)))
        self._tell() if dice.random() < 0.7 else None
        for move in dice.sample([*kinds, dice.choice([*kinds, self._tell])], len(kinds) + 1):
            if "retention" not in can.passed and move != self._restart:
                self._facts.clear()  # a window may drop all but the newest
            move()
        asked = dict.fromkeys([*self._facts[:1], *self._facts[-3:]])
        where = self._where()
        return [*self._steps, do.Ask(tuple(asked), **where) if asked else do.SmallTalk(**where)]

    def _where(self) -> dict[str, Any]:
        # After a restart, a second process would be one more to start, and know nothing new.
        has_two = "replicas" in self._can.passed and do.Restart() not in self._steps
        return {"replica": "B" if has_two and self._dice.random() < 0.35 else "A"}

    def _fact(self) -> do.Tell:
        self._topics.append(topic := self._topics.pop(0))
        self._facts.append(topic)
        return do.Tell(topic, **self._where())

    def _maybe_retry(self) -> None:
        if "retry" in self._can.passed and self._dice.random() < 0.5:
            self._steps.append(do.Retry(**self._where()))

    def _tell(self) -> None:
        self._steps.append(self._fact())

    def _another_customer(self) -> None:
        self._steps += [do.Tell(session="{ben}", **self._where()), self._fact()]

    def _same_words(self) -> None:
        for session in self._dice.choices(["{ana}", "{ana}", "{ben}"], k=2):
            self._steps.append(do.Say(SAME_WORDS, session=session, **self._where()))

    def _odd_text(self) -> None:
        odd = self._dice.choice(ODD_TEXT.narrower).steps[0]
        assert isinstance(odd, do.Tell)
        self._steps.append(replace(self._fact(), ending=odd.ending, reply_ending=odd.reply_ending))

    def _overlap(self) -> None:
        first, second = self._fact(), self._fact()
        second = second if self._can.races_across else replace(second, replica=first.replica)
        self._steps.append(do.Overlap(first, second))

    def _stop(self) -> None:
        self._steps.append(do.Stop(self._fact()))
        self._maybe_retry()

    def _restart(self) -> None:
        self._steps += [self._fact()] if self._steps[-1:] in ([], [do.Restart()]) else []
        self._steps.append(do.Restart())

    def _forget(self) -> None:
        self._steps.append(do.Forget(**self._where()))
        self._facts.clear()

    def _summary(self) -> None:
        assert self._can.summary
        is_empty = EMPTY_SUMMARY in self._can.troubles and self._dice.random() < 0.3
        step = replace(self._can.summary, trouble=EMPTY_SUMMARY * is_empty, **self._where())
        self._steps.append(step)

    def _trouble(self, among: set[str]) -> str:
        trouble = self._dice.choice(sorted(among))
        self._facts = [] if trouble in FILL_A_WINDOW else self._facts
        return trouble

    def _bad_question(self) -> None:
        fact = self._fact()
        trouble = self._trouble(self._can.troubles & OF_A_QUESTION.keys())
        self._steps.append(replace(fact, trouble=trouble))
        self._maybe_retry()

    def _tool(self) -> None:
        dice, tools = self._dice, self._can.tools
        name = dice.choice(sorted(tools))
        beside = name * (not tools[name] and dice.random() < 0.3)
        self._steps.append(do.UseTool(name, beside, **self._where()))
        if tools[name]:
            if "restart" in self._can.passed and dice.random() < 0.2:
                self._restart()
            elif OTHER_TEXT in self._can.troubles and dice.random() < 0.25:
                self._steps.append(replace(self._fact(), trouble=OTHER_TEXT))
            twice = "two_yeses" in self._can.passed and dice.random() < 0.3
            approves = twice or "effects" not in self._can.passed or dice.random() < 0.7
            self._steps.append(do.Answer(approves, twice, **self._where()))
        self._maybe_retry()

    def _bad_tool(self) -> None:
        name = self._dice.choice(sorted(self._can.tools))
        trouble = self._trouble(self._can.troubles & _OF_A_TOOL)
        if trouble in OF_A_CALL or trouble == "tool_loop":
            self._steps += [do.UseTool(name, trouble=trouble), do.Answer(approves=False)]
        else:
            self._steps += upset(name, self._can.tools[name], trouble)
        self._maybe_retry()

    def _late_retry(self) -> None:
        if not any(isinstance(step, do.UseTool) for step in self._steps):
            self._tool()
            (self._summary if self._can.summary and self._dice.random() < 0.5 else self._tell)()
        self._steps += [do.Retry(late=True, **self._where()), do.Answer()]
