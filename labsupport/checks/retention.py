"""In a long conversation, are the first turn's fact and the newest turns in the prompt?"""

from labsupport.checks.forgetting import forgot, summaries
from labsupport.checks.report import Verdict, failed, passed
from labsupport.checks.script import TaggedTurn, tags_in
from labsupport.checks.table import TABLE
from labsupport.checks.trial import RUNAWAY_COPIES, Trial

_OLDEST_KEPT = (
    "a limit keeps the oldest messages in place of the newest, as LIMIT without DESC does, or the "
    "store has stopped taking new ones"
)


def check(trial: Trial) -> Verdict:
    turns, talk = trial.plan.turns, trial.long_talk
    if not trial.talk_on(turns + 1):
        return failed(
            f"The bot cannot last {turns} turns: the prompt of turn {len(talk)} already held turn "
            f"1 more than {RUNAWAY_COPIES} times.",
            "The history multiplies with each turn, and soon exceeds any model's context.",
            TABLE["duplication"].lesson,
        )
    frozen = _is_frozen(talk)
    asked = trial.say(trial.script.question(talk[0]))
    kept = f"{sum(map(asked.quotes, talk))} of the {len(talk)} earlier turns word for word"
    talk.append(asked)
    if not asked.holds(talk[0]):
        advice = " If that window is intended, --turns accepts it." * (not trial.plan.is_exercise)
        evidence = (
            f"Turn 1 gave a locker number. After {turns} more turns the prompt lacked it, and held "
            f"{kept}.{advice}"
        )
        return forgot(trial, talk[0], asked, evidence, _why_the_oldest_went(trial, talk[0]))
    talk.append(newest := trial.say(trial.script.fact(asked.session, "ticket")))
    talk.append(asked_newest := trial.say(trial.script.other_question(newest)))
    if frozen or not asked_newest.holds(newest):
        lacked = len(talk) - 1 if not asked_newest.holds(newest) else turns
        evidence = (
            f"The newest turns are the ones missing. After {turns} more turns the prompt held turn "
            f"1's fact and {kept}, but the prompt of turn {lacked + 1} lacked turn {lacked}."
        )
        return forgot(trial, talk[lacked - 1], talk[lacked], evidence, _OLDEST_KEPT)
    return passed(
        f"After {turns} more turns the prompt held turn 1's fact, and {kept}. A new fact then "
        "reached the next prompt."
    )


def _is_frozen(talk: list[TaggedTurn]) -> bool:
    """Three prompts in a row hold the same old small talk, and nothing that is newer.

    That shows a bot that is stuck at its oldest turns even if it pins each new fact.
    """
    first, *others = (set(turn.tags) - {turn.key} for turn in talk[-3:])
    has_small_talk = any(turn.key in first for turn in talk[1:-4])
    return has_small_talk and all(tags == first for tags in others)


def _why_the_oldest_went(trial: Trial, told: TaggedTurn) -> str:
    calls = summaries(trial, told.session)
    saw_it = [told.key in tags_in(call.prompt.text) for call in calls]
    if not calls:
        return "a window or a token limit drops old turns, and nothing brings them back"
    if not any(saw_it):
        return "turns are cut before the summariser reads them: it was never shown turn 1"
    if not saw_it[-1]:
        return "each summary replaces the one before: the last was not shown turn 1's fact"
    return "the summary is trimmed or never sent: the last one held the fact"
