"""One diagnosis from start to report."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from labsupport import tokens
from labsupport.bots import Spares
from labsupport.checks import history, isolation, remembering
from labsupport.checks.concurrency import concurrency
from labsupport.checks.plan import TIMEOUT, TURNS, Location, Plan, select
from labsupport.checks.player import Turn
from labsupport.checks.report import Check, Report, failed, skipped
from labsupport.checks.rig import Raised, Rig, new_session
from labsupport.errors import LabError

Progress = Callable[[str], object]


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
) -> Report:
    """Check the memory of the bot in FILE, FILE:NAME or package.module:NAME.

    The options are those of `labsupport diagnose`. Raises LabError when there is no verdict.
    """
    options = turns, timeout, python, cwd, redis_url, database_url, allow
    return examine(Plan(bot, select(only, skip), *options))


def _silent(step: str) -> None:
    pass


def examine(plan: Plan, spares: Spares | None = None, progress: Progress = _silent) -> Report:
    with ExitStack() as cleanup:
        progress("loading the bot")
        rig = Rig(plan, spares, cleanup)
        _first_turn(rig)
        found = _run(rig, progress)
        rig.kill_all()
    checks = tuple(found[name] for name in plan.checks)
    if all(check.status == "skip" for check in checks):
        raise LabError(f"Cannot carry out {checks[0].name}. {checks[0].evidence}")
    sizes = [tokens.count(call.prompt.text) for turn in rig.player.turns for call in turn.calls]
    return Report(rig.target.label, checks, max(sizes))


def _first_turn(rig: Rig) -> None:
    """Prove that the bot can be judged, and let the player see how it calls the model."""
    problem = f"Cannot load {rig.target.label}"
    try:
        rig.start()
        problem = f"{rig.target.label} crashed on its first turn"
        told = rig.say(new_session(), rig.script.fact())
    except Raised as error:
        raise LabError(f"{problem}: {error}") from None
    if not told.calls:
        raise LabError(
            "The bot answered, but never called the lab's model, so there is no prompt to check. "
            "It needs an OpenAI-compatible client that reads OPENAI_BASE_URL, and must not "
            "swallow that client's errors."
        )


def _run(rig: Rig, progress: Progress) -> dict[str, Check]:
    """The order keeps to three processes, and puts what may damage a store last."""
    wanted = set(rig.plan.checks)
    found: dict[str, Check] = {}
    talk: list[Turn] = []
    special: dict[frozenset[str], str] = {}

    def attempt(name: str, step: Callable[[], Check | object]) -> None:
        progress(name)
        try:
            if not rig.live:
                rig.start()
            if isinstance(result := step(), Check):
                found[name] = result
        except Raised as error:
            found[name] = _raised(name, rig.steady(str(error)))

    attempt("recall", lambda: remembering.recall(rig))
    if found["recall"].status == "fail":
        for name in wanted - {"recall", "isolation"}:
            found[name] = _without_recall(name, found["recall"], wanted)
        wanted &= {"isolation"}
    if "retention" in wanted:
        attempt("retention", lambda: remembering.retention(rig, talk))
    for name in sorted(wanted & {"duplication", "structure"}):
        attempt(name, lambda: remembering.talk_on(rig, talk, history.LENGTH))
    if "isolation" in wanted:
        attempt("isolation", lambda: special.update(isolation.provoke(rig)))
    if "concurrency" in wanted:
        attempt("concurrency", lambda: concurrency(rig, rig.live[:1]))
    if "restart" in wanted:
        attempt("restart", lambda: remembering.restart(rig))
    alone = found["concurrency"] if "concurrency" in wanted else None
    if "replicas" in wanted or (alone and alone.status == "pass"):
        attempt("replicas", lambda: remembering.replicas(rig))
    if alone and alone.status == "pass" == found["replicas"].status:
        attempt("concurrency", lambda: concurrency(rig, rig.live))
        if (both := found["concurrency"]).status == "pass":
            found["concurrency"] = replace(both, evidence=f"{alone.evidence} {both.evidence}")

    # These three read every prompt of the run. What they find outranks an error on the way.
    for name, judge in {
        "isolation": lambda: isolation.judge(rig, special),
        "duplication": lambda: history.duplication(rig, talk),
        "structure": lambda: history.structure(rig, talk),
    }.items():
        if name in wanted and ((check := judge()).status == "fail" or name not in found):
            found[name] = check
    return found


def _raised(name: str, error: str) -> Check:
    cause = "The bot's first turn worked and this one did not: see the error."
    if name == "concurrency":
        cause = "Two turns use something at once that serves only one, or only one thread."
    return failed(name, f"The bot raised {error}", cause)


def _without_recall(name: str, recall: Check, wanted: set[str]) -> Check:
    if "recall" in wanted:
        return skipped(name, "It means nothing until recall passes.")
    # Recall is not in this report, and a bot with no memory must not get a clean one.
    return replace(recall, name=name, evidence=f"Even plain recall fails. {recall.evidence}")
