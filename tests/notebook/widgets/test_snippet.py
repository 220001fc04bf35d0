"""What a lesson offers to copy."""

import re
from pathlib import Path

import nbformat
import pytest
from bs4 import BeautifulSoup

import labsupport as lab
from labsupport.snippet_files import read_all, with_imports

ROOT = Path(__file__).parents[3]


def offered(name):
    """Each button's label, and the text that it copies."""
    page = BeautifulSoup(lab.snippet(name)._repr_html_(), "html.parser")
    return {button.text: button.parent.pre.text for button in page.select("button")}


@pytest.fixture
def snippets(tmp_path, monkeypatch):
    for folder in ("notebooks/solutions", "snippets"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "snippets"


@pytest.mark.parametrize("lesson", ["01", "02", "03", "04", "05", "06"])
def test_each_of_the_six_failures_ends_in_a_short_file_that_needs_no_other(lesson, monkeypatch):
    monkeypatch.chdir(ROOT)
    [file] = (ROOT / "notebooks").glob(f"{lesson}_*.ipynb")
    code = "\n".join(cell.source for cell in nbformat.read(file, as_version=4).cells)
    [name] = re.findall(r'lab\.snippet\("(.*)"\)', code)
    source = (ROOT / "snippets" / name).read_text("utf-8")
    assert offered(name) == {f"Copy {name}": source}
    assert source.count("\n") <= 180


@pytest.mark.parametrize("file", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda file: file.stem)
def test_a_lesson_that_recommends_a_file_that_needs_others_gives_the_command(file):
    def files_of(name):
        return {f"{snippet.name}.py" for snippet in with_imports(name, snippets)}

    snippets = read_all(ROOT)
    text = "\n".join(cell.source for cell in nbformat.read(file, as_version=4).cells)
    covered = set().union(*map(files_of, re.findall(r'lab\.snippet\("(.*)"\)', text)))
    for name in re.findall(r"labsupport copy (\w+)", text):
        covered |= files_of(name)
    linked = set(re.findall(r"\(\.\./snippets/(\w+\.py)\)", text))
    assert {name for name in linked - covered if len(files_of(name)) > 1} == set()


def test_a_file_that_needs_others_names_them_all_and_gives_the_command(snippets):
    source = "import os, store\nTAG = '</pre><script>'\n"
    (snippets / "bot.py").write_text(source)
    (snippets / "store.py").write_text("def load():\n    from lock import hold\n")
    for name in ("lock.py", "unused.py"):
        (snippets / name).write_text("")
    page = BeautifulSoup(lab.snippet("bot.py")._repr_html_(), "html.parser")
    assert "It needs lock.py, store.py." in page.text and not page.select("script")
    assert offered("bot.py") == {
        "Copy the command": "labsupport copy bot src/shop/memory",
        "Copy only bot.py": source,
    }


def test_an_unknown_or_broken_file_gets_a_sentence(snippets):
    (snippets / "bot.py").write_text("\ndef chat(:\n")
    with pytest.raises(lab.LabError, match="There is no snippet 'bots.py'. There are: bot."):
        lab.snippet("bots.py")
    with pytest.raises(lab.LabError, match="Line 2 of bot.py"):
        lab.snippet("bot.py")
