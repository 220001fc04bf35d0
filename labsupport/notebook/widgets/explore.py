"""Controls for the arguments of a function, over what it shows."""

from collections.abc import Callable
from typing import Any

import ipywidgets as w
from IPython.display import display
from IPython.utils.capture import capture_output

from labsupport.notebook.widgets import parts


def explore(function: Callable[..., Any], button: str | None = None, **choices: Any) -> parts.Panel:
    """Call `function` with one control per keyword: on each change, or on a click of `button`."""
    controls = {name: parts.control(name, options) for name, options in choices.items()}
    status, output = parts.Status(), w.Output()
    old = parts.OldNotice(f"Press {button} again." if button else "Run this cell again.")

    def show() -> None:
        old.renew(None)
        result = function(**parts.values(controls))
        if isinstance(result, str):
            print(result)
        elif result is not None:
            display(result)

    def call() -> None:
        with status.busy("running"), output:
            output.clear_output(wait=True)
            show()

    if button:
        parts.on_change(controls, lambda: old.mark("a control"))
    else:
        parts.on_change(controls, call)
        # It is the browser that sends output to an Output widget, and there may be no browser.
        with capture_output(stderr=False) as first:
            show()
        output.append_stdout(first.stdout)
        for shown in first.outputs:
            output.append_display_data(shown)
    actions = [parts.button(button, call, primary=True)] if button else []
    top = parts.row(*controls.values(), *actions)
    return parts.Panel("the controls", [top, status, old, output])
