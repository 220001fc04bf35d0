"""The check `forget`: a session is deleted, wherever a copy of it may be left."""

from collections.abc import Iterator

from amnesia_check.checks.scenario import FORGETS, Scenario, listed
from amnesia_check.checks.verdict import Run, Verdict, passed, skipped
from amnesia_check.engine.long_turns import Summarised, said_tokens
from amnesia_check.engine.script import talks_in
from amnesia_check.engine.steps import Ask, Forget, Restart, Tell
from amnesia_check.engine.summaries import summary_calls

TURNS_TO_A_SUMMARY = 6


def next_summary(summary: Run, session: str = "{ana}") -> Summarised:
    """Turns that soon bring on a summary, going by what the `summary` check has seen."""
    talk = talks_in(summary.turns)[0]
    first = summary_calls(talk)[0]
    said = said_tokens(talk[: next(at for at, t in enumerate(talk, 1) if first in t.calls)])
    longest = max(turn.size for turn in talk if turn.is_answered)
    return Summarised(min(said // TURNS_TO_A_SUMMARY, longest), session=session)


def scenarios(run: Run) -> Iterator[Scenario]:
    if FORGETS not in run.traits:
        return
    yield Scenario([Tell(), Tell(session="{ben}"), Forget(), Ask(), Ask(session="{ben}")])
    longer = [Tell(session="{tag}"), Tell(session="{tag}2"), Forget(session="{tag}")]
    yield Scenario([*longer, Ask(session="{tag}2")], may_raise=True)
    if run.has_passed("summary"):
        yield Scenario([Tell(), next_summary(run.earlier["summary"]), Forget(), Ask()])
    if run.has_passed("replicas"):
        yield Scenario([Tell(), Tell("ticket", replica="B"), Forget(), Ask(replica="B")])
    else:
        yield Scenario([Tell(), Forget(), Restart(), Ask()], needs="restart")


def outcome(run: Run) -> Verdict:
    if not run.plays:
        advice = "If a message or a route does it, give --forget."
        return skipped("The bot's file has no function forget(session_id).", advice=advice)
    steps = [step for scenario in run.plays for step in scenario.steps]
    also = ["after a summary"] * any(isinstance(step, Summarised) for step in steps)
    also += ["in another process"] * (Ask(replica="B") in steps)
    also += ["after a restart"] * (Restart() in steps)
    where = f", also {listed(also)}" * bool(also)
    return passed(f"No prompt held a deleted session's text{where}. Other sessions kept theirs.")
