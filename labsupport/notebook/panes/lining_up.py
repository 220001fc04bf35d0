"""Put each message of the store and of the last prompt in the row of what was said."""

from collections import defaultdict
from collections.abc import Sequence

from labsupport.conversation import faults
from labsupport.conversation.matching import Placed, Said, same_customer
from labsupport.conversation.transcript import Look, Note, Transcript, Turn
from labsupport.model.prompt import Message, role_of
from labsupport.notebook.panes import absence
from labsupport.notebook.panes.reading import Part, read
from labsupport.notebook.panes.rows import Cell, Panes, Row


def line_up(transcript: Transcript, session: str) -> Panes:
    return _LineUp(transcript, session).panes


class _LineUp:
    def __init__(self, transcript: Transcript, session: str) -> None:
        self.session = session
        self.talk = talk = [turn for turn in transcript.turns if turn.session == session]
        self.panes = Panes(talk[-1] if talk else None, transcript.looks.get(session, Look()))
        self.said: list[Said] = []
        self.row_of: dict[Said, Row] = {}
        self.extras: dict[Row | None, list[Row]] = defaultdict(list)  # under the row before them
        rows = [row for event in transcript.events for row in self._rows(event)]
        self.foreign = self._foreign_texts()
        spoken, last, notes = list(self.row_of.values()), self.panes.last, {}
        if last and last.answer:
            until = next(each.order for each in self.said if each.turn is last)
            earlier = [s for s in self.said if s.order <= until or last in s.turn.beside]
            notes["sent"] = self._fill("sent", last.messages, earlier)
            aside = "\n".join(call.prompt.text for call in last.calls if call is not last.answer)
            self.panes.leaked_aside = self._leak_in(aside)
        if self.panes.look.messages is not None:
            messages = [Message(role_of(who), text) for who, text in self.panes.look.messages]
            notes["stored"] = self._fill("stored", messages, self.said)
        absence.explain(spoken, talk, notes)
        self.panes.rows = [*self.extras[None], *(r for at in rows for r in (at, *self.extras[at]))]

    def _rows(self, event: Turn | Note) -> list[Row]:
        if isinstance(event, Note):
            return [Row("event", event.text)]
        rows = [Row("user", event.text, event)]
        rows += [] if event.reply is None else [Row("assistant", event.reply, event)]
        for row in rows:
            self.said.append(Said(event, row.role, row.text.strip(), len(self.said)))
            if event.session == self.session:
                self.row_of[self.said[-1]] = row
        rows += [] if event.error is None else [Row("error", event.error, event)]
        return rows if event.session == self.session else []

    def _foreign_texts(self) -> dict[str, str]:
        """What only other customers said, with their sessions."""
        asked = [each for each in self.said if each.role == "user"]
        others = {s.key: s.turn.session for s in asked if not same_customer(s.turn, self.session)}
        own = "\n".join(s.key for s in asked if same_customer(s.turn, self.session))
        telling = (text for text in others if len(text) > absence.TELLING_LENGTH)
        return {text: others[text] for text in telling if text not in own}

    def _leak_in(self, notes: str) -> str | None:
        return next((session for text, session in self.foreign.items() if text in notes), None)

    def _fill(self, pane: str, messages: Sequence[Message], said: list[Said]) -> str:
        """Fill one pane's cell of each row. Gives the text that nobody said in that form."""
        parts, placed = read(messages, said, self.session)
        doubles, crossed = set(faults.doubled(placed)), set(faults.crossed(placed, self.session))
        instructions = pane == "sent" and faults.repeated_instructions(self._answered())
        anchor, has_instructions = None, False
        for at, (part, each) in enumerate(zip(parts, placed, strict=True)):
            if each and at not in doubles and at not in crossed:
                anchor, text = self.row_of[each], part.message.text if part.is_masked else None
                setattr(anchor, pane, Cell("masked" if part.is_masked else "kept", at + 1, text))
                continue
            row = self._extra(anchor, pane, part.message, at + 1)
            row.is_double |= at in doubles
            if each is None:
                row.leaked_from = self._leak_in(row.text)
            elif not same_customer(each.turn, self.session):
                row.leaked_from = each.turn.session
            if instructions and instructions in row.text:
                row.is_double = has_instructions or row.text.count(instructions) > 1
                has_instructions = True
        for each in faults.missing(filter(self.row_of.__contains__, said), placed):
            self.row_of[each].cell(pane).state = "missing"
        own = [None if at in crossed else each for at, each in enumerate(placed)]
        if faults.parted(own):
            self.panes.shuffled[pane] = "a reply is parted from its question"
        elif faults.out_of_order(own):
            self.panes.shuffled[pane] = "a later turn stands before an earlier one"
        unsaid = [part.message for part, each in zip(parts, placed, strict=True) if each is None]
        if pane == "sent":
            self._judge_form(parts, placed, unsaid)
        return "\n".join(message.text for message in unsaid)

    def _answered(self) -> list[Turn]:
        return [turn for turn in self.talk if turn.answer]

    def _extra(self, anchor: Row | None, pane: str, message: Message, position: int) -> Row:
        """What stands in both panes gets one row."""
        calls = ", ".join(call.name for call in message.tool_calls)
        text, rows = message.text or f"(calls {calls})" * bool(calls), self.extras[anchor]
        row = next((r for r in rows if r.text == text and r.cell(pane).state == "blank"), None)
        if row is None:
            rows.append(row := Row(message.role, text))
        setattr(row, pane, Cell("extra", position))
        return row

    def _judge_form(self, parts: list[Part], placed: Placed, unsaid: list[Message]) -> None:
        messages, earlier = [part.message for part in parts], self.talk[:-1]
        if faults.has_repr(unsaid, lambda line: any(t.text and t.text in line for t in earlier)):
            self.panes.malformed.append("a Python repr of messages")
        if unpaired := faults.unpaired_tool_message(messages):
            self.panes.malformed.append(unpaired)
        if faults.wrong_speaker(messages, placed):
            self.panes.malformed.append("a message under the wrong speaker")
