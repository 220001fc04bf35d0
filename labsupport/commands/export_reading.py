"""Read one of the lab's files as a notebook."""

import json
from pathlib import Path
from typing import Any

from nbformat import NotebookNode, ValidationError, from_dict, v4
from nbformat.v4.rwbase import rejoin_lines

from amnesia_check.errors import LabError

_OUTPUT_FIELDS = {
    "stream": ("name", "text"),
    "display_data": ("data", "metadata"),
    "execute_result": ("data", "metadata"),
    "error": ("ename", "evalue", "traceback"),
}


def as_notebook(path: Path) -> NotebookNode:
    try:
        text = path.read_text("utf-8-sig")
        if path.suffix == ".ipynb":
            return rejoin_lines(v4.new_notebook(cells=[*map(_sound, json.loads(text)["cells"])]))
    except (ValueError, LookupError, AttributeError, TypeError, ValidationError) as error:
        cause = f"It lacks {error}" if isinstance(error, KeyError) else str(error).splitlines()[0]
        raise LabError(f"Cannot export {path}: {cause}") from None
    if path.suffix == ".py":
        cells = [v4.new_markdown_cell(f"# `{path.name}`"), v4.new_code_cell(text)]
        return v4.new_notebook(cells=cells)
    return v4.new_notebook(cells=[v4.new_markdown_cell(text)])


def _sound(cell: dict[str, Any]) -> NotebookNode:
    """Only what a page shows. JupyterLab opens a cell that strays from the schema elsewhere."""
    source, tags = cell.get("source") or "", (cell.get("metadata") or {}).get("tags") or ()
    if cell["cell_type"] == "markdown":
        return v4.new_markdown_cell(source, attachments=from_dict(cell.get("attachments") or {}))
    if cell["cell_type"] != "code":
        return v4.new_raw_cell(source)
    outputs = [
        v4.new_output(kind, **{name: out[name] for name in _OUTPUT_FIELDS[kind] if out.get(name)})
        for out in from_dict(cell.get("outputs") or [])
        if (kind := out.get("output_type")) in _OUTPUT_FIELDS
    ]
    needed = ["needed"] if "needed" in tags else []
    return v4.new_code_cell(source, outputs=outputs, metadata=from_dict({"tags": needed}))
