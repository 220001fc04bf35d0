"""Put each message of the store and of the last prompt in the row of what was said."""

from collections import defaultdict
from collections.abc import Sequence

from amnesia_check.engine.transcript import Look, Note, Transcript, Turn
from amnesia_check.model.prompt import Message
from amnesia_check.panes import by_design, pauses
from amnesia_check.panes.reading import Part, read
from amnesia_check.panes.rows import Cell, Panes, Row
from amnesia_check.panes.tool_calls import Pairs
from amnesia_check.rules import messages as faults
from amnesia_check.rules.matching import Placed, Said, same_customer

# A pause's answer has a key of its own, so that the same words elsewhere do not match it.
_NO_MESSAGE = "\0\0"


def line_up(transcript: Transcript, session: str) -> Panes:
    return _LineUp(transcript, session).panes


def _has_something_to_show(row: Row) -> bool:
    states = {row.stored.state, row.sent.state} - {"blank"}
    if row.role == "result":
        return row.happened or bool(states)
    # The pause's own row gives its question.
    asked = row.turn.paused if row.turn and row.role == "assistant" else None
    return asked is None or row.text not in ("", asked) or not states <= {"paused"}


def _had_one_process(transcript: Transcript, talk: list[Turn]) -> bool:
    """One process took the turns, one at a time, so no restart or race can explain a gap."""
    if any(isinstance(event, Note) and event.is_restart for event in transcript.events):
        return False
    return all(turn.replica == talk[0].replica and not turn.beside for turn in talk)


class _LineUp:
    def __init__(self, transcript: Transcript, session: str) -> None:
        self.session = session
        self.talk = talk = [turn for turn in transcript.turns if turn.session == session]
        self.panes = Panes(talk[-1] if talk else None, transcript.looks.get(session, Look()))
        self.said: list[Said] = []
        self.row_of: dict[Said, Row] = {}
        self.extras: dict[Row | None, list[Row]] = defaultdict(list)  # under the row before them
        self.pairs = Pairs()
        met, self.panes.waiting = pauses.follow(talk)
        self.answered, self.panes.unapproved = pauses.resumed(met), pauses.without_a_yes(met)
        self.panes.has_resumed = self.panes.last in self.answered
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
            notes["stored"] = self._fill("stored", self.panes.look.messages, self.said)
        pauses.explain(spoken, self.answered)
        by_design.explain(spoken, talk, notes, _had_one_process(transcript, talk))
        self._move_results_past_pauses(rows)
        if last:
            self.pairs.explain(last, self.panes.waiting)
        rows = [*self.extras[None], *(r for at in rows for r in (at, *self.extras[at]))]
        self.panes.rows = list(filter(_has_something_to_show, rows))

    def _rows(self, event: Turn | Note) -> list[Row]:
        if isinstance(event, Note):
            return [Row("event", event.text)]
        rows = [Row("user", event.text, event)]
        rows += [] if event.reply is None else [Row("assistant", event.reply, event)]
        for row in rows:
            is_answer = row.role == "user" and pauses.is_bare_answer(event, self.answered)
            key = _NO_MESSAGE if is_answer else row.text.strip()
            self.said.append(Said(event, row.role, key, len(self.said)))
            if event.session == self.session:
                self.row_of[self.said[-1]] = row
        if event.session != self.session:
            return []
        rows[1:1] = self.pairs.made_in(event, rows[0])
        rows += [] if event.paused is None else [Row("pause", event.paused, event)]
        return rows + ([] if event.error is None else [Row("error", event.error, event)])

    def _move_results_past_pauses(self, rows: list[Row]) -> None:
        """A result that had to wait is drawn when it came: after the pause, or after its answer."""
        for pair in reversed(self.pairs.all):
            turn = pair.question.turn if pair.question else None
            if turn and turn.paused is not None and not pair.result.happened:
                answers = [row for row in self.row_of.values() if row.role == "user"]
                answers = [r for r in answers if r.turn and self.answered.get(r.turn) is turn]
                for row in answers:  # a later answer may have begun another branch
                    seen = row.turn.messages if row.turn else ()
                    if got := [m for m in seen if m.tool_call_id == pair.id]:
                        pair.result.text, answers = got[0].text, [row]
                        break
                before = (answers or [row for row in rows if row.turn is turn])[-1]
                pair.result.happened = bool(answers and pair.result.text)
                rows.remove(pair.result)
                rows.insert(rows.index(before) + 1, pair.result)

    def _foreign_texts(self) -> dict[str, str]:
        """What only other customers said, with their sessions."""
        asked = [each for each in self.said if each.role == "user"]
        others = {s.key: s.turn.session for s in asked if not same_customer(s.turn, self.session)}
        own = "\n".join(s.key for s in asked if same_customer(s.turn, self.session))
        telling = (text for text in others if len(text) > by_design.TELLING_LENGTH)
        return {text: others[text] for text in telling if text not in own}

    def _leak_in(self, notes: str) -> str | None:
        return next((session for text, session in self.foreign.items() if text in notes), None)

    def _fill(self, pane: str, messages: Sequence[Message], said: list[Said]) -> str:
        """Fill one pane's cell of each row. Gives the text that nobody said in that form."""
        parts, placed = read(messages, said, self.session)
        doubles, crossed = set(faults.doubled(placed)), set(faults.crossed(placed, self.session))
        instructions = pane == "sent" and faults.repeated_in_prompts(self._answered())
        anchor, has_instructions = None, False
        unknown_calls = self.pairs.fill(pane, [part.message for part in parts])
        for pair in self.pairs.all:
            for row in (row for row in (pair.call, pair.result) if row.cell(pane).position):
                row.leaked_from = row.leaked_from or self._leak_in(row.cell(pane).text or row.text)
        for at, (part, each) in enumerate(zip(parts, placed, strict=True)):
            self.extras[anchor] += unknown_calls.get(at, [])
            if part.message.tool_call_id or (part.message.tool_calls and not part.message.text):
                continue
            if each and at not in doubles and at not in crossed:
                anchor = self.row_of[each]
                text = part.message.text if part.is_masked or each.turn.stopped else None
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
        if faults.parted([(each.turn, each.role) for each in own if each]):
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
        text, rows = message.text, self.extras[anchor]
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
