"""Does each of two live processes see the turns that the other served?"""

from labsupport.checks.forgetting import forgot
from labsupport.checks.report import Verdict, passed, skipped
from labsupport.checks.script import TaggedTurn
from labsupport.checks.trial import Trial


def check(trial: Trial) -> Verdict:
    trial.engine.process("B")
    *told, third = _three_turns(trial, "B")
    if all(map(third.holds, told)):
        return passed("With turns going A, B, A, the third prompt held both others.")
    # A window of one turn loses the first in a single process too. That is for `retention`.
    *told_alone, third_alone = _three_turns(trial, "A")
    alone = list(map(third_alone.holds, told_alone))
    if not any(alone):
        return skipped("Even in one process, the third prompt held no earlier turn.")
    lost = [number for number in (0, 1) if alone[number] and not third.holds(told[number])]
    if not lost:
        return passed("With turns going A, B, A, the bot kept as much as it does alone.")
    which = " and ".join(f"turn {number + 1} (said to {'AB'[number]})" for number in lost)
    evidence = f"Two live processes took turns A, B, A. The third prompt lacked {which}."
    guess = (
        "each process keeps or caches its own history, and does not read a shared store on every "
        "turn"
    )
    return forgot(trial, told[lost[0]], third, evidence, guess)


def _three_turns(trial: Trial, middle: str) -> list[TaggedTurn]:
    first = trial.say(trial.script.fact())
    second = trial.say(trial.script.fact(first.session, "ticket"), middle)
    return [first, second, trial.say(trial.script.question(first, second))]
