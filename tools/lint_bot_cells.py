"""Run ruff on the cells that are saved as files, which it skips because of their magic."""

import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat

from refresh_notebooks import NOTEBOOKS, all_notebooks


def bot_cells(notebook: Path, magic: str = "%%bot ") -> dict[str, str]:
    """The programs in a notebook, by name."""
    cells = (cell.source.partition("\n") for cell in nbformat.read(notebook, as_version=4).cells)
    return {top.split()[1]: f"{code}\n" for top, _, code in cells if top.startswith(magic)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for file in all_notebooks():
            for name, source in bot_cells(file, magic="%%").items():
                if name.endswith(".json"):
                    continue
                Path(folder, f"{file.stem}__{name}").with_suffix(".py").write_text(
                    source, encoding="utf-8"
                )
        ruff = [sys.executable, "-m", "ruff"]
        options = ["--no-cache", "--config", "pyproject.toml", folder]
        options += ["--config", "lint.isort.known-first-party = ['bot']"]  # lesson 09's
        commands = [[*ruff, "check", *options], [*ruff, "format", "--diff", *options]]
        sys.exit(max(subprocess.call(command, cwd=NOTEBOOKS.parent) for command in commands))
