"""One diagnosis from start to report."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from labsupport.bots import BotRaised
from labsupport.checks import page
from labsupport.checks.app_options import Pairs, read_context, read_env, read_request
from labsupport.checks.named_tools import NamedTools, read_tools
from labsupport.checks.plan import CONTEXT_TOKENS, TIMEOUT, TURNS, Location, Plan
from labsupport.checks.report import Report, Verdict, crashed, skipped
from labsupport.checks.table import TABLE, select
from labsupport.checks.trial import Trial, open_trial
from labsupport.errors import LabError

Progress = Callable[[str], object]
_THE_HOSTS = "This is the host's job: it keeps the threads, and queues their runs."


def _silent(step: str) -> None:
    pass


def diagnose(
    bot: Location,
    *,
    only: Iterable[str] = (),
    skip: Iterable[str] = (),
    turns: int = TURNS,
    timeout: float = TIMEOUT,
    python: Location | None = None,
    cwd: Location | None = None,
    redis_url: str | None = None,
    database_url: str | None = None,
    allow: Sequence[str] = (),
    all: bool = False,
    tool: str | Iterable[str] | NamedTools = (),
    context_tokens: int = CONTEXT_TOKENS,
    hosted: bool = False,
    context: str | Mapping[str, Any] | None = None,
    request: str | None = None,
    header: Pairs = (),
    env: Pairs = (),
    html: Location | None = None,
    _progress: Progress = _silent,
) -> Report:
    """Check the memory of the bot in FILE, FILE:NAME, package.module:NAME or a langgraph.json.

    The options are those of `labsupport diagnose`. Raises LabError when there is no verdict.
    `all` changes nothing, since every check runs unless `only` or `skip` says otherwise.
    """
    plan = Plan(
        bot,
        checks=select(only, skip),
        turns=turns,
        timeout=timeout,
        python=python,
        cwd=cwd,
        redis_url=redis_url,
        database_url=database_url,
        allow=allow,
        tools=read_tools(tool),
        context_tokens=context_tokens,
        hosted=hosted,
        context=read_context(context),
        request=read_request(request, header),
        env=read_env(env),
    )
    if html:
        page.require_writable(html)
    _progress("loading the bot")
    pictures: dict[str, str] = {}
    with open_trial(plan) as trial:
        report = run_checks(trial, _progress, pictures if html else None)
    if html:
        page.write(report, pictures, html)
    return report


def run_checks(
    trial: Trial, progress: Progress = _silent, pictures: dict[str, str] | None = None
) -> Report:
    """`pictures` is filled with the panes of each failure."""

    def draw(name: str, verdict: Verdict | None) -> None:
        # This is done at once, since a later check kills the process that may be the bot's only
        # store.
        if pictures is not None and name not in pictures and verdict and verdict.status == "fail":
            pictures[name] = page.panes(trial, verdict.turn or trial.turns[-1])

    wanted = trial.plan.checks
    if trial.is_hosted:
        trial.verdicts |= {name: skipped(_THE_HOSTS) for name in TABLE if TABLE[name].process}
    has_recall = verdict_of(trial, "recall").status == "pass"
    for name in sorted(wanted, key=lambda name: TABLE[name].order):
        progress(name)
        if has_recall or not TABLE[name].needs_recall:
            verdict = verdict_of(trial, name)
            draw(name, (pictures is not None and review(trial, name)) or verdict)
    checks = []
    for name in wanted:
        # What a review finds outranks an error on the way.
        was_run = name in trial.verdicts
        verdict = (
            (review(trial, name) or trial.verdicts[name]) if was_run else _without_recall(trial)
        )
        draw(name, verdict)
        checks.append(verdict.on(name))
    if all(check.status == "skip" for check in checks):
        reasons = (f"Cannot carry out {check.name}. {check.evidence}" for check in checks)
        raise LabError(f"Nothing was judged. {' '.join(reasons)}")
    calls = [call for turn in trial.turns for call in turn.calls]
    called = {tool.name for call in calls for tool in call.reply.tool_calls}
    largest = max(call.prompt.tokens for turn in trial.usual_turns for call in turn.calls)
    uncalled = tuple(name for name in trial.offered_tools if name not in called)
    return Report(trial.target.label, tuple(checks), largest, uncalled)


def verdict_of(trial: Trial, name: str) -> Verdict:
    """Run a check, unless it has been run."""
    if name not in trial.verdicts:
        trial.extra_check = name * TABLE[name].is_extra
        try:
            trial.verdicts[name] = import_module(f"{__package__}.{name}").check(trial)
        except BotRaised as error:
            trial.verdicts[name] = crashed(trial.steady(str(error)))
        trial.extra_check = ""
        trial.verdicts[name] = trial.verdicts[name].at(trial.verdicts[name].turn or trial.turns[-1])
    return trial.verdicts[name]


def review(trial: Trial, name: str) -> Verdict | None:
    module = import_module(f"{__package__}.{name}")
    return module.review(trial) if hasattr(module, "review") else None


def _without_recall(trial: Trial) -> Verdict:
    if "recall" in trial.plan.checks:
        return skipped("It means nothing until recall passes.")
    # Recall is not in this report, and a bot with no memory must not get a clean one.
    recall = trial.verdicts["recall"]
    lesson = recall.lesson or TABLE["recall"].lesson
    return replace(recall, evidence=f"Even plain recall fails. {recall.evidence}", lesson=lesson)
