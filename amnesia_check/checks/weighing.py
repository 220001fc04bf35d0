"""Lay each fault on one check, and give that check its verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from amnesia_check.checks import outcomes
from amnesia_check.checks.judging import steps_up_to
from amnesia_check.checks.scenario import HOSTED, Scenario
from amnesia_check.checks.table import EVERYWHERE, TABLE
from amnesia_check.checks.verdict import Run, Verdict, passed, skipped, unknown
from amnesia_check.engine.story import as_data, numbered
from amnesia_check.engine.troubles import TROUBLES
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
    place = {turn: at for at, turn in enumerate(turns)}
    turns = [turn for turn in turns if not any(turn in run.apart for run in runs.values())]
    eventful = {turn.session for turn in turns if turn.is_eventful}
    for rule in EVERYWHERE:
        owner = next(name for name in TABLE if rule in TABLE[name].rules)
        faults = list(rule(turns))
        known = {fault.name for fault in faults if fault.turn.session not in eventful}
        in_tools = {f.name for f in faults if played.get(f.turn, ("",))[0] == "tools"}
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
            elif fault.name in in_tools and not TABLE[name].scenarios:
                continue  # it takes no bad turn to bring that on
            # `effects` counts runs. What its events do to a history is a matter of recovery.
            found["recovery" if name == "effects" else name].append((scenario, fault))
    plays = {s: p for n, r in runs.items() for s, p in r.plays.items() if not TABLE[n].scenarios}
    for each in found.values():
        each.sort(key=lambda pair: (pair[1].name == "crash", place[pair[1].turn]))
        for at, (scenario, fault) in enumerate(each):
            if scenario in plays:
                steps = steps_up_to(fault, scenario, plays[scenario])
                each[at] = replace(scenario, steps=steps, is_told_in_steps=True), fault
    return found


def verdict_on(name: str, run: Run, found: Found) -> Verdict:
    if found:
        return failure(found)
    if run.verdict:
        return run.verdict
    if (
        not run.plays
        and HOSTED in run.traits
        and any(s.is_the_hosts_job for s in TABLE[name].scenarios)
    ):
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
    names = tuple(dict.fromkeys(each.full_name for _, each in found))
    data = as_data(scenario.steps) if scenario.is_told_in_steps else None
    what = fault.what.strip()
    parts = [story, *numbered(data), what]
    trouble = TROUBLES.get(fault.turn.after)
    lesson = fault.lesson or (trouble.lesson if trouble else "")
    evidence = " ".join(filter(None, parts))
    return Verdict("fail", evidence, cause, lesson, fault.advice, names, fault.turn, scenario=data)
