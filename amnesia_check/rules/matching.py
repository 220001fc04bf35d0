"""Say which of the messages that were said each message of a prompt or a store is."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from amnesia_check.engine.transcript import Turn

Key = tuple[str, str]  # a role, and the text or tag by which a message is known
_ORDER = attrgetter("order")


@dataclass(eq=False, slots=True)
class Said:
    turn: Turn
    role: str  # user or assistant
    key: str
    order: int


Placed = Sequence[Said | None]  # one for each message; None where nobody said it


def place(seen: Sequence[Key], said: Sequence[Said], session: str) -> Placed:
    """Match the messages of a session's prompt or store with `said`, which is in order.

    The same words can be said twice, and by two customers. Each copy goes to its own speaker while
    there is one, and a copy beyond that is placed on the same `Said` again.
    """
    speakers: dict[Key, list[Said]] = defaultdict(list)
    for each in said:
        speakers[each.role, each.key].append(each)
    roles = {each.key: each.role for each in said}
    keys = [key if key in speakers else (roles.get(key[1], key[0]), key[1]) for key in seen]
    placed: list[Said | None] = [None] * len(keys)
    pools = _question_pools(keys, speakers, session)
    before, last_used = len(said), {}
    for at in reversed(range(len(keys))):
        if (key := keys[at]) in pools:
            if pool := pools[key]:
                last_used[key] = pool.pop(bisect_left(pool, before, key=_ORDER) - 1)
            placed[at], before = last_used[key], last_used[key].order
    _place_replies(keys, speakers, placed, session)
    return placed


def _question_pools(
    keys: list[Key], speakers: dict[Key, list[Said]], session: str
) -> dict[Key, list[Said]]:
    """For each question, the occasions that its copies may stand for, oldest first."""
    copies = Counter(key for key in keys if key[0] == "user" and key in speakers)
    own = {key: [s for s in speakers[key] if s.turn.session == session] for key in copies}
    present = {s.turn.session for key in copies if not own[key] for s in speakers[key]}
    # A bot that doubles messages has surplus copies without having leaked any.
    doubles = any(count > len(speakers[key]) for key, count in copies.items())
    for key, count in copies.items():
        if (surplus := count - len(own[key])) > 0 and (present or not doubles):
            others = [s for s in speakers[key] if s.turn.session != session]
            others.sort(key=lambda s: (s.turn.session in present, same_customer(s.turn, session)))
            own[key] = sorted([*own[key], *others[-surplus:]], key=_ORDER)
    return own


def _place_replies(
    keys: list[Key], speakers: dict[Key, list[Said]], placed: list[Said | None], session: str
) -> None:
    """Replies repeat ("Got it."), so a reply goes with the question before it where it can."""
    replies = {s.turn: s for key, group in speakers.items() if key[0] != "user" for s in group}
    strays, asked_at = [], None
    for at, key in enumerate(keys):
        if key[0] == "user":
            asked_at = at
        elif key in speakers:
            question = None if asked_at is None else placed[asked_at]
            if question and (reply := replies.get(question.turn)) and reply.key == key[1]:
                placed[at] = reply
            elif question or asked_at is None or len(speakers[key]) == 1:
                strays.append(at)
            asked_at = None
    taken = set(placed)
    asked = {each.turn for each in placed if each}
    for at in reversed(strays):
        ours = [s for s in speakers[keys[at]] if s.turn.session == session] or speakers[keys[at]]
        free = [s for s in ours if s not in taken]
        after = next((each.order for each in placed[at:] if each), ours[-1].order + 1)
        fitting = [s for s in free if s.turn in asked] or [s for s in free if s.order < after]
        placed[at] = (fitting or free or ours)[-1]
        taken.add(placed[at])


def same_customer(turn: Turn, session: str) -> bool:
    """Ids of the form customer/conversation that begin alike have one customer."""
    customer, slash, _ = session.partition("/")
    return turn.session == session or bool(slash) and turn.session.startswith(customer + slash)
