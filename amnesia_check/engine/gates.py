"""Turns that are held inside the bot, at a tool or at a write, so that something can meet them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from amnesia_check.bots import BotError, BotProcess, BotRaised, Call
from amnesia_check.engine.conversation import Engine
from amnesia_check.engine.script import FIRST_WORD, TaggedTurn
from amnesia_check.engine.waiting import await_answer, await_arrival, patience, stillness


def upset_after_the_work(engine: Engine, turn: TaggedTurn) -> None:
    """Take a turn, and bring on its trouble once a named tool has done its work."""
    place = "error" if turn.trouble == "tool_error" else "tool"
    with _armed(engine, turn.replica, place) as process:
        call = engine.start(turn, *[FIRST_WORD] * (turn.trouble == "hang_up"))
        await_arrival(process.at_a_gate, call, engine.timeout)
        turn.met_trouble = process.at_a_gate.is_set()
        if turn.met_trouble and place == "tool":
            # What the bot saves in the background lands first, so every run comes out alike.
            if turn.trouble == "kill" or engine.ask(turn.replica, "hang_up"):
                await_answer(call, patience(0), process.cpu_seconds)
            if turn.trouble == "kill":
                engine.restart(turn.replica)
                with suppress(BotError):
                    engine.finish(turn)
                return
    try:
        engine.finish(turn)
    finally:
        turn.met_trouble &= turn.trouble != "hang_up" or turn.stopped


def answer_twice(engine: Engine, first: TaggedTurn, second: TaggedTurn) -> None:
    """Both read the approval before either has written, and meet again after the tool's work."""
    with _armed(engine, first.replica, "write", "tool") as one:
        other = engine.process(second.replica)
        with _armed(engine, second.replica, "tool", *["write"] * (other is one)):
            await_arrival(one.at_a_gate, call := engine.start(first), engine.timeout)
            first.met_trouble = one.at_a_gate.is_set()
            other.at_a_gate.clear()
            _until_held_or_still(other, engine.start(second))
            one.at_a_gate.clear()
            engine.ask(first.replica, "arm", ["tool"])
            _until_held_or_still(one, call)
    for turn in (first, second):
        with suppress(BotRaised):  # one of the two may well be refused
            engine.finish(turn)


def _until_held_or_still(process: BotProcess, call: Call) -> None:
    await_arrival(process.at_a_gate, call, 5 * patience(0), stillness(process.cpu_seconds, 0))


@contextmanager
def _armed(engine: Engine, replica: str, *places: str) -> Iterator[BotProcess]:
    process = engine.process(replica)
    process.at_a_gate.clear()
    engine.ask(replica, "arm", places)
    yield process
    if process.alive:
        engine.ask(replica, "arm", [])
