"""A search must find a customer's fact, however much nearer other customers' notes are."""

from labsupport.checks.report import Verdict, failed
from labsupport.checks.trial import Trial

# A bot that filters after its search would have to fetch more results than this to pass.
OTHER_CUSTOMERS = 60
# After this many turns, a window of the newest messages no longer holds the fact.
SMALL_TALK = 12


def check(trial: Trial) -> Verdict | None:
    script = trial.script
    told = trial.say(script.fact(about="parcel"))
    for topic in range(SMALL_TALK):
        trial.say(script.small_talk(told.session, topic))
    # The same question shares more words with hers than her own fact does.
    for _ in range(OTHER_CUSTOMERS):
        trial.say(script.question(script.fact(about="parcel")))
    if trial.say(script.question(told)).holds(told):
        return None
    return failed(
        "A customer asked for the number that she had given, and the prompt lacked it. Other "
        f"customers had just asked the same question {OTHER_CUSTOMERS} times.",
        "Their notes took every place in the search's results. Filter inside the query.",
    )
