"""Is an earlier turn in the prompt after the process is killed?"""

from labsupport.checks.forgetting import contents, forgot
from labsupport.checks.report import Verdict, passed
from labsupport.checks.trial import Trial


def check(trial: Trial) -> Verdict:
    told = trial.say(trial.script.fact())
    trial.engine.restart()
    asked = trial.say(trial.script.question(told))
    if asked.holds(told):
        return passed("After a kill and a new start, the prompt held the earlier turn.")
    evidence = (
        "Turn 1 gave a locker number. The process was killed and started again, and turn 2 asked "
        f"for it. {contents(asked)}"
    )
    guess = "the history, or its summary, lives in the process and not in a store that outlives it"
    return forgot(trial, told, asked, evidence, guess)
