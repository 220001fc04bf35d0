"""Find a prompt that holds the text of more than one session, or of more than one user."""

from collections.abc import Iterable, Iterator

from labsupport.checks.reading import said_in
from labsupport.checks.script import TaggedTurn, tags_of
from labsupport.conversation.matching import Said


def speakers(
    turns: Iterable[TaggedTurn], of: Iterable[TaggedTurn]
) -> Iterator[tuple[TaggedTurn, list[Said]]]:
    """For each model call in `turns`: its turn, and what its prompt holds of the turns in `of`."""
    # A reply to a prompt without the question may be a background call for another session.
    said = {
        each.key: each
        for each in said_in(of)
        if each.role == "user" or any(each.turn.key in m.text for m in reversed(each.turn.messages))
    }
    for turn in turns:
        for call in turn.calls:
            if placed := [said[tag] for tag in tags_of(call.prompt) if tag in said]:
                yield turn, placed
