"""The steps that an exercise can name. Each makes scenarios by chance, and none of them judges."""

import unicodedata
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, replace
from itertools import count
from random import Random
from urllib.parse import quote

from amnesia_check.checks.generating import Repertoire, generate
from amnesia_check.checks.odd_text import EVERY_KIND
from amnesia_check.checks.scenario import Scenario
from amnesia_check.engine import steps as do
from amnesia_check.engine.script import TOPICS, Talk
from amnesia_check.tokens import BYTES_PER_TOKEN
from labsupport.notebook.exercises import Exercise
from labsupport.notebook.grading import in_the_bot
from labsupport.notebook.grading.sizes import (
    MOST_CUSTOMERS,
    MOST_MESSAGES,
    MOST_TOKENS,
    MOST_TURNS,
    past,
)

_ENDINGS = (
    "Is that enough?",
    "Sorry,  I typed two  spaces, and SHOUTED.",
    "It cost 12.50 at St. Mary's; call 0171 555 0142.",
    "The page said <b>error</b> &amp; nothing else",
)
TWINS = "Their {} differ in one letter, and their hashes were made to begin or end alike."
SHORT_HASH = "only a part of each, or of its hash, is used. Use all of a hash such as SHA-256"
SHORT_WORDS = "ok", "yes", "no", "42", "Thanks!", "Hi", "?"


@dataclass(frozen=True)
class Until(do.Stretch):
    """The same step again, a few times at most, until the talk is as the scenario needs it."""

    step: do.Line = do.SmallTalk()
    is_reached: Callable[[Talk], bool] = bool

    def steps(self, talk: Talk, options: do.Options) -> Iterator[do.Step]:
        for _ in range(12):
            yield self.step
            if self.is_reached(talk):
                return


