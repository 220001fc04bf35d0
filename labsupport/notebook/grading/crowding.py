"""A search must find a customer's fact, however much nearer other customers' notes are."""

from dataclasses import replace

from amnesia_check.checks.trial import Trial
from amnesia_check.checks.verdict import Verdict, failed
from amnesia_check.engine.steps import Ask, SmallTalk, Tell
from amnesia_check.rules.keeping import facts_are_kept

# A bot that filters after its search would have to fetch more results than this to pass.
OTHER_CUSTOMERS = 60
# After this many turns, a window of the newest messages no longer holds the fact.
SMALL_TALK = 12


def check(trial: Trial) -> Verdict | None:
    asks = Ask(("parcel",))
    # The same question shares more words with hers than her own fact does.
    crowd = [replace(asks, session=f"{{other{number}}}") for number in range(OTHER_CUSTOMERS)]
    steps = [Tell("parcel"), SmallTalk(SMALL_TALK), *crowd, asks]
    if not any(facts_are_kept(trial.player.turns_of(steps))):
        return None
    return failed(
        "A customer asked for the number that she had given, and the prompt lacked it. Other "
        f"customers had just asked the same question {OTHER_CUSTOMERS} times.",
        "Their notes took every place in the search's results. Filter inside the query.",
    )
