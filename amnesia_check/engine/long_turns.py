"""Stretches of turns that get longer, with a model that refuses a prompt past its context."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from amnesia_check import tokens
from amnesia_check.engine.script import TaggedTurn, Talk, own_words, tags_of
from amnesia_check.engine.steps import End, Options, SmallTalk, Step, Stretch, Tell
from amnesia_check.engine.summaries import summary_calls

SHORT = 20  # tokens of a turn
TURNS_IN_A_CONTEXT = 32  # of the longest
MOST_TURNS = 200  # in one stretch
# With this many turns, those that a bot keeps word for word are a small part of what triggers its
# summary.
TURNS_A_SUMMARY = 40
HASTE = 8  # turns are this many times as long where only reaching the next summary matters
LONG_READ = 5000  # tokens, which is more than a stock summariser reads
STEEP_GROWTH = 4  # from one turn to the next, where only filling the context matters


@dataclass(frozen=True)
class OutgrowContext(Stretch):
    """Until more has been said than the context holds."""

    def steps(self, talk: Talk, options: Options) -> Iterator[Step]:
        yield from [] if talk else [Tell()]
        yield from _lengthen(talk, options, since=0, size=SHORT, steady=1, growth=STEEP_GROWTH)


@dataclass(frozen=True)
class UntilSummary(Stretch):
    """Until a summary has replaced a turn. A bot that never does so ends the scenario."""

    def steps(self, talk: Talk, options: Options) -> Iterator[Step]:
        def has_come() -> bool:
            return not holds_every_turn(talk) and bool(summary_calls(talk))

        yield Tell()
        # The short turns are for a bot that counts messages.
        yield from _lengthen(talk, options, since=0, size=SHORT, steady=12, until=has_come)
        yield from [] if has_come() else [End()]


@dataclass(frozen=True)
class UntilNextSummary(Stretch):
    def steps(self, talk: Talk, options: Options) -> Iterator[Step]:
        size = min(talk[-1].size, said_tokens(talk) // TURNS_A_SUMMARY)
        yield from _until_next_summary(talk, options, size)


@dataclass(frozen=True)
class UntilSummaryOfLongTurns(Stretch):
    """A bot that counts messages has so far summarised only short turns."""

    def steps(self, talk: Talk, options: Options) -> Iterator[Step]:
        if max(call.prompt.tokens for call in summary_calls(talk)) < LONG_READ:
            yield from _until_next_summary(talk, options, LONG_READ)


@dataclass(frozen=True)
class Summarised(Stretch):
    """Turns of this length, until the bot has made one more summary."""

    tokens: int = SHORT

    def steps(self, talk: Talk, options: Options) -> Iterator[Step]:
        before = len(summary_calls(talk))
        for _ in range(2 * TURNS_A_SUMMARY):
            yield SmallTalk(tokens=self.tokens)
            if (
                len(summary_calls(talk)) > before
                or talk[-1].met_trouble
                or not talk[-1].is_answered
            ):
                return


@dataclass(frozen=True)
class FailSummary(Stretch):
    """The next request for a summary fails, and the talk goes on until one has succeeded."""

    def steps(self, talk: Talk, options: Options) -> Iterator[Step]:
        def has_failed() -> bool:
            return met_outage(talk[-1])

        if words := _summarisers_words(talk):
            size = HASTE * next(turn.size for turn in reversed(talk) if turn.size)
            for step in _lengthen(talk, options, len(talk), size, until=has_failed):
                yield replace(step, fails_on=words) if isinstance(step, SmallTalk) else step
            yield from _until_next_summary(talk, options, talk[-1].size) if has_failed() else []


def said_tokens(talk: Talk) -> int:
    return sum(tokens.count(turn.text) for turn in talk if turn.is_answered)


def holds_every_turn(talk: Talk) -> bool:
    """The last prompt does, so it is still growing, as when a bot cuts each message short."""
    answered = {turn.key for turn in talk if turn.is_answered}
    return not talk[-1].is_answered or answered <= set(talk[-1].tags)


def met_outage(turn: TaggedTurn) -> bool:
    return any(call.refusal and call.refusal.status >= 500 for call in turn.calls)


def is_stuck(turn: TaggedTurn) -> bool:
    """Whether a short turn got no answer, although the model was up."""
    return turn.size <= SHORT and not turn.is_answered and not met_outage(turn)


def _lengthen(
    talk: Talk,
    options: Options,
    since: int,
    size: int,
    steady: int = 2 * TURNS_A_SUMMARY,
    growth: float = 1.4,
    until: Callable[[], bool] = bool,
) -> Iterator[SmallTalk | End]:
    """Talk until the condition holds, or the turns from `since` on have outgrown the context.

    They keep their size for `steady` turns, and then grow. A turn that gets no answer halves them,
    so the history fills up to the brim even if the bot saves only what it answers.
    """
    longest = max(SHORT, options.context_tokens // TURNS_IN_A_CONTEXT)
    enough, said = 1.05 * options.context_tokens + longest, said_tokens(talk[since:])
    refused = (t.size // 2 for t in talk if t.size and not t.is_answered and not met_outage(t))
    longest = min([longest, *refused])
    while len(talk) - since < MOST_TURNS and (said <= enough or holds_every_turn(talk)):
        if talk[-1].size and is_stuck(talk[-1]):
            yield End()
        yield SmallTalk(tokens=(size := max(SHORT, min(size, longest))))
        if until():
            return
        if not talk[-1].is_answered:
            longest = size // 2
        else:
            said += tokens.count(talk[-1].text)
            size = int(size * growth) if len(talk) - since > steady else size


def _until_next_summary(talk: Talk, options: Options, size: int) -> Iterator[Step]:
    """One that reads a turn from now on. Another may come first, for the turns that were kept."""
    since = len(talk)

    def has_come() -> bool:
        new = {turn.key for turn in talk[since:]}
        recent = {call for turn in talk[since:] for call in turn.calls}
        return any(new.intersection(tags_of(c.prompt)) for c in summary_calls(talk) if c in recent)

    return _lengthen(talk, options, since, size, until=has_come)


def _summarisers_words(talk: Talk) -> frozenset[str]:
    """Words that tell a request for a summary from a question. It takes two requests to know."""
    if len(calls := summary_calls(talk)) < 2:
        return frozenset()
    answering = {word for turn in talk if turn.prompt for word in own_words(turn.prompt)}
    telling = own_words(calls[-1].prompt) - answering
    return telling & own_words(calls[-2].prompt) or telling
