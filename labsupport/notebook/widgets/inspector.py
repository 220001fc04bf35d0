"""A chat box over the three panes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import ipywidgets as w

from amnesia_check.markup import folded
from amnesia_check.model.forwarding import chosen_model
from amnesia_check.panes import drawing
from amnesia_check.panes.views import check_view
from labsupport.notebook.bot import Bot, require_bot
from labsupport.notebook.chat import Chat, check_message
from labsupport.notebook.widgets import parts
from labsupport.notebook.widgets.chat_box import ChatBox

RESTART, STOP = "/restart", "/stop "
EMPTY = "<i>What was said, what is stored and what the model saw will appear here.</i>"
# The name of the first control, its first setting, and the HTML of the panes for each setting.
Recording = tuple[str, str, dict[str, str]]


@dataclass(frozen=True)
class Step:
    text: str | None  # None is a restart
    session: str = ""
    replica: str = "A"
    is_stopped: bool = False


def _step(line: str, session: str, replica: str = "A") -> Step:
    """A line of a script, or of a button."""
    if line == RESTART:
        return Step(None)
    return Step(line.removeprefix(STOP), session, replica, line.startswith(STOP))


class Inspector(parts.Panel):
    def __init__(
        self,
        bot: Bot,
        controls: dict[str, w.Widget],
        script: list[Step],
        sessions: Sequence[str],
        restart: bool,
        replicas: bool,
        side_by_side: bool,
        view: str | None,
        buttons: Mapping[str, str],
    ) -> None:
        self.chat: Chat | None = None
        self.controls = controls
        self.session = parts.control("Session", sessions)
        self.replica = parts.control("Replica", ["A", "B"])
        self.status = parts.Status(f"Answers come from {chosen_model().description}.")
        self.old = parts.OldNotice("Your next message plays the conversation on the new code.")
        self.panes = w.HTML(EMPTY)
        self._bot, self._source = bot, ""
        self._steps: list[Step] = []
        self.script, self._side_by_side, self._view = script, side_by_side, view
        self._buttons, self._scroll = buttons, True
        self._idle = parts.IdleTimer(self.stop)
        actions = [parts.button("Play the script", self.play_script)] if script else []
        actions += [parts.button("Kill and restart", self.restart)] if restart else []
        actions.append(parts.button("Start over", lambda: self.play([])))
        route = [self.session] * (len(sessions) > 1) + [self.replica] * replicas
        top = parts.row(*controls.values(), *route, *actions)
        ready = [parts.button(label, partial(self.press, line)) for label, line in buttons.items()]
        inputs = [top, *[parts.row(*ready)] * bool(ready), ChatBox(self.say)]
        super().__init__("the inspector", [*inputs, self.status, self.old, self.panes])
        parts.on_change(controls, lambda: self.play(self._steps))
        self.session.observe(lambda _: self._look(), "value")

    def say(self, text: str) -> None:
        if not text.strip():
            self.status.show("Type a message first.")
            return
        with self.status.busy("waiting for the bot"):
            check_message(text)
            self._do([Step(text, self.session.value, self.replica.value)])

    def press(self, line: str) -> None:
        with self.status.busy("waiting for the bot"):
            self._do([_step(line, self.session.value, self.replica.value)])

    def restart(self) -> None:
        with self.status.busy("restarting the bot"):
            self._do([Step(None)])

    def play_script(self) -> None:
        self.play(self.script)

    def play(self, steps: list[Step]) -> None:
        """Have this conversation from the beginning, under the current settings."""
        with self.status.busy("playing the conversation"):
            self._do(list(steps), anew=True)

    def stop(self, why: str = "This inspector's bot was stopped.") -> None:
        with self.status.busy("stopping the bot"):
            self._close()
        self.status.show(f"{why} Your next message starts it, and plays this conversation again.")

    def record(self) -> Recording:
        """Play the script for each setting of the first control, for a page with no kernel."""
        name, control = next(iter(self.controls.items()), ("", parts.control("", [""])))
        start, recorded = str(control.value), {}
        self._scroll = False  # on a phone, a box that scrolls would catch the reader's finger
        for setting in parts.settings_of(control):
            control.value = setting
            recorded[str(setting)] = self._recorded(self.script)
            for label, line in self._buttons.items():
                html = self._recorded([*self.script, _step(line, self.session.value)])
                recorded[str(setting)] += folded(f"Then press “{label}”", html)
        return name, start, recorded

    def _recorded(self, steps: list[Step]) -> str:
        self.play(steps)
        # The status says why there are no panes.
        html = self.status.value if self.panes.value == EMPTY else self.panes.value
        self.play([])
        return html

    def _look(self) -> None:
        with self.status.busy("looking"):
            self._do([])

    def _do(self, steps: list[Step], anew: bool = False) -> None:
        # An edited cell takes over the conversation, like a changed control.
        if anew or self._source != self._bot.source:
            self._close()
        self._steps = steps if anew else [*self._steps, *steps]
        if not self._steps:
            self.panes.value = EMPTY
            self.old.clear()
            return
        if not self.chat:
            self.chat = self._bot.chat(parts.values(self.controls))
            self._source = self._bot.source
        self._idle.restart()
        self._catch_up(self.chat)
        self._draw(self.chat, steps[-1].session if anew else "")

    def _catch_up(self, chat: Chat) -> None:
        """Take the steps that are still owed, which includes any that a failed start put off."""
        for step in self._steps[len(chat.transcript.events) :]:
            if step.text is None:
                chat.restart()
            elif step.is_stopped:
                chat.stop(step.text, step.session, step.replica, may_fail=True)
            else:
                chat.say(step.text, step.session, step.replica, may_fail=True)

    def _draw(self, chat: Chat, played_last: str) -> None:
        if not self._side_by_side and played_last not in ("", self.session.value):
            # Changing the session draws the panes.
            self.session.value = played_last
            return
        shown = self.session.options if self._side_by_side else [self.session.value]
        for session in shown:
            chat.look(session)
        page = drawing.conversation(chat.transcript, shown, scroll=self._scroll, view=self._view)
        self.panes.value = page._repr_html_()
        self.old.renew(self._bot.file.stem)

    def _close(self) -> None:
        self._idle.cancel()
        if self.chat:
            self.chat.close()
        self.chat = None


def inspector(
    bot: Bot,
    *,
    controls: Mapping[str, Any] | None = None,
    start: Mapping[str, Any] | None = None,
    script: Sequence[str | tuple[str, ...]] = (),
    sessions: Sequence[str] = ("ana",),
    restart: bool = False,
    replicas: bool = False,
    side_by_side: bool = False,
    view: str | None = None,
    buttons: Mapping[str, str] | None = None,
) -> Inspector:
    """Chat with a `%%bot`, and see what was said, what is stored and what the model saw.

    Each control sets the environment variable of its name, and plays the conversation again.
    An item of the script is a text, (session, text), (session, text, replica) or "/restart".
    A text that begins with "/stop " has its reply stopped after the first words.
    `buttons` maps a label to such a text, which a click sends.
    """
    require_bot(bot)
    check_view(view)
    items = [(sessions[0], item) if isinstance(item, str) else item for item in script]
    steps = [_step(text, who, *to) for who, text, *to in items]
    everyone = list(dict.fromkeys([*sessions, *(who for who, *_ in items)]))
    made = {
        name: parts.control(name, choices, (start or {}).get(name))
        for name, choices in (controls or {}).items()
    }
    for line in (buttons or {}).values():
        check_message(line)
    panel = Inspector(
        bot, made, steps, everyone, restart, replicas, side_by_side, view, buttons or {}
    )
    parts.close_on_rerun(bot.file.stem, panel.stop)
    return panel
