"""Stretches of turns in which the model calls the tools that the user has named."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count

from amnesia_check.engine.script import TaggedTurn, Talk
from amnesia_check.engine.steps import (
    Answer,
    Ask,
    End,
    Options,
    SmallTalk,
    Step,
    Stretch,
    Tell,
    UseTool,
)
from amnesia_check.engine.transcript import ToolRun
from amnesia_check.engine.troubles import OF_A_CALL

# A bot that trims gets a run this many times as long. It may cut only now and then, and most cuts
# are harmless.
LONGER = 4


@dataclass(frozen=True)
class PlantThroughTools(Stretch):
    """Give each tool a fact, and then ask for it."""

    def steps(self, talk: Talk, options: Options) -> Iterator[Step]:
        for name in options.tools:
            yield UseTool(name)
            yield Answer()
        yield from [Ask(("parcel",))] if options.tools else []


@dataclass(frozen=True)
class UseEachTool(Stretch):
    """Since a tool may send the history to a model of its own. It stops at one that goes wrong."""

    def steps(self, talk: Talk, options: Options) -> Iterator[Step]:
        for name in options.tools:
            if talk[-1].is_answered and not is_waiting(talk, options):
                yield UseTool(name)


@dataclass(frozen=True)
class MixToolTurns(Stretch):
    """Tool turns and plain ones, for --turns turns. Their numbers vary, to move a trim's cut."""

    def steps(self, talk: Talk, options: Options) -> Iterator[Step]:
        dice = random.Random(0)  # a regular pattern could keep in step with a trim
        for rounds in count() if options.tools else ():
            for name in options.tools:
                yield from _episode(talk, name, rounds, dice, options)
            is_trimmed = any(map(has_finished, talk)) and not all(map(talk[-1].quotes, talk[:3]))
            lacks_a_yes = not rounds and any(waited(t, options) for t in talk)
            if len(talk) >= options.turns * (LONGER if is_trimmed else 1) and not lacks_a_yes:
                return


def calls_made(turn: TaggedTurn) -> set[str]:
    return {each.id for call in turn.calls for each in call.reply.tool_calls}


def results(used: TaggedTurn, turns: Iterable[TaggedTurn]) -> Iterator[tuple[TaggedTurn, str]]:
    """Each result of the tool turn's calls, with the turn in which the model first saw it."""
    waiting = calls_made(used)
    for turn in turns if waiting else ():
        for message in (message for call in turn.calls for message in call.prompt.messages):
            if message.tool_call_id in waiting:
                waiting.remove(message.tool_call_id)
                yield turn, message.text


def has_result(used: TaggedTurn) -> bool:
    """Within its own turn."""
    return any(results(used, [used]))


def has_finished(used: TaggedTurn) -> bool:
    return not used.error and has_result(used)


def runs_in(turns: Iterable[TaggedTurn], name: str) -> list[ToolRun]:
    """Those that may have had an effect."""
    runs = (run for turn in turns for run in turn.runs if run.name == name)
    return [run for run in runs if run.outcome not in ("paused", "refused")]


def waited(used: TaggedTurn, options: Options) -> bool:
    """Whether a tool turn ended with its call put off, as for an approval."""
    return bool(used.tools) and is_waiting([used], options)


def is_waiting(talk: Talk, options: Options) -> bool:
    """Whether the session's newest call is yet to run."""
    used = next((turn for turn in reversed(talk) if turn.tools and calls_made(turn)), None)
    if not used or used.error:
        return False
    since, name = talk[talk.index(used) :], used.tools[0]
    if since[-1].paused is not None or used.trouble in OF_A_CALL:
        return since[-1].paused is not None
    if name not in options.watched:
        return not any(results(used, since))
    return not any(run.name == name and run.outcome != "paused" for t in since for run in t.runs)


def _episode(
    talk: Talk, name: str, rounds: int, dice: random.Random, options: Options
) -> Iterator[Step]:
    finished = (turn for turn in talk if turn.tools[:1] == (name,) and has_finished(turn))
    works = any(not waited(turn, options) for turn in finished)
    yield from [] if rounds else [Tell()]
    for _ in range(dice.randint(1, 3) if works else 1):
        yield UseTool(name, beside=name * (works and dice.random() < 0.4))
        if not has_finished(used := talk[-1]):
            break
    if not calls_made(used):
        return
    is_paused = used.paused is not None
    if rounds % 3:  # in the other rounds, the customer talks on
        yield Answer(approves=rounds % 3 == 1)
    # A bot that waits for an approval may want its answer before it takes a plain turn.
    for answer in ("no", "yes", ""):
        yield SmallTalk() if rounds or has_result(used) else Ask()
        if talk[-1].calls or talk[-1].error or used.error or not answer:
            break
        yield Answer(approves=answer == "yes")
    if talk[-1].error or not talk[-1].calls:
        yield End()
    for _ in range(dice.randint(0, 2) + is_paused):
        yield SmallTalk()
