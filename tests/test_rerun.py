"""The second run of a notebook's cells finds a cell that cannot be run again."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

CELLS = [
    "from labsupport import LabError\ndatabase, is_open = 'shop.db', True",
    "database.upper()",
    "if not is_open:\n    raise LabError('Run the first cell again.')",
    "database, is_open = None, False",
]


def test_a_name_that_a_later_cell_takes_is_found_and_a_line_of_advice_passes(tmp_path):
    nbformat.write(new_notebook(cells=[*map(new_code_cell, CELLS)]), tmp_path / "new.ipynb")
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-prerun", "--nbval", "--nbval-current-env", "-rf"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parent), "PYTEST_ADDOPTS": ""},
        capture_output=True,
        encoding="utf-8",
    )
    assert re.findall(r"(?m)^FAILED \S+::(Cell \d(?: again)?)", run.stdout) == ["Cell 1 again"]
    assert "1 failed, 7 passed" in run.stdout
