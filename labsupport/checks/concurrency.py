"""Do two overlapping turns of one session both survive?"""

from dataclasses import replace
from itertools import pairwise

from labsupport.bots import BotProcess
from labsupport.checks.player import Turn
from labsupport.checks.report import Check, failed, passed, skipped
from labsupport.checks.rig import Rig, new_session

_NO_FIRST, _NO_SECOND, _NO_REPLY, _PARTED = range(4)
# Which message goes can depend on a background write, so every loss is reported alike.
_LOSS = (
    "lacked a question or a reply of theirs",
    "Each turn reads the history, waits for the model and saves over what the other has saved",
)
_SHUFFLE = (
    "held a question parted from its reply",
    "Question and reply are saved at different times",
)


def concurrency(rig: Rig, processes: list[BotProcess]) -> Check:
    where = "in one process" if len(processes) == 1 else "across two processes"
    first, second, together = _race(rig, processes)
    faults = _faults(rig, first, second, processes[0])
    if faults:
        # What also goes wrong when the turns are taken one by one is for another check.
        session = rig.say(new_session(), rig.script.small_talk()).session
        calm = [rig.say(session, rig.script.fact(about)) for about in ("locker", "ticket")]
        anyway = _faults(rig, calm[0], calm[1], processes[0])
        faults = [fault for fault in faults if fault not in anyway]
        if not faults and (_NO_FIRST in anyway or _NO_SECOND in anyway):
            return skipped("concurrency", "The bot keeps too few turns to show a lost one.")
    if faults:
        lock = "no lock" if len(processes) == 1 else "no lock that the processes share"
        effect, cause = _SHUFFLE if faults == [_PARTED] else _LOSS
        return failed(
            "concurrency",
            f"Two turns of one session overlapped {where}. A later prompt {effect}.",
            f"{cause}, with {lock} round the whole turn.",
        )
    if not second.holds(first):
        how = "the second had a stale read (its prompt lacked the first)"
    else:
        how = "the second saw the first" if together else "the second waited for the first"
    return passed("concurrency", f"Overlapping turns were both kept {where}; {how}.")


def _race(rig: Rig, processes: list[BotProcess]) -> tuple[Turn, Turn, bool]:
    # Measure a second turn: with history, a bot may call the model more often than without.
    session = rig.say(new_session(), rig.script.small_talk(), processes[-1]).session
    measured = rig.say(session, rig.script.fact(), processes[-1])
    for _attempt in range(2):
        session = rig.say(new_session(), rig.script.small_talk(), processes[-1]).session
        first, second = (Turn(session, rig.script.fact(x)) for x in ("locker", "ticket"))
        together = rig.overlap(first, second, processes, measured)
        # A turn that had waited for a lock would have seen the other. This one was only slow,
        # or the first was never held, so the race was not forced.
        if first.held.is_set() and (together or second.holds(first)):
            break
        calls = measured.calls if first.held.is_set() else []
        measured = replace(measured, seconds=1 + 4 * measured.seconds, calls=calls)
    return first, second, together


def _faults(rig: Rig, first: Turn, second: Turn, process: BotProcess) -> list[int]:
    later = rig.say(first.session, rig.script.question(first.line, second.line), process)
    quoted = [turn for turn in (first, second) if later.quotes(turn)]
    answered = [turn for turn in quoted if turn.mark in later.tags]
    ours = {tag for turn in (first, second) for tag in (turn.line.tag, turn.mark)}
    neighbours = set(pairwise(tag for tag in later.tags if tag in ours))
    found = {
        _NO_FIRST: not later.holds(first),
        _NO_SECOND: not later.holds(second),
        _NO_REPLY: len(answered) < len(quoted),
        _PARTED: any((turn.line.tag, turn.mark) not in neighbours for turn in answered),
    }
    return [fault for fault, is_there in found.items() if is_there]
