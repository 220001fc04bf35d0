"""The pieces that the widgets share."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from typing import Any

import ipywidgets as w
from IPython.core.getipython import get_ipython

from amnesia_check.errors import LabError
from amnesia_check.markup import RED, as_text, banner, pre
from labsupport.notebook import old_results
from labsupport.notebook.widgets.text_box import TextBox

_STYLE = """<style>
/* The arrow that ipywidgets draws on a list is black, which the dark theme hides. */
.lab-panel .widget-dropdown > select { appearance: auto; background-image: none }
.lab-panel .lab-old ~ * { opacity: 0.55 }
/* Without its kernel, ipywidgets puts an icon on each control and says nothing. */
.lab-panel .jupyter-widgets-disconnected::before { display: none }
.lab-panel.jupyter-widgets-disconnected > * { opacity: 0.5 }
.lab-panel.jupyter-widgets-disconnected::before {
    content: "This widget's kernel has stopped. Run the cells above, then this one.";
    font: bold var(--jp-ui-font-size1) var(--jp-ui-font-family);
    color: var(--jp-ui-font-color1);
}
</style>"""
_closers: dict[str, Callable[[], None]] = {}


class Panel(w.VBox):
    """The outermost box of a widget. Saved without a kernel, it is one line of text."""

    def __init__(self, what: str, children: Sequence[w.Widget]) -> None:
        super().__init__([*children, w.HTML(_STYLE, layout={"display": "none"})])
        self.layout.width = "100%"
        self._what = what
        self.add_class("lab-panel")

    def __repr__(self) -> str:
        return f"Run this cell to open {self._what}."


class Status(w.HTML):
    """One line that says that the widget is busy, or what went wrong."""

    def __init__(self, idle: str = "") -> None:
        super().__init__()
        self.idle = idle
        self._one_at_a_time = threading.RLock()
        self.show(idle)

    def show(self, text: str) -> None:
        self.value = as_text(f'<span role="status">{escape(text)}&nbsp;</span>')

    @contextmanager
    def busy(self, doing: str) -> Iterator[None]:
        # Nothing is disabled meanwhile: that would throw a keyboard user out of the widget.
        with self._one_at_a_time:
            self.show(f"Working: {doing}…")
            try:
                yield
            except LabError as error:
                self.value = as_text(banner(pre(str(error)), RED))
            except KeyboardInterrupt:
                self.show("Interrupted.")
            else:
                self.show(self.idle)


class OldNotice(w.HTML):
    """Stands above a result, and says when that no longer fits its cell or its controls."""

    def __init__(self, remedy: str) -> None:
        super().__init__()
        self._remedy, self._has_result = remedy, False

    def renew(self, bot_name: str | None) -> None:
        """There is a new result, of this bot, or of any bot for None."""
        self.clear()
        self._has_result = True
        old_results.when_changed(bot_name, self.mark)

    def clear(self) -> None:
        self.value, self._has_result = "", False
        self.remove_class("lab-old")

    def mark(self, changed: str) -> None:
        if self._has_result:
            self.value = as_text(old_results.notice(changed, self._remedy))
            self.add_class("lab-old")


class IdleTimer:
    """Stops a widget's bot when nobody uses it, since each bot holds over 100 MB."""

    MINUTES = 5  # well before a bot's client gives up on a reply that a race is holding

    def __init__(self, stop: Callable[[str], None]) -> None:
        self._stop = stop
        self._timer: threading.Timer | None = None

    def restart(self) -> None:
        self.cancel()
        why = f"The bot was stopped after {self.MINUTES} idle minutes, to free its memory."
        self._timer = threading.Timer(60 * self.MINUTES, self._stop, [why])
        self._timer.daemon = True
        self._timer.start()

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()


def row(*children: w.Widget) -> w.HBox:
    return w.HBox(children, layout={"flex_flow": "row wrap", "grid_gap": "2px 10px"})


def button(label: str, action: Callable[[], object], primary: bool = False) -> w.Button:
    made = w.Button(description=label, button_style="primary" * primary, layout={"width": "auto"})
    made.on_click(lambda _: action())
    return made


def control(name: str, choices: Any, start: Any = None) -> w.Widget:
    """A slider for a range, a tick box for a bool, a text box for a string, else a choice."""
    common = {"description": name, "layout": {"width": "auto", "max_width": "100%"}}
    label = {"description_width": "initial"}
    if isinstance(choices, bool):
        return w.Checkbox(value=choices, indent=False, **common)
    if isinstance(choices, str):
        return TextBox(name, choices)
    options = list(choices)
    if not options or (start is not None and start not in options):
        raise LabError(f"The control {name} cannot start at {start!r}: its choices are {options}.")
    value = options[0] if start is None else start
    if isinstance(choices, range):
        common["layout"] = {"width": "420px", "max_width": "100%"}
        limits = {"min": options[0], "max": options[-1], "step": choices.step}
        return w.IntSlider(value, continuous_update=False, style=label, **limits, **common)
    # A list shows its choice in words. Toggle buttons would show it by shade alone.
    return w.Dropdown(options=options, value=value, style=label, **common)


def settings_of(widget: w.Widget) -> Sequence[Any]:
    """Each value that a control can be set to. A text box has only the one that it holds."""
    if isinstance(widget, w.IntSlider):
        return range(widget.min, widget.max + 1, widget.step)
    if isinstance(widget, w.Checkbox):
        return [False, True]
    return getattr(widget, "options", [widget.value])


def values(controls: Mapping[str, w.Widget]) -> dict[str, Any]:
    return {name: widget.value for name, widget in controls.items()}


def on_change(controls: Mapping[str, w.Widget], action: Callable[[], object]) -> None:
    for widget in controls.values():
        widget.observe(lambda _: action(), "value")


def close_on_rerun(name: str, close: Callable[[], None]) -> None:
    """Call `close` when this cell runs again, so that an old widget leaves no process behind."""
    request = getattr(get_ipython(), "parent_header", None) or {}
    cell = f"{request.get('metadata', {}).get('cellId')}/{name}"
    if cell in _closers:
        _closers[cell]()
    _closers[cell] = close
