"""Controls for the arguments of a function, over what it shows."""

from collections.abc import Callable
from typing import Any

import ipywidgets as w
from IPython.display import display

from labsupport.widgets import parts


def explore(function: Callable[..., Any], button: str | None = None, **choices: Any) -> parts.Panel:
    """Call `function` with one control per keyword: on each change, or on a click of `button`."""
    controls = {name: parts.control(name, options) for name, options in choices.items()}
    status, output = parts.Status(), w.Output()

    def call() -> None:
        with status.busy("running"), output:
            output.clear_output(wait=True)
            result = function(**parts.values(controls))
            if isinstance(result, str):
                print(result)
            elif result is not None:
                display(result)

    if not button:
        parts.on_change(controls, call)
        call()
    actions = [parts.button(button, call, primary=True)] if button else []
    return parts.Panel("the controls", [parts.row(*controls.values(), *actions), status, output])
