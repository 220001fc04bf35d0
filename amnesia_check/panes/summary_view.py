"""Each turn as a tile: what every summariser was shown, and what reached the last prompt."""

from collections import Counter
from html import escape
from itertools import groupby

from amnesia_check.engine.summaries import summary_calls
from amnesia_check.engine.transcript import ModelCall, Transcript, Turn
from amnesia_check.markup import BLUE, GREEN, GREY, RED, Page, banner
from amnesia_check.panes.by_design import quotes
from amnesia_check.panes.coverage import read_for, take_summaries

MOST_TILES, MOST_SUMMARIES = 12, 4
_SLICE = 100  # characters: a long turn may be cut, or be read in several pieces
_COLOURS = {"sent": GREEN, "summarised": BLUE, "read": BLUE, "passed on": BLUE, "kept": GREY}
# A tile is never narrower than its longest word. In a narrow window the strip takes more lines.
_PLACE = "display:inline-block;vertical-align:top;min-width:88px"
_TILE = "padding:3px 4px;margin:1px;border-radius:6px;font-size:11px"
_ONE_LINE = "overflow:hidden;text-overflow:ellipsis;white-space:nowrap"


def draw(transcript: Transcript, session: str) -> Page:
    talk = [turn for turn in transcript.turns if turn.session == session]
    if not talk or not (answer := talk[-1].answer):
        return Page("", "")
    calls, strips = summary_calls(talk), []
    made = [(end, own) for end, turn in enumerate(talk, 1) if (own := summary_calls([turn]))]
    for number, (end, own) in list(enumerate(made, 1))[-MOST_SUMMARIES:]:
        label = f"What the summariser saw for summary {number}, in turn {end}"
        strips.append((label, _summarisers_marks(talk[:end], own, calls)))
    marks = marks_of(talk)
    size = f"{answer.prompt.tokens:,} tokens" + ", refused" * bool(answer.refusal)
    strips.append((f"The last prompt ({size})", marks))
    html = [_strip(label, each, talk, each is marks) for label, each in strips]
    text = [f"{label}: {_in_words(each)}" for label, each in strips]
    if lost := _in_words([mark if mark in ("dropped", "cut") else "" for mark in marks]):
        text.append(f"Not in the prompt, and not read whole for its summary: {lost}.")
        html.append(banner(f"✗ {text[-1]}", RED))
    return Page("\n".join(html), "\n".join(text))


def marks_of(talk: list[Turn]) -> list[str]:
    """How each turn's question reached the last prompt."""
    calls, last = summary_calls(talk), talk[-1]
    held, rest = take_summaries(last.prompt.text if last.prompt else "", calls)
    read, marks = read_for(held, calls), []
    later = Counter(turn.text for turn in talk)
    for turn in talk:
        later[turn.text] -= 1  # of two turns with the same words, the newer is the one sent
        if quotes(rest, turn.text.strip()) and rest.count(turn.text.strip()) > later[turn.text]:
            marks.append("refused" if last.answer and last.answer.refusal else "sent")
        elif _is_whole(turn, read):
            marks.append("summarised")
        else:
            marks.append("cut" if _has_a_part(turn, talk, rest + read) else "dropped")
    return marks


def _summarisers_marks(talk: list[Turn], own: list[ModelCall], calls: list[ModelCall]) -> list[str]:
    before = calls[: calls.index(own[0])]
    _, itself = take_summaries(read_for(own, own), before)
    all_read, marks = read_for(own, calls), []
    for turn, mark in zip(talk, marks_of(talk), strict=True):
        if mark in ("sent", "refused"):
            marks.append("kept")
        elif _is_whole(turn, all_read):
            marks.append("read" if _is_whole(turn, itself) else "passed on")
        elif mark == "summarised":  # by an older summary, which is still sent
            marks.append("kept")
        else:
            marks.append("cut" if _has_a_part(turn, talk, all_read) else "not shown")
    return marks


def _slices(turn: Turn) -> list[str]:
    text = turn.text.strip()
    starts = [*range(0, len(text) - _SLICE, _SLICE), max(0, len(text) - _SLICE)]
    return [text[at : at + _SLICE] for at in starts]


def _is_whole(turn: Turn, text: str) -> bool:
    return all(quotes(text, part) for part in _slices(turn))


def _has_a_part(turn: Turn, talk: list[Turn], text: str) -> bool:
    """Its start or its end is there, and is no other turn's."""
    first, *_, last = _slices(turn) * 2
    ends = [part for part in (first, last) if quotes(text, part)]
    return any(sum(part in other.text for other in talk) == 1 for part in ends)


def _runs(marks: list[str], apart: bool = False) -> list[tuple[int, int, str]]:
    """The first turn, the last turn and the mark of each run of like marks."""
    groups = groupby(enumerate(marks, 1), lambda each: (each[1], each[0] * apart))
    runs = [(mark, [number for number, _ in group]) for (mark, _), group in groups]
    return [(numbers[0], numbers[-1], mark) for mark, numbers in runs]


def _name(first: int, last: int) -> str:
    return f"turn {first}" if first == last else f"turns {first}–{last}"


def _in_words(marks: list[str]) -> str:
    return ", ".join(f"{_name(first, last)} {mark}" for first, last, mark in _runs(marks) if mark)


def _strip(label: str, marks: list[str], talk: list[Turn], with_text: bool) -> str:
    tiles = []
    for first, last, mark in _runs(marks, apart=len(talk) <= MOST_TILES):
        colour = _COLOURS.get(mark, RED)
        line = "dashed" if colour == RED else "solid"
        look = f"border:1px {line} rgb({colour});background-color:rgba({colour},0.22)"
        said = escape(talk[first - 1].text[:80])
        words = f'<div style="{_ONE_LINE}" title="{said}">{said}</div>' * with_text
        share = (last - first + 1) * 1000 // len(talk) / 10
        tiles.append(
            f'<div style="{_PLACE};width:{share}%"><div style="{_TILE};{look}">'
            f"{_name(first, last)}<br><b>{'✗ ' * (colour == RED)}{mark}</b>{words}</div></div>"
        )
    heading = f'<div style="margin-top:6px;font-size:13px"><b>{label}</b></div>'
    return f"{heading}<div>{''.join(tiles)}</div>"
