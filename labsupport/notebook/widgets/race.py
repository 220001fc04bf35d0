"""Two requests of one session, stepped through load, model and save in the learner's order."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from html import escape
from typing import Any

import ipywidgets as w

from amnesia_check.engine.transcript import Turn
from amnesia_check.markup import BLUE, CELL, GREEN, GREY, RED, TABLE, as_text
from amnesia_check.model.prompt import unflatten
from amnesia_check.panes import drawing
from labsupport.notebook.bot import Bot, require_bot
from labsupport.notebook.chat import Chat
from labsupport.notebook.widgets import parts

TEXTS = ("My order number is 4417.", "The kettle arrived broken.")
QUESTION = "What is my order number?"
_NEXT = {"": "load", "waits": "waiting", "load": "model", "model": "save"}
_COLOURS = {"waits": RED, "ends": RED, "load": BLUE, "model": GREY, "save": GREEN}


@dataclass
class Track:
    """One request. `steps` maps a moment of the race to what happened then, and a detail."""

    text: str
    replica: str
    turn: Turn | None = None
    steps: dict[int, tuple[str, str]] = field(default_factory=dict)

    @property
    def next(self) -> str:
        return _NEXT.get(self.steps[max(self.steps)][0] if self.steps else "", "done")


class Race(parts.Panel):
    def __init__(self, bot: Bot, controls: dict[str, w.Widget]) -> None:
        self.chat: Chat | None = None
        self.controls = controls
        self.replicas = parts.control("Replicas", [1, 2])
        self.buttons = [parts.button("", partial(self.step, number), True) for number in (0, 1)]
        self.status = parts.Status("Each click takes one request one step further.")
        self.old = parts.OldNotice("Press Start over to race the new code.")
        self.timeline, self.panes = w.HTML(), w.HTML()
        self._bot = bot
        self._idle = parts.IdleTimer(self.reset)
        top = parts.row(*controls.values(), self.replicas, parts.button("Start over", self.reset))
        shown = [top, parts.row(*self.buttons), self.status, self.old, self.timeline, self.panes]
        super().__init__("the race", shown)
        parts.on_change({**controls, "": self.replicas}, self.reset)
        self.reset()

    def step(self, number: int) -> None:
        with self.status.busy(f"request {number + 1}"):
            if self.tracks[number].next == "done":
                return
            if not self.chat:
                self.chat = self._bot.chat(parts.values(self.controls))
                self.old.renew(self._bot.file.stem)
            self._idle.restart()
            self._advance(self.chat, self.tracks[number], self.tracks[1 - number])
            is_over = all(track.next == "done" for track in self.tracks)
            if is_over:
                self.chat.note("Both requests are done. The next turn shows what is left.")
                self.chat.say(QUESTION, may_fail=True)
            self.chat.look("ana")
            self.panes.value = drawing.conversation(self.chat.transcript, ["ana"])._repr_html_()
            if is_over:
                self._close()
            self._draw()

    def reset(self, why: str = "") -> None:
        with self.status.busy("starting over"):
            self._close()
            self.chat, self.panes.value = None, ""
            self.old.clear()
            self.tracks = [Track(TEXTS[0], "A"), Track(TEXTS[1], "AB"[self.replicas.value - 1])]
            self._draw()
        if why:
            self.status.show(why)

    def _advance(self, chat: Chat, track: Track, other: Track) -> None:
        if track.turn is None:
            track.turn = chat.begin(track.text, replica=track.replica)
            if track.turn.waited and other.next in ("model", "save"):
                self._record(track, "waits", "for the lock")
            else:
                self._load(chat, track, track.turn)
        elif track.next == "waiting":
            if chat.engine.arrived(track.turn):  # it was only slow, or a lease ran out
                self._load(chat, track, track.turn)
        elif track.next == "model":
            # The lab's model has held this reply since the load, and lets it go at the save.
            self._record(track, "model", "has a reply")
        else:
            chat.finish(track.turn, may_fail=True)
            self._record(track, "save", "failed" if track.turn.error else "the turn")
            if other.turn and other.next == "waiting":
                chat.engine.arrived(other.turn)
                self._load(chat, other, other.turn)

    def _load(self, chat: Chat, track: Track, turn: Turn) -> None:
        if turn.prompt:
            history = [m for m in unflatten(turn.prompt.messages)[:-1] if m.role != "system"]
            self._record(track, "load", f"{len(history)} messages")
        else:
            chat.finish(turn, may_fail=True)  # the panes show why
            self._record(track, "ends", "no model call")

    def _record(self, track: Track, step: str, detail: str) -> None:
        track.steps[sum(len(each.steps) for each in self.tracks)] = (step, detail)

    def _draw(self) -> None:
        for number, track in enumerate(self.tracks):
            self.buttons[number].description = f"Request {number + 1}: {track.next}"
        self.timeline.value = as_text(_timeline(self.tracks))

    def _close(self) -> None:
        self._idle.cancel()
        if self.chat:
            self.chat.close()


def _timeline(tracks: list[Track]) -> str:
    now, moments = sum(len(track.steps) for track in tracks), range(7)  # six steps and a wait
    lines = [f'<tr><td style="width:190px"></td><td colspan="7" style="{CELL}">time →</td></tr>']
    for number, track in enumerate(tracks, start=1):
        name = f"Request {number}, replica {track.replica}"
        cells, colour = [f'<td style="{CELL}"><b>{name}</b><br>{escape(track.text)}</td>'], ""
        for moment in moments:
            step, detail = track.steps.get(moment, ("", ""))
            # A paler tint carries a step on, for as long as the request is in flight.
            colour = _COLOURS.get(step, colour if moment < now else "")
            tint = f"background-color:rgba({colour},{0.35 if step else 0.12})" if colour else ""
            cells.append(f'<td style="{CELL};{tint}"><b>{step}</b><br>{detail}</td>')
            colour = colour if step in _NEXT else ""
        lines.append(f'<tr style="border-top:1px solid rgba({GREY},0.35)">{"".join(cells)}</tr>')
    style = f"{TABLE};table-layout:fixed;width:100%"
    return f'<table aria-label="Timeline" style="{style}">{"".join(lines)}</table>'


def race(bot: Bot, *, controls: Mapping[str, Any] | None = None) -> Race:
    """Step two requests through a `%%bot`, on one replica or two.

    Each control sets the environment variable of its name, and starts the race over.
    """
    require_bot(bot)
    made = {name: parts.control(name, choices) for name, choices in (controls or {}).items()}
    panel = Race(bot, made)
    parts.close_on_rerun(bot.file.stem, panel.reset)
    return panel
