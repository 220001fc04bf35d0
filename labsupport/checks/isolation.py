"""Does one session's text reach another's prompt?"""

import secrets
from contextlib import suppress

from labsupport.bots import BotRaised
from labsupport.checks.leaks import speakers
from labsupport.checks.report import Verdict, failed, likely, passed
from labsupport.checks.script import TaggedTurn, new_session
from labsupport.checks.trial import Trial
from labsupport.conversation import faults

_SAME_KEY = "different session ids become the same key in the store: they are "
_CAUSES = {
    "ids that differ only in case": _SAME_KEY + "lower-cased, or compared without case",
    "ids that differ only in punctuation": _SAME_KEY + "cleaned up, or matched as patterns",
    "ids that share a long prefix": _SAME_KEY + "cut short, or matched by their beginning",
    "ids that differ only in non-ASCII characters": _SAME_KEY + "stripped of those characters",
    "ids of which one is the other with a separator and more, as ana/lee is to ana": (
        "a history is found by the beginning of its key, or an id is cut at the separator"
    ),
    "ids of which one is a path to the other, as ./ana is to ana": (
        "the id is used as the name of a file"
    ),
    "facts that were given to tools": "a tool saves or searches in one place for every customer",
    "turns that overlapped": "the current session is kept in a variable that all requests share",
}
_SHARED = "one history, or one search without a filter, serves every session"
*_ODDITIES, _THROUGH_TOOLS, OVERLAP = _CAUSES


def _odd_ids() -> list[tuple[str, str]]:
    """Each with what is odd about it. No path among them leads out of the bot's folder."""
    a, b, c, d, e, f, g = (secrets.token_hex(6) for _ in range(7))
    # Wildcards and a bare prefix come last, when there is something for them to match.
    groups = [
        [f"Ana{a}", f"ana{a}"],
        [f"ana{sign}{b}" for sign in ("-", ".", ":", "+", "/", " ", "", "_", "*")],
        [f"{c * 5}1", f"{c * 5}2", c * 5, f"{d * 25}1", f"{d * 25}2"],
        [f"zo{letter}{e}" for letter in ("ë", "é", "e", "李", "王")],
        # The short id takes two turns. A long id might wrongly load the first, and the second might
        # wrongly load the long ids' turns.
        [f, *(f"{f}{sign}{n}" for n, sign in enumerate("/:-_.|#")), f],
        [g, f"./{g}", f"x/../{g}"],
    ]
    return [(oddity, each) for oddity, ids in zip(_ODDITIES, groups, strict=True) for each in ids]


def check(trial: Trial) -> Verdict:
    """Hold the conversations most likely to leak."""
    script = trial.script
    told = trial.say(script.fact())
    like = trial.say(script.question(told, session=new_session()))
    trial.say(script.question(told))
    if leak := review(trial):
        return leak
    with suppress(BotRaised):  # what a tool leaves behind is for the `tools` check
        for session in (new_session(), new_session()):
            trial.plant_through_tools(session, session)
    refused, odd_ids = set(), _odd_ids()
    for oddity, session in odd_ids:
        turn = script.fact(session)
        turn.oddity = oddity
        try:
            trial.say(turn)
        except BotRaised:  # a bot that refuses an odd id has not leaked
            refused.add(session)
    evidence = "No prompt held another session's text, even with similar ids."
    if refused:
        evidence = (
            f"No prompt held another session's text. The bot raised on {len(refused)} of "
            f"{len(set(odd_ids))} similar ids, so those were not tried."
        )
    first, second = script.fact(), script.fact()
    first.oddity = second.oddity = OVERLAP
    with suppress(BotRaised):  # a bot that cannot overlap turns fails `concurrency`
        trial.engine.overlap(first, second, like)
        for turn in (first, second):
            trial.say(script.question(turn))
        return passed(evidence)
    return passed(f"{evidence} It raised when two sessions overlapped, so that was not tried.")


def review(trial: Trial) -> Verdict | None:
    turns = [turn for turn in trial.turns if turn.check != "users"]  # those share memory by design
    for turn, placed in speakers(turns, turns):
        if faults.crossed(placed, placed[0].turn.session):
            kind = _kind(turns, {each.turn.session for each in placed})
            evidence = f"Two sessions talked to the bot, with {kind}."
            evidence += " A prompt of one held the other's text."
            return failed(evidence, likely(_CAUSES.get(kind, _SHARED))).at(turn)
    return None


def _kind(turns: list[TaggedTurn], sessions: set[str]) -> str:
    if sessions <= {turn.session for turn in turns if turn.tools}:
        return _THROUGH_TOOLS
    oddities = {turn.session: turn.oddity for turn in turns if turn.oddity}
    kinds = {oddities.get(session, "unrelated ids") for session in sessions}
    return kinds.pop() if len(kinds) == 1 else "unrelated ids"
