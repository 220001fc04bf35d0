"""A row for each tool call and one for its result, so that a missing half leaves a gap."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from amnesia_check.engine.transcript import Turn
from amnesia_check.model.prompt import Message, ToolCall
from amnesia_check.model.refusals import unpaired
from amnesia_check.panes.rows import Cell, Row


@dataclass(eq=False)
class Pair:
    id: str
    call: Row
    result: Row
    question: Row | None = None  # of the turn that made the call, if it is known


class Pairs:
    def __init__(self) -> None:
        self.all: list[Pair] = []

    def made_in(self, turn: Turn, question: Row) -> list[Row]:
        """The calls on the way to a turn's answer. Those of an agent on the side are left out."""
        made = {call.id for each in turn.calls for call in each.reply.tool_calls}
        if not made or not turn.answer:  # reading every turn's prompt slows a long conversation
            return []
        calls = {c.id: c for message in turn.messages for c in message.tool_calls if c.id in made}
        if not turn.answer.prompt.forced_tool:
            calls |= {call.id: call for call in turn.answer.reply.tool_calls}
        results = {message.tool_call_id: message.text for message in turn.messages}
        rows = []
        for call in calls.values():
            pair = self._add(call.id, _as_code(call), question)
            pair.call.happened, pair.result.happened = True, call.id in results
            pair.result.text = results.get(call.id, "")
            rows += [pair.call, pair.result]
        return rows

    def fill(self, pane: str, messages: Sequence[Message]) -> dict[int, list[Row]]:
        """Fill one pane's cells. Gives, by place, the rows of calls that no turn has made."""
        new: dict[int, list[Row]] = {}
        alone = unpaired(messages)

        def pair_of(call_id: str, text: str, half: str) -> Pair:
            same = (pair for pair in self.all if pair.id == call_id)
            pair = next((p for p in same if not getattr(p, half).cell(pane).position), None)
            if pair is None:
                pair = self._add(call_id, text)
                new.setdefault(at, []).extend([pair.call, pair.result])
            return pair

        for at, message in enumerate(messages):
            for call in message.tool_calls:
                pair = pair_of(call.id, _as_code(call), "call")
                setattr(pair.call, pane, Cell("kept", at + 1))
                if call in alone.get(at, ()) and not pair.result.cell(pane).position:
                    pair.result.cell(pane).state = "unanswered"
            if message.tool_call_id:
                pair = pair_of(message.tool_call_id, "", "result")
                pair.result.text = pair.result.text or message.text
                cell = Cell("stray" if at in alone else "kept", at + 1, message.text)
                setattr(pair.result, pane, cell)
                if not pair.call.cell(pane).position:
                    pair.call.cell(pane).state = "uncalled"
        return new

    def explain(self, last: Turn, waiting: Turn | None) -> None:
        """Tell a result that is still to come, or was made up for, from one that was lost."""
        for pair in self.all:
            result, question = pair.result, pair.question
            turn = question.turn if question else None
            is_past = turn is not last and last.answer is not None
            if result.stored.state == "unanswered":
                if turn and (turn is waiting or not turn.is_over):
                    result.stored.state = "awaited"
                elif is_past and result.sent.state in ("kept", "blank"):
                    result.stored.state = "mended"
            # Only a later prompt shows a loss: a bot's `stored` may just leave its tools out.
            is_asked = question and question.sent.state == "kept"
            if is_past and is_asked and result.happened and result.sent.state == "blank":
                result.sent.state = "dropped"
                if question and question.stored.state == "kept" and not result.stored.position:
                    result.stored.state = "dropped"
            has_replied = turn and turn.reply is not None
            for pane in ("stored", "sent"):
                call = pair.call.cell(pane)
                is_lost = question and question.cell(pane).state == "missing" and has_replied
                if call.state == "blank" and (is_lost or result.cell(pane).state == "dropped"):
                    call.state = "dropped"

    def _add(self, call_id: str, text: str, question: Row | None = None) -> Pair:
        self.all.append(Pair(call_id, Row("call", text), Row("result", ""), question))
        return self.all[-1]


def _as_code(call: ToolCall) -> str:
    try:
        arguments = ", ".join(f"{k}={v!r}" for k, v in json.loads(call.arguments).items())
    except (ValueError, AttributeError):  # a model may write any text there
        arguments = call.arguments
    return f"{call.name}({arguments})"
