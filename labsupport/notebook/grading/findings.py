"""Grade a bot: the exercise's checks first, then its generated scenarios and its probes."""

import ast
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, starmap
from random import Random

from amnesia_check.bots import BotRaised
from amnesia_check.checks.plan import CONTEXT_TOKENS, Plan
from amnesia_check.checks.playing import Checks
from amnesia_check.checks.run import run_checks
from amnesia_check.checks.table import processes_needed, select
from amnesia_check.checks.trial import Trial, open_trial
from amnesia_check.engine.named_tools import read_tools
from amnesia_check.errors import LabError
from amnesia_check.rules.leaks import nothing_crosses
from amnesia_check.scratch_folder import scratch_folder
from amnesia_check.tokens import BYTES_PER_TOKEN
from labsupport.notebook.bot import Bot
from labsupport.notebook.exercises import Exercise
from labsupport.notebook.grading import generated, learners_test, probes, recovery
from labsupport.notebook.grading.second_copy import SideBySide
from labsupport.notebook.grading.sizes import MOST_TURNS, SCALED, new_numbers, scaled_down

PROBES: dict[str, Callable[[Trial, Random, set[int]], Iterator[str]]] = {
    "filtered search": probes.filtered_search,
    "long names": probes.long_names,
    "recovery": recovery.faults,
}


@dataclass(frozen=True)
class Finding:
    name: str
    evidence: str
    cause: str = ""


def criteria(exercise: Exercise) -> list[str]:
    budget = exercise.max_prompt_tokens
    talk = f"no prompt over {budget} tokens" if budget else "a whole conversation"
    own = [*exercise.steps, *exercise.rules, *exercise.probes, *["store"] * exercise.reads_store]
    return [*exercise.checks, *generated.USUAL, *own, talk, *["your test"] * bool(exercise.test)]


def processes_for(exercise: Exercise) -> int:
    """How many processes a grade starts, so that as many spares can be ready."""
    return processes_needed(exercise.checks) + bool(exercise.second_copy) + _later(exercise)


def _later(exercise: Exercise) -> int:
    """The processes that are needed after the checks."""
    return generated.further_processes(exercise) + learners_test.runs_of(exercise)


def findings(bot: Bot, exercise: Exercise, seeds: Iterable[int] = ()) -> list[Finding]:
    """Nothing, for a pass. By default the seed comes from the bot, so a grade can be repeated."""
    bot.warm(processes_for(exercise))
    try:
        plan = Plan(
            bot,
            select(exercise.checks),
            exercise.turns,
            tools=read_tools(exercise.tools),
            context_tokens=exercise.context_tokens or CONTEXT_TOKENS,
            path=bot.path,
            further_processes=_later(exercise),
            is_exercise=True,
        )
        with ExitStack() as trials:
            trial = trials.enter_context(open_trial(plan, bot.spares))
            checks = Checks(trial)
            if exercise.second_copy:
                part = replace(plan, checks=select(exercise.second_copy), further_processes=0)
                second = trials.enter_context(open_trial(part, bot.spares, trial.script))
                checks = SideBySide(trial, second)
            found = _of_the_checks(trial, checks) or _changed(bot, exercise)
            limits = new_numbers(bot.source, exercise.solution) - {exercise.max_prompt_tokens}
            seeds = seeds or [zlib.crc32(bot.source.strip().encode())]
            played = (_of_a_seed(trial, exercise, seed, limits) for seed in seeds)
            if not (found or _over_budget(trial, exercise.max_prompt_tokens)):
                found = list(islice(chain.from_iterable(played), 1))
            if evidence := _over_budget(trial, exercise.max_prompt_tokens):
                found.append(Finding("prompt size", evidence))
    except LabError as error:
        return [Finding("the bot could not be checked", str(error))]
    found = found or _of_a_scaled_copy(bot, plan, exercise, limits)
    if not found and (fault := learners_test.fault(bot, exercise)):
        return [Finding("your test", fault)]
    # An incident's cause is for the learner to name, and a guess may be one that its quiz refutes.
    return [replace(each, cause="") for each in found] if exercise.fold else found


def _of_the_checks(trial: Trial, checks: Checks) -> list[Finding]:
    report = run_checks(trial, checks)
    # A check that was not judged has not been passed. Beside a failure it would only be noise.
    wanting = ["fail"] if report.failed else ["skip", "unknown"]
    return [Finding(c.name, c.evidence, c.cause) for c in report.checks if c.status in wanting]


def _changed(bot: Bot, exercise: Exercise) -> list[Finding]:
    def bodies(source: str) -> dict[str, str]:
        nodes = ast.walk(ast.parse(source))
        kinds = ast.FunctionDef, ast.AsyncFunctionDef
        return {n.name: "".join(map(ast.dump, n.body)) for n in nodes if isinstance(n, kinds)}

    theirs, ours = bodies(bot.source), bodies(exercise.solution)
    return [
        Finding(name, f"`{name}` has been changed.", "It stands for another team's service.")
        for name in exercise.untouched
        if theirs.get(name) != ours[name]
    ]


def _of_a_seed(trial: Trial, exercise: Exercise, seed: int, limits: set[int]) -> Iterator[Finding]:
    """The probes come first, since they name a cause where a scenario would show its effect."""
    for name in exercise.probes:
        try:
            yield from (Finding(name, what) for what in PROBES[name](trial, Random(seed), limits))
        except BotRaised as error:
            yield Finding(name, f"The bot raised {trial.player.steady(str(error))}")
    yield from starmap(Finding, generated.faults(trial, exercise, seed))
    yield from _past(limits, trial, exercise, seed)
    yield from (Finding("isolation", fault.what) for fault in nothing_crosses(trial.turns))


def _past(limits: set[int], trial: Trial, exercise: Exercise, seed: int) -> Iterator[Finding]:
    """Scenarios larger than the limits, and then a look at the store."""
    if limits and not _over_budget(trial, exercise.max_prompt_tokens):
        yield from starmap(Finding, generated.faults(trial, exercise, seed, limits))
    for what in probes.store(trial, exercise.keeps_messages) if exercise.reads_store else ():
        yield Finding("store", what)


def _of_a_scaled_copy(bot: Bot, plan: Plan, exercise: Exercise, limits: set[int]) -> list[Finding]:
    """Only a silent loss counts. An error may come of a number that is no limit, like a port."""
    room = (exercise.max_prompt_tokens or exercise.context_tokens or 0) * BYTES_PER_TOKEN
    source, replaced = scaled_down(bot.source, limits, max(2 * MOST_TURNS, room))
    if not replaced:
        return []
    numbers = " and ".join(f"{number:,}" for number in replaced)
    how = f"A copy of your bot had {SCALED} in the place of {numbers}."
    with suppress(LabError), scratch_folder() as folder:
        copy = replace(bot, file=folder / bot.file.name)
        copy.file.write_text(source, encoding="utf-8")
        with open_trial(replace(plan, bot=copy), bot.spares) as trial:
            for lost in _past({SCALED}, trial, exercise, 0):
                is_silent = not any(turn.error for turn in trial.turns)
                return [replace(lost, evidence=f"{how} {lost.evidence}")] * is_silent
    return []


def _over_budget(trial: Trial, most: int | None) -> str | None:
    if not most:
        return None
    evidence = f"A prompt was larger than the budget of {most} tokens."
    if any(turn.prompt_tokens > most for turn in trial.turns):
        return evidence
    if any(call.prompt.tokens > most for turn in trial.turns for call in turn.calls):
        beside = "It was not the answer's, but another call's, such as a request for a summary."
        return f"{evidence} {beside}"
    return None
