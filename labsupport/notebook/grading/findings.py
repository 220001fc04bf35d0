"""Grade a bot: the exercise's checks first, then what every exercise demands."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module

from labsupport.bots import BotRaised
from labsupport.checks.named_tools import read_tools
from labsupport.checks.plan import CONTEXT_TOKENS, Plan
from labsupport.checks.report import Verdict, crashed, failed
from labsupport.checks.run import review, run_checks
from labsupport.checks.table import processes_needed, select
from labsupport.checks.trial import Trial, open_trial
from labsupport.errors import LabError
from labsupport.notebook.bot import Bot
from labsupport.notebook.exercises import Exercise
from labsupport.notebook.grading import learners_test, odd_ids, short_talk


@dataclass(frozen=True)
class Finding:
    name: str
    evidence: str
    cause: str = ""


def criteria(exercise: Exercise) -> list[str]:
    budget = exercise.max_prompt_tokens
    talk = f"no prompt over {budget} tokens" if budget else "a whole conversation"
    return [*exercise.checks, *exercise.demands, talk, *["your test"] * bool(exercise.test)]


def findings(bot: Bot, exercise: Exercise) -> list[Finding]:
    """Nothing, for a pass. The checker's model always does the grading."""
    bot.warm(processes_needed(exercise.checks))
    try:
        plan = Plan(
            bot,
            select(exercise.checks),
            exercise.turns,
            tools=read_tools(exercise.tools),
            context_tokens=exercise.context_tokens or CONTEXT_TOKENS,
            path=bot.path,
            is_exercise=True,
        )
        with open_trial(plan, bot.spares) as trial:
            found = _of_the_bot(trial, exercise)
    except LabError as error:
        return [Finding("the bot could not be checked", str(error))]
    if not found and (fault := learners_test.fault(bot, exercise)):
        return [Finding("your test", fault)]
    return found


def _of_the_bot(trial: Trial, exercise: Exercise) -> list[Finding]:
    talk = short_talk.begin(trial)  # before the checks, so that it lives through their restart
    report = run_checks(trial)
    # A check that was skipped has not been passed. Beside a failure it would only be noise.
    wanting = "fail" if report.failed else "skip"
    found = [Finding(c.name, c.evidence, c.cause) for c in report.checks if c.status == wanting]
    if not found:
        try:
            demands = (each for each in _demands(trial, exercise, talk) if each[1])
            name, verdict = next(demands, ("", None))
        except BotRaised as error:
            name, verdict = "conversation", crashed(trial.steady(str(error)))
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
    trial: Trial, exercise: Exercise, talk: short_talk.Talk
) -> Iterator[tuple[str, Verdict | None]]:
    """One by one, since each means little while the one before fails."""
    for name in exercise.demands:
        yield name, import_module(f"{__package__}.{name}").check(trial)
    fault = short_talk.finish(trial, exercise, talk)
    yield "conversation", failed(fault) if fault else None
    yield "session ids", odd_ids.check(trial)
    for name in ("isolation", "duplication", "structure"):
        yield name, review(trial, name)
