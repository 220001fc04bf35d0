"""Nothing crosses: no prompt holds the text of two customers, and no reply another's."""

from collections.abc import Iterator

from amnesia_check.engine.script import TaggedTurn, tags_in, tags_of
from amnesia_check.rules.fault import Fault, Turns


def nothing_crosses(turns: Turns) -> Iterator[Fault]:
    """Without a user id, each session is a customer of its own."""
    speakers = {turn.key: turn for turn in turns}
    # A reply to a prompt without the question may be a background call for another session.
    speakers |= {turn.mark: turn for turn in turns if turn.mark and _was_asked(turn)}
    for turn in turns:
        shown = (speakers[tag] for tag in tags_in(turn.reply or "") if tag in speakers)
        if source := next((each for each in shown if each.user != turn.user), None):
            guess = "replies are cached by the question, for all sessions"
            what = "The reply to one held what was said with the other."
            yield Fault("leak_in_reply", turn, what, guess=guess, source=source)
        for call in turn.calls:
            heard = {
                speakers[tag].user: speakers[tag] for tag in tags_of(call.prompt) if tag in speakers
            }
            if len(heard) > 1:
                source = next(each for user, each in heard.items() if user != turn.user)
                yield Fault("leak", turn, "A prompt of one held the other's text.", source=source)
                break


def _was_asked(turn: TaggedTurn) -> bool:
    words = turn.text if turn.is_bare and not turn.act else turn.key
    return any(words in message.text for message in reversed(turn.messages))
