import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from labsupport import content


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A small lab that stands where the package's own does."""
    source = tmp_path / "package"
    for folder in ("notebooks/solutions", "snippets", "docs"):
        (source / folder).mkdir(parents=True)
    output = new_output("stream", text="4417\n")
    for name in ("00_start_here", "03_race"):
        text = f"# Lesson {name}\n[a](../snippets/fix.py) [b](../docs/help.md#two-words) 订单"
        code = new_code_cell("print(4417)", outputs=[output], execution_count=1)
        notebook = new_notebook(cells=[new_markdown_cell(text), code])
        nbformat.write(notebook, source / "notebooks" / f"{name}.ipynb")
    for name, text in {
        "notebooks/solutions/03.py": "LOCKED = True\n",
        "snippets/fix.py": "TAG = '<script>'\n",
        "docs/help.md": "# Help\n## Two words\n[c](../notebooks/03_race.ipynb) [d](../tests/x.py)",
        "constraints.txt": "# No pins\n",
    }.items():
        (source / name).write_text(text, encoding="utf-8")
    monkeypatch.setattr(content, "SOURCE", source)
    return source


@pytest.fixture
def lab(release, tmp_path):
    """A learner's copy of that release."""
    from labsupport.commands import lab_copy

    lab_copy.update(tmp_path / "my lab 实验")
    return tmp_path / "my lab 实验"
