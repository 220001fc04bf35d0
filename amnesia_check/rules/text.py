"""Words reach later prompts as they were said."""

import html
import json
from collections.abc import Iterator

from amnesia_check.engine.script import TaggedTurn, reply_marked, talks_in
from amnesia_check.engine.summaries import side_calls
from amnesia_check.rules.fault import Fault, Turns


def words_stay_whole(turns: Turns) -> Iterator[Fault]:
    """Those after a fact or its reply, in the next two prompts."""
    for talk in talks_in(turns):
        for at, told in enumerate(talk):
            parts = {
                "a question": (told.text.partition(".")[0] + ".", told.ending),
                "a reply": (f"{reply_marked(told.mark)}.", told.reply_ending),
            }
            for part, (lead, ending) in parts.items():
                for later in talk[at + 1 : at + 3] if ending else ():
                    # Text that is escaped once more at each save is whole after the first.
                    is_next = later is talk[at + 1]
                    is_due = later.holds(told) if is_next else lead in _sent(later)
                    if is_due and not _is_whole(told, later, lead, f"{lead} {ending}"):
                        what = "The next prompt held that text changed, or not at all."
                        if not is_next:
                            what = f"The prompt of turn {at + 3} held that text changed."
                        yield Fault("changed_text", later, what, lacks=part)


def _sent(turn: TaggedTurn) -> str:
    return turn.prompt.text if turn.prompt else ""


def _is_whole(told: TaggedTurn, later: TaggedTurn, lead: str, whole: str) -> bool:
    """In the later prompt, or else in that of a summariser which read it first."""
    if lead in _sent(later):
        # Escapes do no harm in a history that is pasted as JSON. They do in a message that is
        # nothing but the escaped text.
        pasted = json.dumps(whole, ensure_ascii=False)
        return any(whole in m.text or pasted in m.text != pasted for m in later.messages)
    read = [
        call.prompt.text for turn in (told, later) for call in side_calls(turn) if call.has_notes
    ]
    return any(whole in text or whole in html.unescape(text) for text in read)
