"""One diagnosis from start to report."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from amnesia_check.checks import page
from amnesia_check.checks.app_options import Pairs, read_context, read_env, read_requests
from amnesia_check.checks.lessons import lesson_name
from amnesia_check.checks.plan import CONTEXT_TOKENS, TIMEOUT, TURNS, Location, Plan
from amnesia_check.checks.playing import Checks
from amnesia_check.checks.pointers import Pointers
from amnesia_check.checks.replay_file import read_replay
from amnesia_check.checks.report import Check, NothingJudged, Report
from amnesia_check.checks.table import SEQUENCES, TABLE, select
from amnesia_check.checks.trial import Trial, open_trial
from amnesia_check.checks.verdict import Verdict, skipped
from amnesia_check.checks.weighing import blame, verdict_on
from amnesia_check.engine.named_tools import NamedTools, read_tools
from amnesia_check.errors import printable

Progress = Callable[[str], object]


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
    new_session: str | None = None,
    approve: str | None = None,
    reject: str | None = None,
    forget: str | None = None,
    explore: float = 0,
    seed: int = 0,
    replay: Location | None = None,
    html: Location | None = None,
    _progress: Progress = _silent,
) -> Report:
    """Check the memory of the bot in FILE, FILE:NAME, package.module:NAME or a langgraph.json.

    The options are those of `labsupport diagnose`. Raises LabError when there is no verdict.
    `all` changes nothing, since every check runs unless `only` or `skip` says otherwise.
    """
    tools, acts = read_tools(tool), {"yes": approve, "no": reject, "forget": forget}
    plan = Plan(
        bot,
        checks=select(only or [SEQUENCES] * bool(replay), skip),
        turns=turns,
        timeout=timeout,
        python=python,
        cwd=cwd,
        redis_url=redis_url,
        database_url=database_url,
        allow=allow,
        tools=tools,
        context_tokens=context_tokens,
        hosted=hosted,
        context=read_context(context),
        requests=read_requests(request, header, new_session=new_session, **acts),
        forget=forget or "",
        explore=explore,
        seed=seed,
        replay=read_replay(replay, tools) if replay else (),
        env=read_env(env),
    )
    if html:
        page.require_writable(html)
    _progress("loading the bot")
    pictures: dict[str, str] = {}
    with open_trial(plan) as trial:
        report = run_checks(trial, Checks(trial), _progress, pictures if html else None)
    if html:
        page.write(report, pictures, html)
    return report


def run_checks(
    trial: Trial,
    checks: Checks,
    progress: Progress = _silent,
    pictures: dict[str, str] | None = None,
) -> Report:
    """`pictures` is filled with the panes of each failure."""

    def on_start(step: str) -> None:
        turns = count(1)
        trial.player.on_turn = lambda: progress(f"{step}, turn {next(turns)}")
        progress(step)

    for _ in checks.play(on_start):
        # This is done at once, since a later check kills the process that may be the only store.
        if pictures is not None:
            for name, verdict in _verdicts(trial, checks).items():
                if verdict.turn and name in trial.plan.checks and name not in pictures:
                    pictures[name] = page.panes(trial, verdict.turn)
    verdicts, wanted = _verdicts(trial, checks), trial.plan.checks
    rows, pointers = [], Pointers(trial.files if not trial.plan.is_exercise else ())
    for name in wanted:
        verdict = verdicts.get(name) or _without_recall(verdicts["recall"], "recall" in wanted)
        evidence = f"{verdict.evidence} {verdict.advice * (not trial.plan.is_exercise)}".strip()
        lesson = lesson_name(verdict.lesson or TABLE[name].lesson)
        where, fix = pointers.for_fault(name, verdict.faults[0]) if verdict.faults else ("", "")
        evidence, cause, where = map(printable, (evidence, verdict.cause, where))
        found = verdict.faults, where, fix, verdict.scenario
        rows.append(Check(name, verdict.status, evidence, cause, lesson, *found))
    report = Report(trial.target.label, tuple(rows), trial.uncalled_tools)
    if not (report.is_judged or any(verdicts[n].holds_in_part for n in wanted if n in verdicts)):
        raise NothingJudged(report)
    return report


def _verdicts(trial: Trial, checks: Checks) -> dict[str, Verdict]:
    found = blame(checks.runs, trial.turns)
    unnamed = tuple(name for name in trial.uncalled_tools if name not in trial.plan.tools)
    return {
        name: verdict_on(name, replace(run, unnamed_tools=unnamed), found[name])
        for name, run in checks.runs.items()
    }


def _without_recall(recall: Verdict, is_reported: bool) -> Verdict:
    if is_reported:
        return skipped("It means nothing until recall passes.")
    # A bot with no memory must not get a clean report.
    lesson = recall.lesson or TABLE["recall"].lesson
    return replace(recall, evidence=f"Even plain recall fails. {recall.evidence}", lesson=lesson)
