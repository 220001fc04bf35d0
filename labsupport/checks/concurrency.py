"""Do two overlapping turns of one session both survive?"""

from dataclasses import replace
from enum import Enum, auto

from labsupport.bots import BotRaised
from labsupport.checks.reading import said_in
from labsupport.checks.report import Verdict, crashed, failed, likely, passed, skipped
from labsupport.checks.run import verdict_of
from labsupport.checks.script import TaggedTurn
from labsupport.checks.trial import Trial
from labsupport.conversation import faults

# Which message goes can depend on a background write, so every loss is reported alike.
_LOSS = (
    "lacked a question or a reply of theirs",
    "each turn reads the history, waits for the model and saves over what the other has saved",
)
_SHUFFLE = (
    "held a question parted from its reply",
    "question and reply are saved at different times",
)
_SHARED = "two turns use something at once that serves only one, or only one thread"


class _Harm(Enum):
    NO_FIRST, NO_SECOND, NO_REPLY, PARTED = auto(), auto(), auto(), auto()


def check(trial: Trial) -> Verdict:
    try:
        alone = _overlap_on(trial, "A")
        if alone.status != "pass":
            return alone
        if verdict_of(trial, "replicas").status != "pass":
            untried = "Two processes were not tried, since the replicas check does not pass."
            return passed(f"{alone.evidence} {untried}")
        both = _overlap_on(trial, "B")
    except BotRaised as error:
        return crashed(trial.steady(str(error)), _SHARED)
    return passed(f"{alone.evidence} {both.evidence}") if both.status == "pass" else both


def _overlap_on(trial: Trial, replica: str) -> Verdict:
    """The first turn goes to A, and the second to `replica`."""
    script = trial.script
    where = "in one process" if replica == "A" else "across two processes"
    first, second = _race(trial, replica)
    if harms := _harms(trial, first, second):
        # What also goes wrong when the turns are taken one by one is for another check.
        session = trial.say(script.small_talk()).session
        calm = [trial.say(script.fact(session, about)) for about in ("locker", "ticket")]
        anyway = _harms(trial, *calm)
        harms -= anyway
        if not harms and anyway & {_Harm.NO_FIRST, _Harm.NO_SECOND}:
            return skipped("The bot keeps too few turns to show a lost one.")
    if harms:
        lock = "no lock" if replica == "A" else "no lock that the processes share"
        effect, cause = _SHUFFLE if harms == {_Harm.PARTED} else _LOSS
        return failed(
            f"Two turns of one session overlapped {where}. A later prompt {effect}.",
            likely(f"{cause}, with {lock} round the whole turn"),
        ).at([turn for turn in trial.turns if turn.session == first.session][-1])
    if not second.holds(first):
        how = "the second had a stale read (its prompt lacked the first)"
    else:
        how = "the second saw the first" if second.held else "the second waited for the first"
    return passed(f"Overlapping turns were both kept {where}; {how}.")


def _race(trial: Trial, replica: str) -> tuple[TaggedTurn, TaggedTurn]:
    script = trial.script
    # Measure a second turn: with history, a bot may call the model more often than without.
    like = trial.say(script.fact(trial.say(script.small_talk(), replica).session), replica)
    for _attempt in range(2):
        session = trial.say(script.small_talk(), replica).session
        first, second = script.fact(session), script.fact(session, "ticket")
        second.replica = replica
        trial.engine.overlap(first, second, like)
        # A turn that had waited for a lock would have seen the other. This one was only slow,
        # or the first was never held, so the race was not forced.
        if first.held and (second.held or second.holds(first)):
            break
        like = replace(like, seconds=1 + 4 * like.seconds, calls=like.calls if first.held else [])
    return first, second


def _harms(trial: Trial, first: TaggedTurn, second: TaggedTurn) -> set[_Harm]:
    later = trial.say(trial.script.question(first, second))
    said = {each.key: each for each in said_in([first, second])}
    quoted = [turn for turn in (first, second) if later.quotes(turn)]
    parted = faults.parted([said.get(tag) for tag in later.tags])
    answered = [turn for turn in quoted if turn.mark in later.tags]
    found = {
        _Harm.NO_FIRST: not later.holds(first),
        _Harm.NO_SECOND: not later.holds(second),
        _Harm.NO_REPLY: len(answered) < len(quoted),
        _Harm.PARTED: any(turn in parted for turn in answered),
    }
    return {harm for harm, is_there in found.items() if is_there}
