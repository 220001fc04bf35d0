"""Line up what was said, what is stored and what the model saw, and say where they part."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from labsupport.lessons.conversation import Conversation, Look, Turn
from labsupport.model.prompt import Message, role_of, unflatten

# quoted: inside another message, such as a summary. extra: there, but not said in this session.
State = Literal["kept", "quoted", "missing", "extra", "blank"]
TELLING_LENGTH = 12  # a shorter text can stand inside another by chance


@dataclass(slots=True)
class Cell:
    state: State = "blank"
    position: int = 0  # counted from 1, in the store or the prompt


@dataclass(slots=True)
class Row:
    role: str  # also "event" and "error"
    text: str
    turn: Turn | None = None
    stored: Cell = field(default_factory=Cell)
    sent: Cell = field(default_factory=Cell)
    leaked_from: str | None = None
    is_double: bool = False

    def cell(self, pane: str) -> Cell:
        return self.stored if pane == "stored" else self.sent


@dataclass
class Panes:
    rows: list[Row]
    last: Turn | None
    look: Look
    shuffled: dict[str, str]  # the panes whose order differs from what was said, and how


def line_up(chat: Conversation, session: str) -> Panes:
    said = _said(chat, session)
    last = next((row.turn for row in reversed(said) if row.turn), None)
    look = chat.looks.get(session, Look())
    others = _said_elsewhere(chat, session)
    spoken = [row for row in said if row.role in ("user", "assistant")]
    extras: dict[int, list[Row]] = defaultdict(list)
    if last and last.prompt:
        earlier = [row for row in spoken if row.turn is not last or row.role == "user"]
        _place("sent", list(last.prompt.messages), earlier, extras, others)
    if look.messages is not None:
        messages = [Message(role_of(speaker), text) for speaker, text in look.messages]
        _place("stored", messages, spoken, extras, others)
    rows = [*extras[0], *(shown for row in said for shown in (row, *extras.get(id(row), ())))]
    shuffled = {pane: how for pane in ("stored", "sent") if (how := _disorder(pane, spoken))}
    return Panes(rows, last, look, shuffled)


def _said(chat: Conversation, session: str) -> list[Row]:
    rows = []
    for event in chat.events:
        if isinstance(event, str):
            rows.append(Row("event", event))
        elif event.session == session:
            rows.append(Row("user", event.text, event))
            if event.error is not None:
                rows.append(Row("error", event.error, event))
            elif event.reply is not None:
                rows.append(Row("assistant", event.reply, event))
    return rows


def _said_elsewhere(chat: Conversation, session: str) -> dict[str, str | None]:
    """The session that each text belongs to, or None if this customer has said it in another.

    Ids of the form customer/conversation that begin alike have one customer.
    """
    others = [turn for turn in chat.turns if turn.session != session]
    customer = session.partition("/")[0] + "/"
    own = {turn.text.strip(): None for turn in others if turn.session.startswith(customer)}
    return {turn.text.strip(): turn.session for turn in others} | own


def _place(
    pane: str,
    messages: list[Message],
    spoken: list[Row],
    extras: dict[int, list[Row]],
    others: dict[str, str | None],
) -> None:
    """Fill one pane's cell of each row. What nobody said goes to `extras`, under the row before."""
    known = {row.text.strip() for row in spoken}
    messages = [
        part
        for whole in messages
        for part in ([whole] if whole.text in known else unflatten([whole]))
    ]
    matches = _match(messages, spoken)
    anchor, unplaced, owner = 0, [], None
    for index, message in enumerate(messages):
        row = matches.get(index)
        if row:
            anchor, owner = id(row), None
        else:
            calls = ", ".join(call.name for call in message.tool_calls)
            text = message.text or (f"(calls {calls})" if calls else "")
            unplaced.append(text)
            twins = (r for r in extras[anchor] if r.text == text and r.cell(pane).state == "blank")
            row = next(twins, None) or Row(message.role, text)
            if row.stored.state == row.sent.state == "blank":
                extras[anchor].append(row)
            if message.role == "user":
                owner = others.get(text.strip())
                row.is_double = text.strip() in known and text.strip() not in others
            row.leaked_from = owner if message.role != "system" else _quoted(text, others, known)
        cell = row.cell(pane)
        cell.state, cell.position = "kept" if index in matches else "extra", index + 1
    elsewhere = "\n".join(unplaced)
    for row in spoken:
        if row.cell(pane).state == "blank":
            row.cell(pane).state = "quoted" if _quotes(elsewhere, row.text.strip()) else "missing"


