from contextlib import closing

import pytest

from labsupport.bots import Spares
from lesson_09_project import project


@pytest.fixture
def lesson_09(model):
    """The lesson's project. Gives the learner's test."""
    with project() as folder:
        yield folder / "test_exercise.py"


@pytest.fixture(scope="module")
def spares():
    """As in a kernel, the spares that one grade leaves serve the next."""
    with closing(Spares()) as shared:
        yield shared
