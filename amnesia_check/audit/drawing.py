"""A thread's story: time runs down, and dead branches stand to the right of the live one."""

import re
from html import escape

from amnesia_check.audit.stored import Stored
from amnesia_check.audit.thread import Row
from amnesia_check.markup import BLUE, GREEN, GREY, RED

# What would move a terminal's cursor, start a line, or turn the text round.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NOUNS = {"user": "question", "assistant": "reply", "tool": "result", "system": "system message"}
_LOOKS = {
    "live": ("●", BLUE, ""),
    "removed": ("○", GREY, "removed or summarised later"),
    "lost": ("✗", RED, "lost"),
    "recovered": ("✓", GREEN, "also on the live branch"),
    "replaced": ("↺", GREY, "edited or regenerated"),
}


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def _noun(message: Stored) -> str:
    names = ", ".join(call.name for call in message.tool_calls)
    return printable(f"call of {names}" if names else _NOUNS.get(message.role, message.role))


def line(message: Stored) -> str:
    text = " ".join(filter(None, [message.text, *(c.arguments for c in message.tool_calls)]))
    return f"{_noun(message)}: {printable(text)}" if text else _noun(message)


def _contents(row: Row, show_text: bool) -> list[str]:
    return list(map(line, row.messages)) if show_text else [", ".join(map(_noun, row.messages))]


def _remark(row: Row, number: int) -> str:
    remarks = [_LOOKS[row.state][2]]
    if row.is_dead or row.after != (number - 1 or None):
        remarks.append(f"continues {row.after}" if row.after else "starts the thread")
    return "; ".join(filter(None, remarks))


def as_lines(rows: list[Row], show_text: bool, show_times: bool) -> str:
    lines, width = [], max((len(row.time) + 2 for row in rows if row.time), default=0)
    for number, row in enumerate(rows, 1):
        label = f"{number:>3}  " + printable(row.time).ljust(width) * show_times
        sign, remark = _LOOKS[row.state][0], _remark(row, number)
        forks = not row.after or not rows[row.after - 1].is_dead
        rail = f"{'├──' if forks else '│  '} {sign} " if row.is_dead else f"{sign} "
        first, *rest = _contents(row, show_text)
        lines.append(f"{label}{rail}{first}" + f"  ({remark})" * bool(remark))
        lines += [" " * len(label) + "│".ljust(len(rail)) + text for text in rest]
    return "\n".join(lines)


def as_picture(rows: list[Row], show_text: bool, show_times: bool) -> str:
    has_dead = any(row.is_dead for row in rows)
    cells = ["<b>Saved (UTC)</b>" * (show_times and any(row.time for row in rows))]
    cells += ["<b>Live branch</b>", "<b>Dead branches</b>" * has_dead]
    for number, row in enumerate(rows, 1):
        (sign, colour, _), remark = _LOOKS[row.state], _remark(row, number)
        body = "<br>".join(map(escape, _contents(row, show_text)))
        body += f'<br><i style="opacity:0.8">{remark}</i>' * bool(remark)
        card = (
            f'<div style="display:flex;gap:8px;margin:3px 0;padding:4px 8px;border-left:3px solid '
            f'rgb({colour});background-color:rgba({colour},0.12)"><span>{sign}</span>'
            f"<span>{body}</span></div>"
        )
        time = f'<span style="opacity:0.7"> {escape(printable(row.time))}</span>' * show_times
        # The live branch runs past a dead row. An arm leads to the first row of a dead branch.
        forks = not row.after or not rows[row.after - 1].is_dead
        tint = GREY if row.state == "replaced" else RED
        arm = f'<div style="height:14px;border-bottom:2px dashed rgb({tint})"></div>' * forks
        rail = f'<div style="height:100%;border-left:3px solid rgb({BLUE})">{arm}</div>'
        label = f'<div style="padding-top:7px;white-space:nowrap"><b>{number}</b>{time}</div>'
        cells += [label, *((rail, card) if row.is_dead else (card, ""))]
    grid = "display:grid;grid-template-columns:auto 1fr 1fr;column-gap:8px;font-size:13px"
    return f'<div style="{grid}">' + "\n".join(f"<div>{cell}</div>" for cell in cells) + "</div>"
