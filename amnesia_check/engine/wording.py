"""The turn that a step stands for: its words, and what the model is to do in it."""

from amnesia_check.engine import steps as do
from amnesia_check.engine.script import Script, TaggedTurn, Talk, lengthened
from amnesia_check.engine.tool_turns import is_waiting
from amnesia_check.engine.troubles import OTHER_TEXT, SENSITIVE

_IN_THE_MESSAGE = ("empty_message", "blocked_message", "paste")


def worded(
    line: do.Line, session: str, talk: Talk, script: Script, options: do.Options
) -> TaggedTurn:
    match line:
        case do.Tell(about, ending, reply_ending):
            turn = script.fact(session, about)
            turn.text = _troubled(f"{turn.text} {ending}".strip(), line.trouble, options)
            turn.ending, turn.reply_ending = ending, reply_ending
            turn.met_trouble = line.trouble in _IN_THE_MESSAGE
            turn.met_trouble |= line.trouble == OTHER_TEXT and is_waiting(talk, options)
        case do.Ask(about, reworded):
            turn = script.question_about(about, session, reworded)
            facts = {each.about: each for each in talk if _was_taken(each, talk)}
            turn.asks = tuple(facts[each] for each in about if each in facts)
        case do.SmallTalk(_, tokens, fails_on):
            turn = script.small_talk(session, len(talk), tokens)
            turn.fails_on = fails_on
        case do.Say(text):
            turn = script.bare(text, session)
        case do.UseTool(name, beside):
            turn = script.fact(session, "parcel")
            turn.tools, turn.beside_tool = (name,), beside
            turn.after = "two_calls" * (beside not in ("", name))
        case do.Answer(approves, twice):
            turn = script.bare("yes" if approves else "no", session)
            turn.act, turn.after = turn.text, "two_yeses" * twice
        case do.Retry(late):
            turn = _retry([each for each in talk if each.tools or not late][-1], script)
            assert turn.repeats
            turn.has_request_id = options.has_request_ids
            turn.repeats.may_recur |= late or not options.has_request_ids
            turn.after = "retry" * (late or not talk[-1].trouble)
        case do.Forget():
            turn = script.bare(options.forget_text, session)
            turn.act = "forget"
        case _:
            raise TypeError(f"{line} is no step.")
    turn.trouble = line.trouble
    return turn


def _troubled(text: str, trouble: str, options: do.Options) -> str:
    if trouble == "paste":  # with the fact at both ends, whichever the bot keeps
        return f"{lengthened(text, options.context_tokens * 11 // 10)} {text}"
    return {"empty_message": "", "blocked_message": f"{text} {SENSITIVE}"}.get(trouble, text)


def _was_taken(told: TaggedTurn, talk: Talk) -> bool:
    """A bot need not keep what it has refused or failed on, unless a retry then worked."""
    if not told.after:
        return True
    if told.trouble in _IN_THE_MESSAGE:
        return False
    attempts = (turn for turn in talk if told in (turn, turn.repeats))
    return any(turn.stopped or (turn.is_answered and turn.returned_calls) for turn in attempts)


def _retry(last: TaggedTurn, script: Script) -> TaggedTurn:
    first = last.repeats or last
    turn = script.bare(first.text, first.session)
    turn.repeats, turn.request, turn.act = first, first.request, first.act
    turn.tools, turn.beside_tool = first.tools, first.beside_tool
    return turn
