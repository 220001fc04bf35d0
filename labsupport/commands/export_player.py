"""Run a lesson's cells in this process, and play the scripts of the inspectors that they open.

The cells come as JSON on standard input. The recordings are the last line of standard output.
"""

import json
import sys

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from ipywidgets import Widget
from traitlets.config import Config

from labsupport.notebook.widgets.inspector import Inspector, Recording


def play(cells: list[tuple[int, str]]) -> list[tuple[int, Recording]]:
    """Each recording, with the number of its cell."""
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    opened: list[Widget] = []
    Widget.on_widget_constructed(opened.append)
    recordings = []
    for number, source in cells:
        with capture_output():
            result = shell.run_cell(source)
        if error := result.error_before_exec or result.error_in_exec:
            sys.exit(f"Cell {number + 1} raised {type(error).__name__}: {error}".splitlines()[0])
        inspectors = [each for each in opened if isinstance(each, Inspector) and each.script]
        recordings += [(number, inspector.record()) for inspector in inspectors]
        opened.clear()
    return recordings


if __name__ == "__main__":
    print(f"\n{json.dumps(play(json.load(sys.stdin)))}")
