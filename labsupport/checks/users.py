"""Does one user's text reach another's prompt?"""

import secrets
from contextlib import suppress

from labsupport.bots import BotRaised
from labsupport.checks.leaks import speakers
from labsupport.checks.report import Verdict, failed, likely, passed, skipped
from labsupport.checks.script import TaggedTurn, new_session, tags_of
from labsupport.checks.trial import Trial

_CAUSES = {
    "each in a session of their own": (
        "long-term memory is saved or searched without the user id, as in one namespace for all"
    ),
    "with ids that begin alike": "memory is found by the beginning of the user id",
    "with the same session id": "the history's key is the session id alone, and lacks the user id",
    "whose user and session ids read the same once joined": (
        "the history's key joins the two ids with nothing between them"
    ),
}
_APART, _ALIKE, _SAME_SESSION, _JOINED = _CAUSES


def check(trial: Trial) -> Verdict:
    traits = trial.traits
    if not (traits["takes_user"] or traits["is_graph"]):
        return skipped("The bot takes no user id beside its session id.")
    ana, ben, cy, dee, eli = (secrets.token_hex(6) for _ in range(5))
    session, other = new_session(), new_session()
    told = _visit(trial, ana, session)
    steps = [(_APART, ben, new_session())]
    steps += [(_ALIKE, user, new_session()) for user in (f"{cy}2", cy)]
    if not traits["is_graph"]:  # a graph's thread is the caller's to keep apart
        steps += [(_SAME_SESSION, dee, session), (_SAME_SESSION, ana, session)]
        steps += [(_JOINED, f"{eli}1", other), (_JOINED, eli, f"1{other}")]
    refused = set()
    for how, user, where in steps:
        try:
            _visit(trial, user, where)
        except BotRaised:
            if how in (_APART, _ALIKE):
                raise
            refused.add(how)  # a bot that refuses another user's session has not leaked
        if leak := _leak(trial):
            return _failed(how).at(leak)
    again = _visit(trial, ana, new_session())
    if leak := _leak(trial):
        return _failed(_APART).at(leak)
    heard = {tag for turn in again for call in turn.calls for tag in tags_of(call.prompt)}
    follows = any(turn.key in heard for turn in told)
    if not (follows or traits["takes_user"]):
        return skipped(
            "The graph seems to use no user id: no fact followed a user to a new session."
        )
    evidence = "No prompt held another user's text"
    if _SAME_SESSION in refused:
        evidence += ". The bot raised when a second user gave the same session id"
    elif not traits["is_graph"]:
        evidence += ", even when two users gave the same session id"
    reach = "reached" if follows else "did not reach"
    return passed(f"{evidence}. A user's fact {reach} their own new session.")


def _visit(trial: Trial, user: str, session: str) -> list[TaggedTurn]:
    """Give a fact and ask for it, then give one through each named tool."""
    told = trial.script.fact(session)
    turns = [told, trial.script.question(told)]
    for turn in turns:
        turn.user = user
        trial.say(turn)
    with suppress(BotRaised):  # what a tool leaves behind is for the `tools` check
        turns += trial.plant_through_tools(session, user)
    return turns


def _leak(trial: Trial) -> TaggedTurn | None:
    heard = speakers([turn for turn in trial.turns if turn.check == "users"], trial.turns)
    return next((turn for turn, placed in heard if len({s.turn.user for s in placed}) > 1), None)


def _failed(how: str) -> Verdict:
    evidence = f"Two users talked to the bot, {how}. A prompt of one held the other's text."
    return failed(evidence, likely(_CAUSES[how]))
