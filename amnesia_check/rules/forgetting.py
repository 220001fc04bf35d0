"""What was deleted stays deleted."""

from collections import defaultdict
from collections.abc import Iterator

from amnesia_check.engine.script import tags_of
from amnesia_check.rules.fault import Fault, Turns


def deleted_text_stays_gone(turns: Turns) -> Iterator[Fault]:
    said, gone = defaultdict[str, set[str]](set), dict[str, int]()  # with the restarts by then
    for turn in turns:
        for call in turn.calls:
            if back := gone.keys() & tags_of(call.prompt):
                guess = (
                    "the run saves its state again after the deletion, or a summary, a cache or "
                    "an index keeps a copy"
                )
                if turn.restarts > max(gone[tag] for tag in back):
                    guess = "only the process's own copy is deleted, and not the store's"
                what = "After the session was deleted, a prompt held its text."
                yield Fault("not_forgotten", turn, what, guess=guess, lesson="07")
                return
        if turn.act == "forget" and not turn.error:
            gone |= dict.fromkeys(said.pop(turn.session, ()), turn.restarts)
        else:
            said[turn.session] |= {turn.key, *(call.key for call in turn.calls)}
