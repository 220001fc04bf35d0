import nbformat
import pytest

from labsupport.notebook.grading import learners_test
from refresh_notebooks import NOTEBOOKS


@pytest.fixture
def lesson_09(model, monkeypatch, tmp_path):
    """The lesson's project, with the files that its cells save. Gives the learner's test."""
    folder = tmp_path / "project"
    folder.mkdir()
    for cell in nbformat.read(NOTEBOOKS / "09_tests_that_catch_it.ipynb", as_version=4).cells:
        magic, _, body = cell.source.partition("\n")
        if magic.startswith("%%file_in_project "):
            (folder / magic.split()[1]).write_text(body + "\n", encoding="utf-8")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr(learners_test, "project_folder", lambda: folder)
    return folder / "test_exercise.py"
