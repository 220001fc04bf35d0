import nbformat

from labsupport.notebook import exercises
from lesson_09_project import solutions_test
from refresh_notebooks import NOTEBOOKS


def test_a_square_of_the_matrix_runs_pytest(open_lesson):
    lesson = open_lesson("09")
    square = lesson.widget("explore")
    square.choose("fault", "never_sent")
    square.press("Run pytest")
    square.expect("PASSED test_five.py::test_canned[never_sent]")

    square.choose("test", "recall")
    square.press("Run pytest")
    square.expect("assert '4417' in 'Human: What is my order number?'")

    inspector = lesson.inspector()
    inspector.press("Play the script")
    inspector.expect("Lost between the store and the prompt: 2 messages.")


def test_a_pass_is_marked_as_old_when_the_weak_test_is_put_back(open_lesson):
    cells = [cell.source for cell in nbformat.read(next(NOTEBOOKS.glob("09_*")), 4).cells]
    setup, project, spy, bot, test, grade = (
        next(at for at, source in enumerate(cells) if words in source)
        for words in (
            "lab.setup(",
            "def run_pytest(",
            "%%file_in_project conftest.py",
            "%%bot exercise",
            "%%file_in_project test_exercise.py",
            "lab.grade(",
        )
    )
    exercise = exercises.load("09")
    strong = f"%%file_in_project test_exercise.py\n{solutions_test(exercise)}"
    lesson = open_lesson("09", whole=True, run=False)
    for index in (setup, project, spy):
        lesson.run(index)
    lesson.run(bot, f"%%bot exercise\n{exercise.solution}")
    lesson.run(test, strong)
    result = lesson.run(grade)
    result.expect("Passed.")

    lesson.run(test)
    lesson.run(project)
    result.expect_no("This result is old.")
    lesson.run(test, cells[test])
    result.expect("This result is old. It is from before you changed test_exercise.py.")
