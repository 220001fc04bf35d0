"""The check `effects`: each named tool meets all that could make it run again."""

from collections.abc import Iterator

from amnesia_check.checks.outcomes import why_it_never_worked, without_tools
from amnesia_check.checks.scenario import HOSTED, Scenario, listed
from amnesia_check.checks.verdict import Run, Verdict, passed, unknown
from amnesia_check.engine.steps import Answer, Retry, SmallTalk, Step, UseTool
from amnesia_check.engine.tool_turns import runs_in
from amnesia_check.engine.troubles import AFTER_THE_WORK
from amnesia_check.rules.answering import awaits_a_dead_lock
from amnesia_check.rules.effects import answered_calls, reads_as_a_refusal

_WORDS = {"tool_error": "an error", "hang_up": "a hang-up", "kill": "a kill"}


def upset(name: str, waits: bool, trouble: str) -> list[Step]:
    """A call whose trouble comes once the tool has run, which may take a yes."""
    return [UseTool(name), Answer(trouble=trouble)] if waits else [UseTool(name, trouble=trouble)]


def scenarios(run: Run) -> Iterator[Scenario]:
    waits: dict[str, bool] = {}
    for name in run.options.tools:
        yield (plain := Scenario([UseTool(name), Answer(), Retry(), SmallTalk()]))
        turns = run.plays[plain].turns
        if any(each.outcome == "worked" for each in runs_in(turns, name)):
            waits[name] = any(turn.act for turn in turns)
    for name in (name for name in waits if waits[name]):
        for no_yes in Answer(approves=False, session="{ben}"), SmallTalk(session="{ben}"):
            yield Scenario([UseTool(name), Answer(), UseTool(name, session="{ben}"), no_yes])
        for replica in "" if HOSTED in run.traits else "AB":
            twice = Answer(twice=True, also_at=replica)
            yield Scenario([UseTool(name), twice], needs="replicas" * (replica == "B"))
        for other in (other for other in waits if not waits[other]):
            yield Scenario([UseTool(name, beside=other), Answer(), SmallTalk()])
    for trouble in reversed(AFTER_THE_WORK):
        for name in waits:
            if trouble == "kill" and any(map(awaits_a_dead_lock, run.turns)):
                break  # each further one would wait for that lock too
            steps = [*upset(name, waits[name], trouble), Retry(), SmallTalk()]
            yield Scenario(steps, needs="restart" * (trouble == "kill"))


def outcome(run: Run) -> Verdict:
    if not run.options.tools:
        return without_tools(run)
    turns = run.turns
    for name in run.options.tools:
        if not any(each.outcome == "worked" for each in runs_in(turns, name)):
            return why_it_never_worked(name, run)
    for _, turn, ran in answered_calls(turns):
        if turn.act == "yes" and not turn.after and _no_is_like(ran.name, run):
            return unknown(
                f"A yes and a no both got what reads as a refusal from {ran.name}, so its approval "
                "was not tried. Diagnose a function that turns a yes into the answer that it wants."
            )
    if any(map(awaits_a_dead_lock, turns)):
        return unknown("After a kill the session stayed busy, so a retry could not be judged.")
    met = {turn.trouble for turn in turns if turn.met_trouble}
    tried, untried = ([w for t, w in _WORDS.items() if (t in met) == it] for it in (True, False))
    evidence = [f"Each tool ran once for one call, also with {listed(['a retry', *tried])}."]
    if any(turn.act == "no" for turn in turns):
        twice = ", once for two at the same time" * any(t.after == "two_yeses" for t in turns)
        evidence.append(f"An approval ran its tool once for a yes{twice}, and not for a no.")
    if untried:
        evidence.append(f"It could not be given {listed(untried, 'or')}.")
    if not run.options.has_request_ids:
        evidence.append("The bot takes no request id, so a new call for a retry was not counted.")
    return passed(" ".join(evidence))


def _no_is_like(name: str, run: Run) -> bool:
    """Whether a tool that pauses inside took neither answer for a yes."""
    answers = [(t.act, ran) for _, t, ran in answered_calls(run.turns) if ran.name == name]
    refusals = {act for act, ran in answers if reads_as_a_refusal(ran)}
    return refusals >= {"yes", "no"} and len({ran.said[:12] for _, ran in answers}) == 1
