"""A bot in production may refuse an odd session id. In an exercise, every id gets a history."""

from labsupport.checks.isolation import OVERLAP
from labsupport.checks.report import Verdict, failed
from labsupport.checks.trial import Trial

_ADVICE = (
    "An id can be long, and can hold any character, such as the slash of `12/3`. Where it names a "
    "file, use a hash of the whole id."
)


def check(trial: Trial) -> Verdict | None:
    """Goes on from the turns that `isolation` took."""
    odd = [turn for turn in trial.turns if turn.oddity]
    for turn in (turn for turn in odd if turn.error):
        error = trial.steady(turn.error or "")
        advice = _ADVICE * (turn.oddity != OVERLAP)
        return failed(f"The grader tried {turn.oddity}, and the bot raised {error}", advice)
    for told in {turn.session: turn for turn in odd}.values():
        if trial.say(trial.script.question(told)).holds(told):
            continue
        # A later check may have lost it in a way that this exercise allows.
        before = trial.say(trial.script.fact(told.session, "ticket"))
        if not trial.say(trial.script.question(before)).holds(before):
            return failed(f"The grader tried {told.oddity}, and one kept no history.", _ADVICE)
    return None
