"""Is the previous turn in the prompt?"""

from labsupport.checks.forgetting import contents, forgot
from labsupport.checks.report import Verdict, passed
from labsupport.checks.trial import Trial


def check(trial: Trial) -> Verdict:
    told = trial.say(trial.script.fact())
    asked = trial.say(trial.script.question(told))
    if asked.holds(told):
        return passed("The prompt of turn 2 held turn 1.")
    evidence = f"Turn 1 gave a locker number and turn 2 asked for it. {contents(asked)}"
    guess = (
        "the memory is built anew for each request (lesson 01), its key is not the prompt's "
        "variable (05), a graph has no reducer or a new thread each time (06), or the turn is "
        "never saved (08)"
    )
    return forgot(trial, told, asked, evidence, guess)
