"""A bot in production may refuse an odd session id. In an exercise, every id gets a history."""

from amnesia_check.checks.odd_ids import OVERLAPPING, SIMILAR_IDS
from amnesia_check.checks.trial import Trial
from amnesia_check.checks.verdict import Run, Verdict, failed

_ADVICE = (
    "An id can be long, and can hold any character, such as the slash of `12/3`. Where it names a "
    "file, use a hash of the whole id."
)


def check(trial: Trial, isolation: Run) -> Verdict | None:
    """Goes on from the turns that `isolation` took."""
    say, script = trial.player.say, trial.script
    odd = [(s, turn) for s in (*SIMILAR_IDS, OVERLAPPING) for turn in isolation.plays[s].turns]
    for scenario, turn in odd:
        if turn.error:
            advice = _ADVICE * (scenario is not OVERLAPPING)
            return failed(f"{scenario.story} The bot raised {turn.error}", advice)
    for scenario, told in {turn.session: (s, turn) for s, turn in odd if turn.about}.values():
        if say(script.question(told)).holds(told):
            continue
        # A later check may have lost it in a way that this exercise allows.
        before = say(script.fact(told.session, "ticket"))
        if not say(script.question(before)).holds(before):
            return failed(f"{scenario.story} One of them kept no history.", _ADVICE)
    return None
