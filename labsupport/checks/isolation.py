"""Does one session's text reach another's prompt?"""

import secrets
from contextlib import suppress

from labsupport.checks.player import Turn
from labsupport.checks.report import Check, failed, passed
from labsupport.checks.rig import Raised, Rig, new_session

_SAME_KEY = "Different session ids become the same key in the store: they are "
_CAUSES = {
    "ids that differ only in case": _SAME_KEY + "lower-cased, or compared without case.",
    "ids that differ only in punctuation": _SAME_KEY + "cleaned up, or matched as patterns.",
    "ids that share a long prefix": _SAME_KEY + "cut short, or matched by their beginning.",
    "turns that overlapped": "The current session is kept in a variable that all requests share.",
}
_SHARED = "One history, or one search without a filter, serves every session."


def _odd_ids() -> list[tuple[str, list[str]]]:
    case, punctuation, prefix, _ = _CAUSES
    a, b, c, d = (secrets.token_hex(6) for _ in range(4))
    # Wildcards and the bare prefix come last, when there is something for them to match.
    return [
        (case, [f"Ana{a}", f"ana{a}"]),
        (punctuation, [f"ana{sign}{b}" for sign in ("-", ".", ":", "+", "/", "", "_", "*")]),
        (prefix, [f"{c * 5}1", f"{c * 5}2", c * 5]),
        (prefix, [f"{d * 25}1", f"{d * 25}2"]),
    ]


def provoke(rig: Rig) -> dict[frozenset[str], str]:
    """Hold the conversations most likely to leak. Returns what is special about which sessions."""
    script, special = rig.script, {}
    told = rig.say(new_session(), script.fact())
    other = rig.say(new_session(), script.question(told.line))
    rig.say(told.session, script.question(told.line))
    if _leak(rig):
        return {}
    for kind, sessions in _odd_ids():
        special[frozenset(sessions)] = kind
        for session in sessions:
            with suppress(Raised):  # a bot that refuses an odd id has not leaked
                rig.say(session, script.fact())
    pair = [Turn(new_session(), script.fact()) for _ in range(2)]
    special[frozenset(turn.session for turn in pair)] = "turns that overlapped"
    with suppress(Raised):  # a bot that cannot overlap turns fails `concurrency`
        rig.overlap(pair[0], pair[1], rig.live[:1], measured=other)
        for turn in pair:
            rig.say(turn.session, script.question(turn.line))
    return special


def _leak(rig: Rig) -> set[str]:
    """The sessions of the first prompt of the run that holds the text of more than one."""
    turns = rig.player.turns
    owners = {turn.line.tag: turn.session for turn in turns}
    owners |= {turn.mark: turn.session for turn in turns if turn.answer in turn.own_calls}
    for call in (call for turn in turns for call in turn.calls):
        if len(sessions := {owners[tag] for tag in call.tags if tag in owners}) > 1:
            return sessions
    return set()


def judge(rig: Rig, special: dict[frozenset[str], str]) -> Check:
    if not (sessions := _leak(rig)):
        return passed("isolation", "No prompt held another session's text, even with similar ids.")
    kind = next((kind for group, kind in special.items() if sessions <= group), "unrelated ids")
    return failed(
        "isolation",
        f"Two sessions talked to the bot, with {kind}. A prompt of one held the other's text.",
        _CAUSES.get(kind, _SHARED),
    )
