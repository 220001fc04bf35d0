"""The steps of the exercises whose bot has a tool."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from amnesia_check.checks.odd_text import EVERY_KIND
from amnesia_check.checks.scenario import Scenario
from amnesia_check.engine import steps as do
from labsupport.notebook.grading import in_the_bot
from labsupport.notebook.grading.scenarios import SHORT_HASH, SHORT_WORDS, TWINS, Until, Writer
from labsupport.notebook.grading.sizes import MOST_TOKENS

_NO_ANSWERS = (
    "No, cancel that.",
    "Yesterday it broke",
    "yes, but only if it is free",
    "Wait",
    "I have no receipt",
    "not now",
    "Should I say yes?",
    "I would rather have a new one",
)


class ToolWriter(Writer):
    def dying_tool(self) -> Iterator[Scenario]:
        def dying(trouble: str, beside: str = "") -> do.Step:
            use = do.UseTool(self._tool, beside)
            return Until(use, lambda talk: talk[-1].met_trouble, trouble=trouble)

        use, talk = do.UseTool(self._tool), do.SmallTalk()
        episodes: list[list[do.Step]] = [[use, talk, use, talk]]
        episodes += [[dying("tool_error"), use, use, talk]]
        episodes += [[dying("tool_error", self._tool), talk], [do.UseTool(self._tool, self._tool)]]
        self._dice.shuffle(episodes)
        yield self._told(*(step for episode in episodes for step in episode), talk)
        yield self._told(use, dying("kill"), talk, use)

    def answers(self) -> Iterator[Scenario]:
        use, yes = do.UseTool(self._tool), do.Say("yes")
        fact = do.Tell("parcel", self._log(self._past(200, MOST_TOKENS)))
        for approves in (True, False):
            here, there = self._dice.sample("AB", 2)
            answer = do.Answer(approves, replica=there)
            late = do.Say("yes" if approves else "no", replica=here)
            yield self._told(replace(use, replica=here), answer, late, yes, use, do.Answer())
        others = [replace(each, session="{ben}") for each in (yes, use, do.Answer(False))]
        yield Scenario([use, *others, do.Answer()])
        for other in (fact, *map(do.Say, _NO_ANSWERS)):
            yield Scenario([use, replace(other, replica=self._dice.choice("AB")), do.SmallTalk()])

    def refunds(self) -> Iterator[Scenario]:
        use, again, yes = do.UseTool(self._tool), do.UseTool(self._tool, again=True), do.Answer()
        elsewhere = [replace(each, session="{tab}", user="{ana}") for each in (again, yes)]
        ben = [replace(each, session="{ben}") for each in (use, yes)]
        yield self._told(use, yes, *self._talk(2), again, yes, *elsewhere, *ben, use, yes)
        yield Scenario([use, do.Answer(False), again, yes, in_the_bot.NEXT_YEAR, again, yes])
        orders = [step for twin in in_the_bot.TWINS for step in (replace(again, ending=twin), yes)]
        story = f"A customer approved three refunds. {TWINS.format('order numbers')}"
        yield Scenario([in_the_bot.TWIN_HASHES, *orders], story, SHORT_HASH)
        yield self._told(use, in_the_bot.LOST_ANSWER, yes, do.SmallTalk(), again, yes)
        for replica in "AB":
            yield self._told(use, do.Answer(twice=True, also_at=replica))
        yield self._told(use, do.Answer(trouble="kill"), do.Retry(), again, yes)

    def handoffs(self) -> Iterator[Scenario]:
        use = do.UseTool(self._tool)
        ben = [do.Tell(session="{ben}"), replace(use, session="{ben}")]
        short = [do.Say(each) for each in self._dice.sample(SHORT_WORDS, 3)]
        later = [*self._talk(self._dice.randint(9, 12)), *short, do.Tell("parcel", EVERY_KIND)]
        yield self._told(*ben, use, *later, use, *ben, do.UseTool(self._tool, self._tool))
        meanwhile = do.Overlap(cast(do.Tell, use), do.Tell(session="{ben}"))
        yield Scenario([use, meanwhile], "One customer wrote during another's handoff.")
