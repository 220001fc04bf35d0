"""An IPython extension that says what to do when a cell is run too early, or has lost `%%bot`."""

from typing import Any

RUN_ABOVE = (
    "If a cell above defines that, it has not run in this kernel. Choose Run > Run All Above "
    "Selected Cell, then run this cell again."
)
_bot_lines: dict[str, str] = {}  # by the id of the cell


def load_ipython_extension(shell: Any) -> None:
    shell.events.register("post_run_cell", _advise)


def _advise(result: Any) -> None:
    source, cell, error = result.info.raw_cell.lstrip(), result.info.cell_id, result.error_in_exec
    if source.startswith("%%bot ") and cell:
        _bot_lines[cell] = source.partition("\n")[0].strip()
    if str(error).startswith("Line magic function `%%bot` not found"):
        print("The %%bot line must be the first of its cell, even above a comment.")
    elif cell in _bot_lines and "def chat(" in source and not source.startswith("%%bot"):
        line = _bot_lines[cell]
        print(f"The bot is unchanged: this cell has lost its first line, `{line}`. Put it back.")
    elif isinstance(error, NameError) or str(error).startswith("Cell magic `"):
        print(RUN_ABOVE)
