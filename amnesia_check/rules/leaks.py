"""Nothing crosses: no prompt holds the text of two customers."""

from collections.abc import Iterator

from amnesia_check.engine.script import TaggedTurn, tags_of
from amnesia_check.rules.fault import Fault, Turns


def nothing_crosses(turns: Turns) -> Iterator[Fault]:
    """Without a user id, each session is a customer of its own."""
    speakers = {turn.key: turn for turn in turns}
    # A reply to a prompt without the question may be a background call for another session.
    speakers |= {turn.mark: turn for turn in turns if turn.mark and _was_asked(turn)}
    for turn in turns:
        for call in turn.calls:
            heard = {
                speakers[tag].user: speakers[tag] for tag in tags_of(call.prompt) if tag in speakers
            }
            if len(heard) > 1:
                source = next(each for user, each in heard.items() if user != turn.user)
                yield Fault("leak", turn, "A prompt of one held the other's text.", source=source)
                break


def _was_asked(turn: TaggedTurn) -> bool:
    return any(turn.key in message.text for message in reversed(turn.messages))
