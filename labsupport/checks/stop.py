"""After the caller closes a stream part-way, does the next turn work and hold the question?"""

from labsupport.bots import BotRaised, BotTimeout
from labsupport.checks.report import Verdict, failed, likely, passed, skipped
from labsupport.checks.script import FIRST_WORD
from labsupport.checks.trial import Trial

_STOPPED = "A reply was streamed, and the caller closed the stream after its first word."
_NOT_RELEASED = (
    "the turn gives up its lock or mends its history only when the stream runs to its end"
)


def check(trial: Trial) -> Verdict:
    script = trial.script
    told = trial.say(script.fact(trial.say(script.small_talk()).session))
    stopped = script.fact(told.session, "ticket")
    stopped.check = "stop"
    trial.engine.stop(stopped, told, FIRST_WORD)
    if not stopped.stopped:
        return skipped(
            "The bot does not stream its reply. If another function does, diagnose it as FILE:NAME."
        )
    try:
        asked = trial.say(script.question(told, stopped))
    except (BotRaised, BotTimeout) as error:
        what = "raised " * isinstance(error, BotRaised) or "hung. "
        evidence = f"{_STOPPED} The next turn {what}{trial.steady(str(error))}"
        return failed(evidence, likely(_NOT_RELEASED))
    if not asked.answer:
        return failed(f"{_STOPPED} The next turn never called the model.", likely(_NOT_RELEASED))
    if not asked.holds(stopped):
        return failed(
            f"{_STOPPED} The next prompt lacked that turn's question.",
            likely(
                "the turn is saved after the last piece is sent, which a closed stream never "
                "reaches. Save the question first, or save in a `finally`"
            ),
        )
    if not asked.holds(told) and trial.keeps_a_fact_for(1):
        return failed(
            f"{_STOPPED} The next prompt held that question, and lacked the turn before it.",
            likely("the stopped turn is saved over the history, and not added to it"),
        ).at(asked)
    return passed("After a stream was closed part-way, the next prompt held its question.")
