"""The three panes as a table: one message has one row and one look, and a loss leaves a gap."""

from collections.abc import Iterable
from html import escape
from itertools import groupby

from amnesia_check.engine.transcript import Transcript, Turn
from amnesia_check.markup import (
    BLUE,
    CELL,
    GREEN,
    GREY,
    RED,
    TABLE,
    Page,
    banner,
    clip,
    folded,
    pre,
)
from amnesia_check.panes.lining_up import line_up
from amnesia_check.panes.rows import Panes, Row
from amnesia_check.panes.verdict import verdict
from amnesia_check.panes.views import VIEWS

MOST_ROWS = 120
_SPEAKERS = {"user": "Customer", "assistant": "Bot", "call": "┌ Tool call", "result": "└ Result"}
_AMBER = "225,150,20"
_MOODS = {"well": ("✓", GREEN), "by design": ("•", BLUE), "fault": ("✗", RED)}
_BY_DESIGN = {
    "quoted": "inside another message",
    "summarised": "summarised",
    "omitted": "left out of the summary",
    "trimmed": "trimmed",
    "stale": "not saved yet when the prompt was built",
    "paused": "the pause's question, not a message",
    "resumed": "resumed the run, not a message",
    "stopped": "stopped, and not kept",
    "awaited": "└ no result yet",
    "mended": "└ no result",
}
_BROKEN_PAIR = {"unanswered": "└ ✗ no result", "uncalled": "┌ ✗ no call"}
_BUBBLE = "padding:3px 8px;border-radius:6px;white-space:pre-wrap"
_GAP = f"{_BUBBLE};border:1px dashed"
_SCROLL = "max-height:430px;overflow-y:auto;display:flex;flex-direction:column-reverse"
# Without a z-index, a faded bubble is painted over the heading.
_STICKY = ";position:sticky;top:0;z-index:1;background:var(--jp-layout-color1,Canvas)"
NARROW = 30  # characters: details with no longer line stand beside the panes, if there is room
_SIDE_BY_SIDE = (
    '<div style="display:flex;flex-wrap:wrap;gap:0 12px"><div style="flex:1 1 480px;min-width:0">'
    "{}</div>{}</div>"
)
_COLUMNS = "display:grid;grid-template-columns:repeat(auto-fit,minmax(min(420px,100%),1fr))"


def conversation(
    transcript: Transcript, sessions: Iterable[str], scroll: bool = False, view: str | None = None
) -> Page:
    pages = []
    for session in sessions:
        parts = [VIEWS[view](transcript, session)] if view else []
        parts.append(_session(transcript, session, scroll))
        pages.append(Page("\n".join(p.html for p in parts), "\n".join(p.text for p in parts)))
    html = "\n".join(page.html for page in pages)
    if scroll and len(pages) > 1:
        columns = "".join(f"<div>{page.html}</div>" for page in pages)
        html = f'<div style="{_COLUMNS};gap:20px">{columns}</div>'
    return Page(html, "\n\n".join(page.text for page in pages))


def _session(transcript: Transcript, session: str, scroll: bool) -> Page:
    panes, turns = line_up(transcript, session), transcript.turns
    rows = _shorten(panes.rows)
    mood, line = verdict(panes)
    sign, colour = _MOODS[mood]
    replicated = any(turn.replica != "A" for turn in turns)
    settings = [f"{name}={value}" for name, value in transcript.settings.items()]
    title = " · ".join([f"Session “{clip(session, 80)}”", *settings])
    size = f" (about {panes.last.prompt_tokens} tokens)" if panes.last and panes.last.prompt else ""
    is_refused = panes.last and _is_refused(panes.last)
    headings = [
        "What was said",
        "What is stored" + f" (asking replica {panes.look.replica})" * replicated,
        f"✗ What the model refused{size}" if is_refused else f"What the model saw last{size}",
    ]
    head = "".join(f'<th style="{CELL}{_STICKY * scroll}">{escape(text)}</th>' for text in headings)
    body = "\n".join(_row(row, panes, replicated) for row in rows)
    table = (
        f'<table style="{TABLE};width:100%;table-layout:fixed">\n'
        f"<thead><tr>{head}</tr></thead>\n<tbody>\n{body}\n</tbody></table>"
    )
    notes = _notes(panes, [turn for turn in turns[-50:] if turn.session == session])
    table = f'<div tabindex="0" style="{_SCROLL}"><div>{table}</div></div>' if scroll else table
    below = [folded(name, pre(clip(text, 20_000)), is_open) for name, text, is_open in notes]
    if notes and notes[0][0] == "Details" and max(map(len, notes[0][1].split("\n"))) <= NARROW:
        table = _SIDE_BY_SIDE.format(table, below.pop(0))
    heading = f'<div style="margin:8px 0 2px"><b>{escape(title)}</b></div>'
    html = [heading, table, banner(f"{sign} {escape(line)}", colour), *below]
    text = [title, *map(_plain, rows), line, *(clip(text, 2000) for _, text, on in notes if on)]
    return Page("\n".join(html), "\n".join(text))


def _is_refused(turn: Turn) -> bool:
    return bool(turn.answer and turn.answer.refusal)


