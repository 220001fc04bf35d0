"""The history in a prompt is well formed: in order, with its speakers and replies, as messages."""

from collections.abc import Iterator

from amnesia_check.engine.script import TAG, Talk
from amnesia_check.rules import messages
from amnesia_check.rules.fault import Fault, Turns
from amnesia_check.rules.reading import Reading, first_in_each_talk, persists, said_in

# For each fault: what the prompt did, the likely cause, and the lesson.
_KINDS = {
    "repr_of_messages": (
        "held a Python repr of messages",
        "message objects are formatted into a string, as with return_messages=True and a string "
        "prompt",
        "05",
    ),
    "missing_reply": (
        "held the previous question, but not the bot's reply to it",
        "replies are never saved, as when a node returns them under a misspelt key, or filtered "
        "out",
        "06",
    ),
    "wrong_speaker": (
        "gave a message to the wrong speaker",
        "roles are lost or swapped on the way through the store",
        "05",
    ),
    "out_of_order": (
        "held messages out of order",
        "the store returns them newest first or unsorted, or the history follows the question",
        "05",
    ),
}


def history_is_well_formed(turns: Turns) -> Iterator[Fault]:
    yield from first_in_each_talk(turns, _fault_in)
    if talk := persists(turns, _lacks_reply):
        yield _fault("missing_reply", talk)
    if talk := persists(turns, _pasted_out_of_order):
        yield _fault("out_of_order", talk)


def _fault(name: str, talk: Talk) -> Fault:
    what, guess, lesson = _KINDS[name]
    what = f"The prompt of turn {len(talk)} {what}."
    return Fault(name, talk[-1], what, guess=guess, lesson=lesson)


def _fault_in(reading: Reading) -> Fault | None:
    talk, placed = reading.talk, reading.placed
    if messages.has_repr(reading.messages, TAG.search):
        return _fault("repr_of_messages", talk)
    # Only the previous turn counts: a bot may pin an old question without its reply.
    questions = {each.turn for each in placed if each and each.role == "user"}
    if reading.is_plain and talk[1:] and talk[-2] in questions and _lacks_reply(talk):
        return _fault("missing_reply", talk)
    if messages.wrong_speaker(reading.messages, placed):
        return _fault("wrong_speaker", talk)
    return _fault("out_of_order", talk) if messages.out_of_order(placed) else None


def _lacks_reply(talk: Talk) -> bool:
    *_, previous, now = talk
    return now.quotes(previous) and not any(call.key in now.tags for call in previous.calls)


def _pasted_out_of_order(talk: Talk) -> bool:
    """Notes may stand anywhere, so the newest messages need only be in order somewhere."""
    said, seen = [each.key for each in said_in(talk[:-1])], talk[-1].tags
    newest = said if all(map(talk[-1].quotes, talk)) else said[-4:]
    rest = iter(seen)
    return not all(tag in rest for tag in newest if tag in seen)
