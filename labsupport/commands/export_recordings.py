"""Record a lesson's inspectors, and let a reader switch between the panes with no script."""

import json
import os
import subprocess
import sys
from html import escape
from pathlib import Path

from nbformat import NotebookNode

from amnesia_check.errors import LabError

TIMEOUT = 900  # seconds, for a lesson
_CALL = "lab.inspector("


def record(notebook: NotebookNode, folder: Path) -> list[tuple[int, str]]:
    """The HTML of each inspector that has a script, with the number of its cell."""
    code = {at: cell for at, cell in enumerate(notebook.cells) if cell.cell_type == "code"}
    last = max((at for at, cell in code.items() if _CALL in cell.source), default=-1)
    above = [(at, cell.source) for at, cell in code.items() if at <= last]
    if not above:
        return []
    try:
        return _play([(at, source) for at, source in above if _is_needed(code[at])], folder)
    except LabError:  # an inspector may use a name from any other cell, but those are slow
        return _play(above, folder)


def _is_needed(cell: NotebookNode) -> bool:
    is_tagged = "needed" in cell.metadata.get("tags", ())
    return is_tagged or any(mark in cell.source for mark in ("lab.setup(", "%%bot ", _CALL))


def _play(cells: list[tuple[int, str]], folder: Path) -> list[tuple[int, str]]:
    # An export must not spend a real model's tokens, write to a real store or earn progress.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LAB_")}
    try:
        run = subprocess.run(
            [sys.executable, "-P", "-X", "utf8", "-m", f"{__package__}.export_player"],
            input=json.dumps(cells).encode(),
            capture_output=True,
            cwd=folder,
            env=environment | {"LAB_PROGRESS": "off"},
            timeout=TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"Its cells did not end in {TIMEOUT} s") from None
    if run.returncode or not run.stdout:
        said = run.stderr.decode("utf-8", "replace").strip().rpartition("\n")[2]
        raise LabError(said or f"Its process exited with code {run.returncode}")
    played = enumerate(json.loads(run.stdout.splitlines()[-1]))
    return [(at, _switch(f"recording-{n}", *recording)) for n, (at, recording) in played]


def _switch(group: str, control: str, start: str, panes: dict[str, str]) -> str:
    """A radio button for each setting. export.css shows the panes that follow the checked one."""
    if not control:
        return f"<p><i>This is a recording of the inspector's script.</i></p>{panes[start]}"
    choices = "".join(
        f'<input type="radio" name="{group}" id="{group}-{n}"{" checked" * (setting == start)}>'
        f'<label for="{group}-{n}">{escape(setting)}</label><div class="lab-panes">{html}</div>'
        for n, (setting, html) in enumerate(panes.items())
    )
    legend = f"<legend>The inspector's script, recorded for each <b>{escape(control)}</b></legend>"
    return f'<fieldset class="lab-recording">{legend}{choices}</fieldset>'
