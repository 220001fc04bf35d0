"""Lay each fault on one check, and give that check its verdict."""

from collections.abc import Mapping, Sequence

from amnesia_check.checks import outcomes
from amnesia_check.checks.scenario import HOSTED, Scenario
from amnesia_check.checks.table import EVERYWHERE, TABLE
from amnesia_check.checks.verdict import Run, Verdict, passed, skipped, unknown
from amnesia_check.model.wire.openai_responses import KEEPS_NO_HISTORY
from amnesia_check.rules.fault import Fault, Turns, likely

Found = Sequence[tuple[Scenario, Fault]]


def blame(runs: Mapping[str, Run], turns: Turns) -> dict[str, list[tuple[Scenario, Fault]]]:
    """Each check's faults, with those that the rules for every conversation find.

    One of those belongs to the check that names its rule. But if it takes an event to bring it on,
    such as a stopped stream, it belongs to the check that played the event.
    """
    found = {name: list(runs[name].faults) if name in runs else [] for name in TABLE}
    played = {
        turn: (name, scenario)
        for name, run in reversed(list(runs.items()))
        for scenario, play in run.plays.items()
        for turn in play.turns
    }
    eventful = {turn.session for turn in turns if turn.is_eventful}
    for rule in EVERYWHERE:
        owner = next(name for name in TABLE if rule in TABLE[name].rules)
        faults = list(rule(turns))
        known = {fault.name for fault in faults if fault.turn.session not in eventful}
        for fault in faults:
            name, scenario = played.get(fault.turn, (owner, TABLE[owner].scenarios[0]))
            is_its_own = fault.turn in played and rule in TABLE[name].rules
            if TABLE[owner].is_about_leaks or fault.turn.session not in eventful:
                name = name if is_its_own and TABLE[name].is_about_leaks else owner
                if not (is_its_own and played.get(fault.source or fault.turn) == (name, scenario)):
                    scenario = TABLE[name].scenarios[0]
            elif not is_its_own and (
                fault.turn not in played or TABLE[name].is_about_leaks or fault.name in known
            ):
                continue
            found[name].append((scenario, fault))
    place = {turn: at for at, turn in enumerate(turns)}
    for each in found.values():
        each.sort(key=lambda pair: (pair[1].name == "crash", place[pair[1].turn]))
    return found


def verdict_on(name: str, run: Run, found: Found) -> Verdict:
    if any(KEEPS_NO_HISTORY in fault.what for _, fault in found):
        return unknown(
            "The bot leaves its history with the provider, where the checker cannot see it. To "
            "check the rest of the bot, have it send its history and no previous_response_id."
        )
    if found:
        return failure(found)
    if not run.plays and HOSTED in run.traits and TABLE[name].scenarios[0].is_the_hosts_job:
        return skipped("This is the host's job: it keeps the threads, and queues their runs.")
    if callable(outcome := TABLE[name].outcome):
        return outcome(run)
    if not (run.plays and all(play.is_whole for play in run.plays.values())):
        return unknown("The bot did not take every step, so this was not tried to its end.")
    return outcomes.TOO_FEW_TURNS if run.excused else passed(outcome)


def failure(found: Found) -> Verdict:
    """It tells of the first fault, and names them all."""
    scenario, fault = found[0]
    story = scenario.story * (fault.name != "crash")
    cause = fault.cause or likely(scenario.guess or fault.guess)
    names = tuple(dict.fromkeys(each.name for _, each in found))
    evidence = f"{story} {fault.what}".strip()
    return Verdict("fail", evidence, cause, fault.lesson, fault.advice, names, fault.turn)