def _notes(panes: Panes, turns: list[Turn]) -> list[tuple[str, str, bool]]:
    notes = []
    if panes.look.messages is None and turns:
        notes.append(("Why the middle pane is empty", panes.look.problem, True))
    elif panes.look.details:
        notes.append(("Details", panes.look.details, True))
    if output := "".join(turn.output for turn in turns).strip():
        notes.append(("What the bot printed", output[-4000:], True))
    if panes.last and panes.last.prompt:
        raw = "\n".join(
            f"[{m.role}] {m.text}" + "".join(f" {c.name} {c.arguments}" for c in m.tool_calls)
            for m in panes.last.prompt.messages
        )
        notes.append(("The last prompt, as it was sent", raw, False))
    return notes


def _shorten(rows: list[Row]) -> list[Row]:
    """In a long conversation, leave out the middle of each run of rows that look alike."""
    if len(rows) <= 24:
        return rows
    shown = []
    for _, group in groupby(rows, lambda row: (row.stored.state, row.sent.state)):
        run = list(group)
        gap = Row("event", f"… {len(run) - 8} more messages like these …")
        shown += run if len(run) <= 10 else [*run[:4], gap, *run[-4:]]
    if len(shown) > MOST_ROWS:
        return [Row("event", "… earlier messages …"), *shown[-MOST_ROWS:]]
    return shown


def _row(row: Row, panes: Panes, replicated: bool) -> str:
    if row.role == "event":
        cells = f'<td colspan="3" style="{CELL};text-align:center"><i>{escape(row.text)}</i></td>'
    elif row.role == "error":
        why = " The model refused its prompt." if row.turn and _is_refused(row.turn) else ""
        message = banner(f"<b>The turn failed.{why}</b>{pre(clip(row.text, 2000))}", RED)
        cells = f'<td colspan="3" style="{CELL}">{message}</td>'
    elif row.role == "pause":
        asks = f" It asks: {escape(clip(row.text, 400))}" * bool(row.text)
        message = banner(f"<b>The run pauses.</b>{asks}", BLUE)
        cells = f'<td colspan="3" style="{CELL}">{message}</td>'
    else:
        remarks = []
        if row.turn and row.role == "user":
            remarks = [f"to replica {row.turn.replica}"] * replicated + ["waited"] * row.turn.waited
        elif row.turn and row.turn.stopped:
            remarks = ["■ stopped here"]
        said = _bubble(row, ", ".join(remarks)) if row.turn or row.happened else ""
        parts = [said, _cell(row, "stored", panes), _cell(row, "sent", panes)]
        cells = "".join(f'<td style="{CELL}">{part}</td>' for part in parts)
    return f'<tr style="background-color:transparent">{cells}</tr>'


def _cell(row: Row, pane: str, panes: Panes) -> str:
    cell = row.cell(pane)
    if cell.state == "blank":
        return ""
    if cell.state in _BROKEN_PAIR:
        return f'<div style="{_GAP} rgb({RED})">{_BROKEN_PAIR[cell.state]}</div>'
    if cell.state == "stray":
        return _bubble(Row(row.role, cell.text or ""), "✗ follows no call", RED)
    if cell.state in ("missing", "dropped"):
        if pane == "stored" and row.turn and row.turn.reply is None:
            return "<i>not saved</i>"  # the turn failed, or is still under way
        return f'<div style="{_GAP} rgb({RED})">✗ not {pane}</div>'
    if cell.state in _BY_DESIGN:
        return f'<div style="{_GAP} rgb({GREY})"><i>{_BY_DESIGN[cell.state]}</i></div>'
    if row.leaked_from is not None:
        return _bubble(row, f"✗ from session “{clip(row.leaked_from, 80)}”", RED)
    if row.is_double:
        return _bubble(row, "✗ doubled", RED)
    remarks = ["masked"] * (cell.state == "masked")
    remarks += [f"place {cell.position}"] * (pane in panes.shuffled)
    is_unsent = pane == "stored" and row.sent.state in ("missing", "trimmed", "omitted")
    return _bubble(Row(row.role, cell.text or row.text), ", ".join(remarks), faded=is_unsent)


def _bubble(row: Row, remark: str, colour: str | None = None, faded: bool = False) -> str:
    usual = {"user": BLUE, "call": _AMBER, "result": _AMBER}.get(row.role, GREY)
    tint = GREY if faded else colour or usual
    style = f"{_BUBBLE};background-color:rgba({tint},0.16)" + ";opacity:0.65" * faded
    speaker = _SPEAKERS.get(row.role, row.role.capitalize()) + f" ({remark})" * bool(remark)
    text = clip(row.text, 400 if len(row.text) <= 1000 else 100)  # a paste is known by its start
    return f'<div style="{style}"><b>{escape(speaker)}:</b> {escape(text)}</div>'


def _plain(row: Row) -> str:
    if row.role in ("event", "error"):
        return f"  ({clip(row.text, 400)})"
    if row.role == "pause":
        return f"  (The run pauses: {clip(row.text, 400)})"
    states = [
        f"{p}: {row.cell(p).state}" for p in ("stored", "sent") if row.cell(p).state != "blank"
    ]
    return f"  {row.role}: {clip(row.text, 100)} [{', '.join(states)}]"
