"""Lesson 09's project without its kernel, so that the exercise's test can be graded."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from labsupport.notebook.exercises import Exercise
from labsupport.notebook.grading import learners_test
from lint_bot_cells import bot_cells
from refresh_notebooks import NOTEBOOKS


@contextmanager
def project() -> Iterator[Path]:
    """A folder with the files that the lesson's cells save, where the grader will look."""
    files = bot_cells(NOTEBOOKS / "09_tests_that_catch_it.ipynb", "%%file_in_project ")
    with (
        TemporaryDirectory() as folder,
        patch.dict(os.environ, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"),
        patch.object(learners_test, "project_folder", lambda: Path(folder)),
    ):
        for name, text in files.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        yield Path(folder)


def solutions_test(exercise: Exercise) -> str:
    """The test that the solution gives in a comment."""
    return "\n".join(re.findall(r"(?m)^#(?: {5}(.*))?$", exercise.solution))
