"""Grade a bot: the exercise's checks first, then what every exercise demands."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib import import_module
from types import ModuleType

from amnesia_check.bots import BotRaised
from amnesia_check.checks.plan import CONTEXT_TOKENS, Plan
from amnesia_check.checks.playing import Checks
from amnesia_check.checks.run import run_checks
from amnesia_check.checks.table import processes_needed, select
from amnesia_check.checks.trial import Trial, open_trial
from amnesia_check.checks.verdict import Verdict, failed
from amnesia_check.checks.weighing import blame, failure
from amnesia_check.engine.named_tools import read_tools
from amnesia_check.errors import LabError
from amnesia_check.rules.fault import crash
from labsupport.notebook.bot import Bot
from labsupport.notebook.exercises import Exercise
from labsupport.notebook.grading import learners_test, odd_ids, short_talk
from labsupport.notebook.grading.second_copy import SideBySide


@dataclass(frozen=True)
class Finding:
    name: str
    evidence: str
    cause: str = ""


def criteria(exercise: Exercise) -> list[str]:
    budget = exercise.max_prompt_tokens
    talk = f"no prompt over {budget} tokens" if budget else "a whole conversation"
    return [*exercise.checks, *exercise.demands, talk, *["your test"] * bool(exercise.test)]


def processes_for(exercise: Exercise) -> int:
    """How many processes a grade starts, so that as many spares can be ready."""
    return processes_needed(exercise.checks) + bool(exercise.second_copy) + _later(exercise)


def _later(exercise: Exercise) -> int:
    """The processes that are needed after the checks."""
    further = sum(getattr(_demand(name), "FURTHER_PROCESSES", 0) for name in exercise.demands)
    return further + learners_test.runs_of(exercise)


def findings(bot: Bot, exercise: Exercise) -> list[Finding]:
    """Nothing, for a pass. The checker's model always does the grading."""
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
            found = _of_the_bot(trial, checks, exercise)
    except LabError as error:
        return [Finding("the bot could not be checked", str(error))]
    if not found and (fault := learners_test.fault(bot, exercise)):
        return [Finding("your test", fault)]
    return found


def _of_the_bot(trial: Trial, checks: Checks, exercise: Exercise) -> list[Finding]:
    talk = short_talk.begin(trial)  # before the checks, so that it lives through their restart
    report = run_checks(trial, checks)
    # A check that was not judged has not been passed. Beside a failure it would only be noise.
    wanting = ["fail"] if report.failed else ["skip", "unknown"]
    found = [Finding(c.name, c.evidence, c.cause) for c in report.checks if c.status in wanting]
    if not found:
        try:
            demands = (each for each in _demands(trial, checks, exercise, talk) if each[1])
            name, verdict = next(demands, ("", None))
        except BotRaised as error:
            fault = crash(trial.turns[-1], trial.player.steady(str(error)))
            name, verdict = "conversation", failed(fault.what, fault.cause)
        found = [Finding(name, verdict.evidence, verdict.cause)] if verdict else []
    most = exercise.max_prompt_tokens
    if most and (evidence := _over_budget(trial, most)):
        found.append(Finding("prompt size", evidence))
    return found


def _over_budget(trial: Trial, most: int) -> str | None:
    evidence = f"A prompt was larger than the budget of {most} tokens."
    if any(turn.prompt_tokens > most for turn in trial.turns):
        return evidence
    if any(call.prompt.tokens > most for turn in trial.turns for call in turn.calls):
        beside = "It was not the answer's, but another call's, such as a request for a summary."
        return f"{evidence} {beside}"
    return None


def _demands(
    trial: Trial, checks: Checks, exercise: Exercise, talk: short_talk.Talk
) -> Iterator[tuple[str, Verdict | None]]:
    """One by one, since each means little while the one before fails."""
    for name in exercise.demands:
        yield name, _demand(name).check(trial)
    fault = short_talk.finish(trial, exercise, talk)
    yield "conversation", failed(fault) if fault else None
    if isolation := checks.runs.get("isolation"):
        yield "session ids", odd_ids.check(trial, isolation)
    found = blame(checks.runs, trial.turns)
    yield from ((name, failure(found[name])) for name in found if found[name])


def _demand(name: str) -> ModuleType:
    return import_module(f"{__package__}.{name}")
