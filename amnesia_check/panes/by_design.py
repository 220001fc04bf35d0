"""Tell a message that was summarised or trimmed by design from one that was lost."""

import re
from itertools import pairwise

from amnesia_check.engine.summaries import summary_calls
from amnesia_check.engine.transcript import Turn
from amnesia_check.model.answers import best_match
from amnesia_check.model.prompt import Message
from amnesia_check.model.statements import NUMBER, statements
from amnesia_check.model.words import clauses, is_question, keywords
from amnesia_check.panes.coverage import read_for, take_summaries
from amnesia_check.panes.rows import Row

TELLING_LENGTH = 12  # a shorter text can stand inside another by chance


def explain(rows: list[Row], talk: list[Turn], notes: dict[str, str], one_process: bool) -> None:
    """Give missing cells a better state. `notes` is each pane's text that nobody said as such."""
    if not any(row.cell(pane).state == "missing" for row in rows for pane in notes):
        return
    last = talk[-1]
    calls = summary_calls(talk)
    live = [call for text in notes.values() for call in take_summaries(text, calls)[0]]
    for pane, text in notes.items():
        # A store need not show the summary that replaces its messages, and the newest is not sent.
        replaced = pane == "stored" and calls and (live or calls[-1] in last.calls)
        summary = calls[-1].key if replaced else ""
        read = read_for([*live, *summary_calls([last])] if replaced else live, calls)
        _find_in_notes(rows, talk, pane, text, summary, read)
    if "sent" not in notes:
        return
    for row in rows:
        if row.turn in last.beside and row.sent.state == "missing":
            row.sent.state = "stale"
    gap = [row for row in rows if row.sent.state == "missing" and row.turn and not row.turn.error]
    if lacked := _asked_for_in_vain(rows, last):
        told = [row for row in rows if row.turn and any(fact in row.turn.text for fact in lacked)]
        for cell in (cell for row in told or rows for cell in (row.stored, row.sent)):
            cell.state = "missing" if cell.state == "omitted" else cell.state
    elif gap and _is_a_trim(gap, rows, talk, one_process):
        for row in gap:
            is_gone = row.stored.state in ("missing", "omitted", "summarised")
            row.sent.state = "missing" if is_gone else "trimmed"


def _find_in_notes(
    rows: list[Row], talk: list[Turn], pane: str, notes: str, summary: str, summariser_read: str
) -> None:
    last, asked = talk[-1], set()
    # The bot's standing instructions were there before anything could be quoted or summarised.
    opening = " ".join(message.text for message in talk[0].messages)
    instructions = " ".join(opening.rsplit(talk[0].text or " ", 1))
    earlier_notes = rest = _less_the_question(notes, rows, last, pane)
    for row in rows:
        cell, text = row.cell(pane), row.text.strip()
        # Replies repeat, so a short one counts only beside its question.
        may_be = row.role == "user" or row.turn in asked or len(text) > 3 * TELLING_LENGTH
        where = notes if row.turn is last else earlier_notes
        by_chance = len(text) <= TELLING_LENGTH and quotes(instructions, text)
        if cell.state == "missing" and may_be and not by_chance and quotes(where, text):
            cell.state, rest = "quoted", rest.replace(text, " ")
        asked |= {row.turn} if cell.state != "missing" else set()
    standing = keywords(instructions)
    words = keywords(f"{rest} {summary}") - standing
    for row in (row for row in rows if row.cell(pane).state == "missing"):
        if words and any(_holds(words, clause, standing) for clause in clauses(row.text)):
            row.cell(pane).state = "summarised"
        elif quotes(summariser_read, row.text.strip()) and _was_read(row, summariser_read):
            row.cell(pane).state = "omitted"


def _less_the_question(notes: str, rows: list[Row], last: Turn, pane: str) -> str:
    question = next(row for row in rows if row.turn is last)
    return notes.replace(last.text, " ", 1) if question.cell(pane).state == "missing" else notes


def _was_read(row: Row, summariser_read: str) -> bool:
    return row.turn is not None and quotes(summariser_read, row.turn.text.strip())


def quotes(whole: str, text: str) -> bool:
    if not text or text not in whole:
        return False
    return len(text) > TELLING_LENGTH or bool(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", whole))


def _holds(words: set[str], sentence: str, ignored: set[str]) -> bool:
    """Whether a text with these keywords has the facts of a sentence, in whatever wording."""
    wanted, numbers = keywords(sentence) - ignored, keywords(" ".join(NUMBER.findall(sentence)))
    share = len(wanted & words) / max(2, len(wanted))
    return numbers <= words and share >= (0.5 if numbers else 0.75)


def _asked_for_in_vain(rows: list[Row], last: Turn) -> list[str]:
    """A budget leaves things out by design. Once the customer asks for one, it is forgotten."""
    earlier = [r for r in rows if r.role == "user" and r.turn is not last]
    known = statements(Message("user", r.text) for r in earlier if r.sent.state != "masked")
    asks = list(filter(is_question, clauses(last.text)))
    # What stands before a comma may be an aside, which would keep the question from matching.
    facts = (best_match(ask, known) or best_match(ask.rpartition(", ")[2], known) for ask in asks)
    sent = "".join("\n".join(message.text for message in last.messages).rsplit(last.text or " ", 1))
    words = keywords(sent)
    return [f.text for f in facts if f and f.text not in sent and not _holds(words, f.text, set())]


def _is_a_trim(gap: list[Row], rows: list[Row], talk: list[Turn], one_process: bool) -> bool:
    """The previous turn was sent and the bot left older ones out, or old turns are searched for."""
    earlier = [row for row in rows if row.turn is not talk[-1]]
    states = {row.sent.state for row in earlier if row.role == "user"}
    if "kept" not in states and states & {"quoted", "summarised"}:
        return True
    following = dict(pairwise(turn for turn in talk if turn.answer and not turn.error))
    for row in gap:
        after = following.get(row.turn) if row.turn else None
        after = following.get(after) if after and row.turn in after.beside else after
        if after is None or after is talk[-1]:
            return False
        # A turn may never have fitted the budget. That does not explain one that another agent got.
        went_aside = any(quotes(call.prompt.text, row.text.strip()) for call in after.calls)
        was_too_big = one_process and row.stored.state == "kept" and not went_aside
        if not (was_too_big or _was_sent(row, after)):
            return False
    return True


def _was_sent(row: Row, turn: Turn) -> bool:
    texts = {row.text.strip(), (row.stored.text or row.text).strip()}
    if row.role == "assistant" and row.turn and row.turn.answer:
        texts.add(row.turn.answer.key)
    return any(text in message.text for message in reversed(turn.messages) for text in texts)
