"""Is the history in a prompt well formed: in order, with its speakers and replies, as messages?"""

from labsupport.checks.reading import LENGTH, Reading, Talk, every_prompt, persists, said_in
from labsupport.checks.report import Verdict, failed, likely, passed
from labsupport.checks.script import TAG
from labsupport.checks.table import TABLE
from labsupport.checks.trial import Trial
from labsupport.conversation import faults

# What the prompt did, the likely cause, and the check whose lesson explains it.
Fault = tuple[str, str, str]
_REPR = (
    "held a Python repr of messages",
    "message objects are formatted into a string, as with return_messages=True and a string prompt",
    "structure",
)
_NO_REPLY = (
    "held the previous question, but not the bot's reply to it",
    "replies are never saved, as when a node returns them under a misspelt key, or filtered out",
    "duplication",
)
_WRONG_SPEAKER = (
    "gave a message to the wrong speaker",
    "roles are lost or swapped on the way through the store",
    "structure",
)
_DISORDER = (
    "held messages out of order",
    "the store returns them newest first or unsorted, or the history follows the question",
    "structure",
)


def check(trial: Trial) -> Verdict:
    trial.talk_on(LENGTH)
    return passed("No repr, missing reply, wrong order or stray tool result was seen.")


def review(trial: Trial) -> Verdict | None:
    for reading in every_prompt(trial):
        if fault := _fault_in(reading):
            return _failed(reading.talk, fault)
    for is_faulty, fault in ((_lacks_reply, _NO_REPLY), (_pasted_out_of_order, _DISORDER)):
        if talk := persists(trial, is_faulty):
            return _failed(talk, fault)
    return None


def _failed(talk: Talk, fault: Fault) -> Verdict:
    what, guess, lesson_of = fault
    evidence = f"The prompt of turn {len(talk)} {what}."
    return failed(evidence, likely(guess), TABLE[lesson_of].lesson).at(talk[-1])


def _fault_in(reading: Reading) -> Fault | None:
    if faults.has_repr(reading.messages, TAG.search):
        return _REPR
    if unpaired := faults.unpaired_tool_message(reading.messages):
        return f"held {unpaired}", "the history is cut between a call and its result", "retention"
    # Only the previous turn counts: a bot may pin an old question without its reply.
    if reading.talk[1:] and reading.said[-3] in reading.placed and _lacks_reply(reading.talk):
        return _NO_REPLY
    if faults.wrong_speaker(reading.messages, reading.placed):
        return _WRONG_SPEAKER
    return _DISORDER if faults.out_of_order(reading.placed) else None


def _lacks_reply(talk: Talk) -> bool:
    *_, previous, now = talk
    return now.quotes(previous) and not any(call.key in now.tags for call in previous.calls)


def _pasted_out_of_order(talk: Talk) -> bool:
    """Notes may stand anywhere, so the newest messages need only be in order somewhere."""
    said, seen = [each.key for each in said_in(talk[:-1])], talk[-1].tags
    newest = said if all(map(talk[-1].quotes, talk)) else said[-4:]
    rest = iter(seen)
    return not all(tag in rest for tag in newest if tag in seen)
