"""What nbval does not see: how a notebook is committed, and where its links lead."""

import re
from pathlib import Path
from urllib.parse import unquote

import nbformat
import pytest

from refresh_notebooks import WIDGET_VIEW, all_notebooks

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("[dns]*/**/*.md")]
each_notebook = pytest.mark.parametrize("file", all_notebooks(), ids=lambda file: file.stem)


def cells(file, kind):
    return [cell for cell in nbformat.read(file, as_version=4).cells if cell.cell_type == kind]


@each_notebook
def test_every_cell_was_run_in_order(file):
    counts = [cell.execution_count for cell in cells(file, "code")]
    assert counts == list(range(1, len(counts) + 1))


@each_notebook
def test_outputs_read_without_a_kernel(file):
    assert "widgets" not in nbformat.read(file, as_version=4).metadata
    for cell in cells(file, "code"):
        for output in cell.outputs:
            assert output.output_type != "error"
            assert output.get("name") != "stderr"
            assert WIDGET_VIEW not in output.get("data", {})
            assert not re.search(r"/(tmp|home|root|Users)/|site-packages", output.get("text", ""))


@pytest.mark.parametrize("file", all_notebooks() + PAGES, ids=lambda f: str(f.relative_to(ROOT)))
def test_links_lead_somewhere(file):
    if file.suffix == ".md":
        text = file.read_text(encoding="utf-8")
    else:
        text = "\n".join(cell.source for cell in cells(file, "markdown"))
    prose = re.sub(r"(?s)```.*?```", "", text)
    targets = [unquote(target) for target in re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose)]
    assert [target for target in targets if not (file.parent / target).exists()] == []
