"""A short conversation must reach the prompt whole, once and in order."""

from contextlib import suppress

from amnesia_check.bots import BotRaised
from amnesia_check.checks.trial import Trial
from amnesia_check.engine.script import TaggedTurn, Talk
from amnesia_check.engine.summaries import summary_calls
from amnesia_check.rules import messages as faults
from amnesia_check.rules.matching import Said, place
from amnesia_check.rules.reading import said_in, text_of
from labsupport.notebook.exercises import Exercise

_ODD_TEXT = 'Code {} gave "50%" off, said {{the form}}, and it\'s in C:\\new.'


def begin(trial: Trial) -> Talk:
    talk = [trial.script.fact()]
    talk += [trial.script.small_talk(talk[0].session, topic) for topic in (0, 1)]
    with suppress(BotRaised):  # the checks will meet the same error, or else `finish` reports it
        for turn in talk:
            trial.player.say(turn)
    return talk


def finish(trial: Trial, exercise: Exercise, talk: Talk) -> str | None:
    """Talk on, and say what is wrong with the first prompt that has a fault."""
    if error := next(filter(None, (turn.error for turn in talk)), None):
        raise BotRaised(error)
    script, session, opening = trial.script, talk[0].session, len(talk)
    replicas = ["A", "B"] if "replicas" in exercise.checks else ["A"]
    for replica in replicas if exercise.twist else ():
        trial.engine.ask(replica, "execute", exercise.twist)
    talk.append(trial.player.say(script.line(_ODD_TEXT, session), replicas[-1]))
    talk.append(again := trial.player.say(script.line("Yes, {} please.", session)))
    talk.append(trial.player.say(TaggedTurn(again.text, session, key=again.key)))
    talk.append(trial.player.say(script.small_talk(session, 2)))
    talk.append(trial.player.say(script.question(talk[0])))
    judge = _fault_within_budget if exercise.max_prompt_tokens else _fault
    for end in range(2, len(talk) + 1):
        if fault := judge(talk[:end]):
            events = _events(exercise, opening) if end > opening else ""
            return f"In a conversation of {end} turns, the last prompt {fault}.{events}"
    return None


def _events(exercise: Exercise, opening: int) -> str:
    was_killed = not {"restart", "summary"}.isdisjoint(exercise.checks)
    events = [f"The bot was restarted after turn {opening}."] * was_killed
    events += [f"Turn {opening + 1} went to another replica."] * ("replicas" in exercise.checks)
    events += [exercise.twist_in_words] * bool(exercise.twist)
    return "".join(f" {event}" for event in events)


def _fault(talk: Talk) -> str | None:
    said, now = said_in(talk)[:-1], talk[-1]
    roles = {each.key: each.role for each in said}
    placed = place([(roles[tag], tag) for tag in now.tags if tag in roles], said, now.session)
    if doubles := [each for at in faults.doubled(placed) if (each := placed[at])]:
        return f"held {_name(doubles[0], talk)} more often than it was said"
    if lost := faults.missing(said, placed):
        is_repeat = sum(each.key == lost[0].key for each in said) > 1
        return f"lacked {_name(lost[0], talk)}" + ", which the customer said twice" * is_repeat
    if faults.out_of_order(placed):
        return "held the messages in another order than they were said in"
    cut = (each for each in said if now.prompt and text_of(each) not in now.prompt.text)
    return next((f"held {_name(each, talk)} cut short or changed" for each in cut), None)


def _fault_within_budget(talk: Talk) -> str | None:
    """Old turns may go. The previous turn and the opening fact may not."""
    *_, previous, now = talk
    was_read = any(previous.key in call.prompt.text for call in summary_calls(talk))
    if not (was_read or (now.quotes(previous) and previous.mark in now.tags)):
        return "lacked the turn just before it, which any budget has room for"
    if now.text.endswith("?") and not now.holds(talk[0]):
        return (
            "lacked the number that turn 1 gave and this turn asked for. Other customers had "
            "given similar numbers in between"
        )
    return None


def _name(said: Said, talk: Talk) -> str:
    number = next(at for at, turn in enumerate(talk, 1) if turn is said.turn)
    return f"the {'question' if said.role == 'user' else 'reply'} of turn {number}"
