"""The prompt of each agent in the last turn, with a gap for what an agent was not told."""

from dataclasses import replace
from html import escape

from amnesia_check.engine.transcript import ModelCall, Transcript, Turn
from amnesia_check.markup import BLUE, CELL, GREEN, GREY, RED, TABLE, Page, banner, clip
from amnesia_check.panes.by_design import quotes
from amnesia_check.panes.lining_up import line_up
from amnesia_check.panes.rows import Row

MOST_ROWS = 24
_BOX = "padding:3px 8px;margin-bottom:2px;border-radius:6px;white-space:pre-wrap"
_GAPS = ("never heard", "heard before, and not sent now")
_SPEAKERS = {"user": "Customer", "assistant": "Bot", "call": "Tool call"}
Entry = tuple[str, Row]  # a remark, and the message that it is about


def draw(transcript: Transcript, session: str) -> Page:
    talk = [turn for turn in transcript.turns if turn.session == session]
    if not talk or not talk[-1].calls:
        return Page("", "")
    calls = {_agent(call): call for call in talk[-1].calls}  # of each agent, its last
    columns = {agent: _column(transcript, talk, call) for agent, call in calls.items()}
    names = {agent: f"Agent {n}: “{clip(agent, 70)}”" for n, agent in enumerate(columns, 1)}
    head = "".join(f'<th style="{CELL}">{escape(name)}</th>' for name in names.values())
    lines = [
        "".join(f'<td style="{CELL}">{"".join(map(_box, cell))}</td>' for cell in cells)
        for cells in zip(*columns.values(), strict=True)
    ]
    if (hidden := len(lines) - MOST_ROWS) > 0:
        gap = f'<td colspan="{len(columns)}" style="{CELL}"><i>… {hidden} more messages …</i></td>'
        lines[MOST_ROWS // 2 : -MOST_ROWS // 2] = [gap]
    body = "\n".join(f'<tr style="background-color:transparent">{line}</tr>' for line in lines)
    title = f"The prompt of each agent in turn {len(talk)}"
    html = [
        f'<div style="margin:8px 0 2px"><b>{title}</b></div>',
        f'<table style="{TABLE};width:100%;table-layout:fixed"><tr>{head}</tr>\n{body}</table>',
    ]
    text = [title]
    for number, (agent, column) in enumerate(columns.items(), 1):
        entries = [entry for cell in column for entry in cell]
        text.append(names[agent])
        text += [f"  {row.role}: {clip(row.text, 100)} [{how or 'sent'}]" for how, row in entries]
        if wrong := [how for how, _ in entries if how]:
            counts = [f"{_count(wrong.count(how))} {how}" for how in dict.fromkeys(wrong)]
            text.append(f"Agent {number}: {'; '.join(counts)}.")
            html.append(banner(f"✗ {escape(text[-1])}", RED))
    states = {row.sent.state for column in columns.values() for cell in column for _, row in cell}
    if len(html) == 2 and states.isdisjoint(("summarised", "masked")):
        text.append("Each agent was sent all that was said, once.")
        html.append(banner(f"✓ {text[-1]}", GREEN))
    return Page("\n".join(html), "\n".join(text))


def _count(number: int) -> str:
    return "1 message" if number == 1 else f"{number} messages"


def _agent(call: ModelCall) -> str:
    """The model cannot see a graph. It can tell agents apart by their instructions and tools."""
    system = next((m.text for m in call.prompt.messages if m.role == "system"), "")
    tools = ", ".join(tool.name for tool in call.prompt.tools)
    return system or f"no system prompt, tools: {tools or 'none'}"


def _column(transcript: Transcript, talk: list[Turn], call: ModelCall) -> list[list[Entry]]:
    """A cell for each message that was said. What else the prompt holds follows in that cell."""
    last = replace(talk[-1], answer=call, reply=None, error=None, paused=None)
    events = [last if event is talk[-1] else event for event in transcript.events]
    own = [each for turn in talk[:-1] for each in turn.calls if _agent(each) == _agent(call)]
    heard = "\n".join(each.prompt.text for each in own)
    cells: list[list[Entry]] = []
    opening: list[Entry] = []
    for row in line_up(Transcript(events=events), last.session).rows:
        if row.turn and row.role in ("user", "assistant"):
            is_there = row.sent.state not in ("missing", "trimmed", "omitted", "stale")
            cells.append([("" if is_there else _GAPS[quotes(heard, row.turn.text.strip())], row)])
        elif row.sent.position and row.text != _agent(call):
            how = "doubled" * row.is_double if row.leaked_from is None else "of another session"
            (cells[-1] if cells else opening).append((how, row))
    cells[0][:0] = opening
    return cells


def _box(entry: Entry) -> str:
    how, row = entry
    if how in _GAPS:
        return f'<div style="{_BOX};border:1px dashed rgb({RED})">✗ {how}</div>'
    tint = RED if how else BLUE if row.role == "user" else GREY
    speaker = _SPEAKERS.get(row.role, row.role.capitalize()) + f" (✗ {how})" * bool(how)
    style = f"{_BOX};background-color:rgba({tint},0.16)"
    return f'<div style="{style}"><b>{escape(speaker)}:</b> {escape(clip(row.text, 200))}</div>'
