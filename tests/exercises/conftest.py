import pytest

from lesson_09_project import project


@pytest.fixture
def lesson_09(model):
    """The lesson's project. Gives the learner's test."""
    with project() as folder:
        yield folder / "test_exercise.py"
