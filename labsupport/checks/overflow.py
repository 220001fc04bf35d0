"""When a conversation outgrows the model's context, does the bot still answer a short turn?"""

from labsupport.checks.long_turns import SHORT_TURNS, LongTurns, is_answered
from labsupport.checks.report import Verdict, crashed, failed, likely, passed, skipped
from labsupport.checks.script import TaggedTurn
from labsupport.checks.trial import Trial


def check(trial: Trial) -> Verdict:
    if not (talk := trial.outgrown):
        talk = LongTurns(trial)
        talk.go_on()
    if talk.is_stuck:
        return _unanswered(trial, talk, talk.turns[-1])
    is_unbounded, context = talk.holds_every_turn(), f"{talk.context:,} tokens"
    told = talk.say(trial.script.fact(talk.turns[0].session, "ticket"))
    asked = talk.say(trial.script.question(told))
    for turn in (turn for turn in (told, asked) if not is_answered(turn)):
        return _unanswered(trial, talk, turn)
    if not asked.holds(told):
        return failed(
            f"After a conversation of long turns, with a context of {context}, the bot answered "
            "short turns. But the prompt of one lacked the turn just before it.",
            likely("a prompt that is too long is sent again with no history, or with the oldest"),
        )
    if is_unbounded:
        return skipped(
            f"The bot takes only short turns, and {len(talk.turns)} of them did not fill "
            f"{context}. Its prompt still held them all. Try a lower --context-tokens."
        )
    how = f"A conversation of long turns outgrew {context}"
    if talk.said_tokens <= talk.context:
        how = f"The bot takes only short turns, and kept {len(talk.turns)} of them within {context}"
    refused = any(turn.answer and turn.answer.refusal for turn in talk.turns)
    remark = " On the way, the model refused a long turn." * refused
    return passed(f"{how}. The bot then answered a short turn, and remembered it.{remark}")


def _unanswered(trial: Trial, talk: LongTurns, turn: TaggedTurn) -> Verdict:
    if any(call.refusal for call in turn.calls):
        advice = " For a larger model, give --context-tokens." * (not trial.plan.is_exercise)
        return failed(
            f"A conversation of long turns outgrew the model's context of {talk.context:,} tokens. "
            f"The model then refused even a short turn.{advice}",
            "Nothing keeps the prompt within the context, so this session can never work again. "
            "Trim or summarise by tokens.",
        )
    if turn.error and not talk.turns[SHORT_TURNS + 1 :]:  # no turn was long yet
        return crashed(trial.steady(turn.error))
    what = f"raised {trial.steady(turn.error)}" if turn.error else "never called the model."
    return failed(
        f"After a conversation of long turns, even a short turn {what}",
        likely("the history has passed a limit of the bot's own, and nothing shortens it"),
    )