def _match(messages: list[Message], spoken: list[Row]) -> dict[int, Row]:
    """Which row each message is. Replies repeat ("Got it."), so a reply follows its question."""
    start = len(messages) - len(spoken)
    whole = zip(messages[start:], spoken, strict=False)
    if start >= 0 and all(m.role == row.role and m.text == row.text for m, row in whole):
        return dict(enumerate(spoken, start))  # the usual case, and the long one
    free: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in spoken:
        free[row.role, row.text.strip()].append(row)
    replies = {row.turn: row for row in spoken if row.role == "assistant"}
    matches: dict[int, Row] = {}

    def take_newest(role: str) -> None:
        taken = set(map(id, matches.values()))
        for index in reversed(range(len(messages))):
            if messages[index].role == role and index not in matches:
                rows = free[role, messages[index].text.strip()]
                while rows and index not in matches:
                    if id(row := rows.pop()) not in taken:
                        matches[index] = row

    take_newest("user")
    for index, question in list(matches.items()):
        reply, following = replies.get(question.turn), messages[index + 1 : index + 2]
        if reply and [(m.role, m.text.strip()) for m in following] == [
            ("assistant", reply.text.strip())
        ]:
            matches[index + 1] = reply
    # A reply to a question from outside this session is none of ours, whatever its words.
    foreign = {i + 1 for i, m in enumerate(messages) if m.role == "user" and i not in matches}
    messages = [Message("", "") if i in foreign else m for i, m in enumerate(messages)]
    take_newest("assistant")
    return matches


def _quoted(notes: str, others: dict[str, str | None], known: set[str]) -> str | None:
    """The other customer's session that a summary or recalled notes quote, if any."""
    telling = (text for text in others if len(text) > TELLING_LENGTH and text in notes)
    unsaid = (text for text in telling if not any(text in own for own in known))
    return next(filter(None, map(others.get, unsaid)), None)


def _quotes(whole: str, text: str) -> bool:
    if not text or text not in whole:
        return False
    return (
        len(text) > TELLING_LENGTH
        or re.search(rf"(?<!\w){re.escape(text)}(?!\w)", whole) is not None
    )


def _disorder(pane: str, spoken: list[Row]) -> str | None:
    kept = [row for row in spoken if row.cell(pane).state == "kept"]
    questions = [row for row in kept if row.role == "user"]
    asked = {row.turn for row in questions}
    for before, row in pairwise(
        [Row("event", ""), *sorted(kept, key=lambda r: r.cell(pane).position)]
    ):
        if row.role == "assistant" and row.turn in asked and before.turn is not row.turn:
            return "a reply is parted from its question"
    for earlier, later in pairwise(questions):
        # Turns that overlapped have no order to keep.
        overlapped = later.turn and later.turn.overlapped
        if later.cell(pane).position < earlier.cell(pane).position and not overlapped:
            return "a later turn stands before an earlier one"
    return None


def verdict(panes: Panes) -> tuple[bool, str]:
    """Whether all is well, and one line that says so or says where a message went."""
    if panes.last is None:
        return True, "Nothing has been said yet."
    rows, faults = panes.rows, []
    if panes.last.error:
        faults.append("The last turn failed.")
    elif panes.last.prompt is None and panes.last.reply is not None:
        faults.append("The bot did not call the model in the last turn.")
    if leaks := [row for row in rows if row.leaked_from is not None]:
        where = "prompt" if any(row.sent.state == "extra" for row in leaks) else "store"
        source = leaks[0].leaked_from
        faults.append(f"Crossed: the {where} holds {_messages(leaks)} from session “{source}”.")
    answered = [row for row in rows if row.turn and row.turn.reply is not None]
    if lost := [row for row in answered if row.stored.state == "missing"]:
        faults.append(f"Lost between said and stored: {_messages(lost)}.")
    unsent = [row for row in rows if row.sent.state == "missing"]
    if hidden := [row for row in unsent if row.stored.state in ("kept", "quoted")]:
        faults.append(f"Lost between the store and the prompt: {_messages(hidden)}.")
    if unknown := [row for row in unsent if row.stored.state == "blank"]:
        faults.append(f"Missing from the prompt: {_messages(unknown)}.")
    if doubles := [row for row in rows if row.is_double]:
        faults.append(f"Doubled: {_messages(doubles)}.")
    faults += [f"Out of order: {how}." for how in dict.fromkeys(panes.shuffled.values())]
    if not faults and any(row.turn and row.turn.reply is row.turn.error is None for row in rows):
        return True, "A turn is still under way."
    return not faults, " ".join(faults) or "Nothing is lost: the prompt holds all that was said."


def _messages(rows: list[Row]) -> str:
    return "1 message" if len(rows) == 1 else f"{len(rows)} messages"