class Writer:
    """`limits` are numbers that the sizes must pass, where they are within reach."""

    def __init__(self, exercise: Exercise, dice: Random, limits: Set[int]) -> None:
        self._exercise, self._dice, self._limits = exercise, dice, limits
        self._tool = "".join(exercise.tools[:1])

    def _past(self, least: int, most: int) -> int:
        return past(self._limits, least, most) + self._dice.randint(1, 4)

    def _told(self, *between: do.Step, story: str = "") -> Scenario:
        """A fact, these steps, and a question for the fact."""
        topic = self._dice.choice([each for each in TOPICS if each != "parcel"])
        return Scenario([do.Tell(topic), *between, do.Ask((topic,))], story)

    def _talk(self, turns: int, replicas: str = "A") -> list[do.Step]:
        """With words that are said twice, since a bot may know a message by its text."""
        twice = do.Say(self._dice.choice(SHORT_WORDS))
        lines = [twice, twice, *[do.SmallTalk()] * (turns - 2)]
        self._dice.shuffle(lines)
        return [replace(line, replica=replicas[n % len(replicas)]) for n, line in enumerate(lines)]

    def other_words(self) -> Iterator[Scenario]:
        short, endings = list(map(do.Say, SHORT_WORDS)), [*_ENDINGS, EVERY_KIND]
        told = [do.Tell("parcel", end, self._dice.choice(endings)) for end in endings]
        lines = self._dice.sample([*short, *told], len(short) + len(told))
        twice = self._dice.choice(short)
        yield self._told(*lines, twice, twice, story="The customer wrote in many ways.")
        yield Scenario([twice, twice, do.Tell(), do.SmallTalk()])

    def other_ids(self) -> Iterator[Scenario]:
        name = f"{self._dice.choice(['zoë', 'rené', 'inês'])} 7/{{tag}}"
        long = "{tag}" * self._dice.randint(25, 40)
        ids = [f"shop:{name}", f"{name} ", f" {name}"]
        ids += [name.replace("7", seven) for seven in ("07", "７")]
        ids += [name.capitalize(), unicodedata.normalize("NFD", name), quote(name, "{}")]
        ids += [*(name.replace("/", sign) for sign in "_%\\'"), f"{name}/1", f"{name}.json"]
        ids += [f"{long}{middle}{long}" for middle in ("12", "21")]
        ids += [f"web-{number:04x}" for number in self._dice.sample(range(1 << 16), 2)]
        # The plain id comes last, when there is something for it to match.
        first, second = ([*self._dice.sample(ids, len(ids)), name] for _ in range(2))
        yield Scenario(
            [*(do.Tell(session=id) for id in first), *(do.SmallTalk(session=id) for id in second)],
            f"{len(first)} customers took turns, under ids that look alike. Some were very long, "
            "and some had a slash or a space.",
        )
        twins = [do.Tell(session=f"{{ana}}{twin}") for twin in in_the_bot.TWINS]
        story = f"Three customers talked to the bot. {TWINS.format('ids')}"
        yield Scenario([in_the_bot.TWIN_HASHES, *twins], story, SHORT_HASH)

    def other_orders(self) -> Iterator[Scenario]:
        """The checker's own generator, on what the exercise's checks have shown the bot to do."""
        passed = {"structure", "text", *self._exercise.checks} - {"retention"}
        can = Repertoire(passed, set(), races_across="replicas" in passed)
        drawn = (generate(can, self._dice) for _ in count())
        suitable = (steps for steps in drawn if steps.count(do.Restart()) < 2)
        yield from (Scenario(next(suitable)) for _ in range(2))
        for check, before, after in (("restart", [do.Restart()], "A"), ("replicas", [], "BAABA")):
            if check in passed:
                yield self._told(*self._talk(3), *before, *self._talk(len(after) + 1, after))
        if "stop" in passed:
            yield self._told(do.Stop(do.Tell("parcel")), do.Stop(do.Tell("parcel")), do.SmallTalk())
        yield self._told(in_the_bot.MIDNIGHT, in_the_bot.FIFTY_MINUTES)
        if twist := self._exercise.twist:
            yield self._told(do.SmallTalk(2), do.RunCode(twist, self._exercise.twist_in_words))

    def slow_turns(self) -> Iterator[Scenario]:
        overlap = do.Overlap(do.Tell("parcel"), do.Tell("parcel", replica="B"))
        story = "A turn waited at the model for minutes, and another came to a second process."
        slow = self._told(in_the_bot.FAST_CLOCK, overlap, in_the_bot.TRUE_CLOCK, story=story)
        yield replace(slow, may_raise=True)
        story = "A turn came to a second process, in the middle of another turn's reply."
        yield self._told(replace(overlap, midway=True), story=story)

    def killed_turn(self) -> Iterator[Scenario]:
        """A customer who has seen the reply begin takes her message to have arrived."""
        streams = "stop" in self._exercise.checks
        asks = do.Ask(("ticket",) if streams else ("locker",))
        killed = do.Interrupt("ticket", midway=streams)
        yield Scenario([do.Tell(), killed, in_the_bot.FIFTY_MINUTES, asks])

    def long_talk(self) -> Iterator[Scenario]:
        if keeps := self._exercise.keeps_messages:
            yield Scenario([do.Tell(), do.SmallTalk(keeps // 2 + self._dice.randint(3, 5))])
        else:  # a limit may count turns or messages
            turns = max(self._past(12, MOST_TURNS), self._past(0, 2 * MOST_TURNS) // 2 + 1)
            yield self._told(do.SmallTalk(turns))

    def long_thread(self) -> Iterator[Scenario]:
        """As `long_talk`, for a graph, whose thread can be given many turns at once."""
        least = self._exercise.context_tokens // 20 if self._exercise.context_tokens else 60
        turns = max(self._past(least, MOST_MESSAGES // 4), self._past(0, MOST_MESSAGES) // 2 + 1)
        pad = in_the_bot.padding(turns)
        called = [do.UseTool(self._tool)] * bool(self._tool)
        talk = do.SmallTalk(self._dice.randint(3, 6))
        yield self._told(*called, *called, talk, pad, do.SmallTalk(), *called)

    def longer_messages(self) -> Iterator[Scenario]:
        """Each takes up to a fifth of the budget."""
        most = (self._exercise.max_prompt_tokens or 0) // 5
        sizes = [self._dice.randint(most * 3 // 4, most) for _ in range(7)]
        story = f"Each message had up to {most} tokens."
        yield self._told(*(do.Tell("parcel", self._log(size - 8)) for size in sizes), story=story)

    def paste(self) -> Iterator[Scenario]:
        least = (self._exercise.context_tokens or 4000) * 4 // 5
        later: do.Step = do.SmallTalk(2)
        if "summary" in self._exercise.checks:
            later = Until(is_reached=lambda talk: talk[-1].prompt_tokens < least)
        before = [do.SmallTalk()] * self._dice.randint(0, 2)
        called = [do.UseTool(self._tool)] * bool(self._tool)
        # A limit may count characters or tokens.
        in_characters = past(self._limits, 0, MOST_TOKENS * BYTES_PER_TOKEN) // BYTES_PER_TOKEN
        for size in sorted({max(least, in_characters), past(self._limits, least, MOST_TOKENS)}):
            size += self._dice.randint(50, 200)
            paste = do.Tell("parcel", self._log(size), self._log(size // 10).upper())
            yield self._told(*before, *called, paste, later, *called)

    def _log(self, tokens: int) -> str:
        lines = (f"Line {n:_} of my log reads well." for n in range(tokens // 7 + 1))
        return "\n".join(lines)[: tokens * BYTES_PER_TOKEN].strip()

    def crowd(self) -> Iterator[Scenario]:
        size = self._past(10, MOST_CUSTOMERS)
        others = [do.Ask(session=f"{{other{n}}}") for n in range(size)]
        story = f"Between a customer's fact and her question, {size} others asked the same."
        yield Scenario([do.Tell(), do.SmallTalk(3), *others, do.Ask()], story)

    def same_question(self) -> Iterator[Scenario]:
        times = self._past(8, MOST_TURNS)
        asks = [do.Say("For form A, what is my locker number?")] * times
        yield Scenario(
            [do.Tell(), *asks, do.SmallTalk(3), do.Ask()],
            f"A customer gave her locker number, and asked for it {times} times in the same words.",
            "copies of her question take every place in the search's results",
        )
        same = do.Say(f"My locker is {self._dice.choice(['green', 'red', 'blue'])}.")
        steps = [do.Tell(), same, replace(same, session="{ben}"), do.SmallTalk(3), do.Ask()]
        yield Scenario(steps)
