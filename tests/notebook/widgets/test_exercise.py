import json

import pytest

import labsupport as lab
from labsupport.notebook.widgets.progress import PATHS, _path
from refresh_notebooks import NOTEBOOKS


@pytest.fixture
def folder(tmp_path, monkeypatch):
    solutions = tmp_path / "notebooks" / "solutions"
    solutions.mkdir(parents=True)
    for name in ("01", "02"):
        (solutions / f"{name}.py").touch()
        (solutions / f"{name}.toml").write_text('checks = ["recall", "isolation"]')
    monkeypatch.chdir(solutions.parent)
    monkeypatch.delenv("LAB_PROGRESS")
    return tmp_path


def test_a_pass_leaves_one_versioned_marker_that_progress_shows(folder, small_bot):
    assert "Lessons | none yet | 01, 02" in repr(lab.progress())
    for _ in range(2):
        assert repr(lab.grade(small_bot, "01")).startswith("Passed.")
    [marker] = (folder / "progress").iterdir()
    assert json.loads(marker.read_text())["version"] == 1
    assert "Lessons | 01 | 02" in repr(lab.progress())


def test_with_progress_off_markers_are_neither_read_nor_written(folder, small_bot, monkeypatch):
    lab.grade(small_bot, "01")
    monkeypatch.setenv("LAB_PROGRESS", "off")
    lab.grade(small_bot, "02")
    assert [marker.name for marker in (folder / "progress").iterdir()] == ["01.json"]
    assert "Lessons | none yet" in repr(lab.progress())


def test_a_bot_that_cannot_start_is_not_yet_and_no_error(folder, make_bot):
    result = repr(lab.grade(make_bot("1 / 0"), "01"))
    assert result.startswith("Not yet.")
    assert "line 1: 1 / 0" in result
    assert not (folder / "progress").exists()


def test_a_prompt_over_the_budget_is_not_yet(folder, small_bot):
    (folder / "notebooks/solutions/01.toml").write_text(
        'checks = ["recall"]\nmax_prompt_tokens = 3'
    )
    assert "larger than the budget of 3" in repr(lab.grade(small_bot, "01"))


def test_an_unknown_or_damaged_exercise_is_named(folder):
    with pytest.raises(lab.LabError, match="There are: 01, 02"):
        lab.hints("99")
    (folder / "notebooks/solutions/01.toml").write_text("checks = [")
    with pytest.raises(lab.LabError, match="01.toml cannot be read"):
        lab.hints("01")


def test_a_path_shows_its_lessons_in_order_with_the_passes(folder, small_bot):
    for name in ("00_start_here", "01_first", "01_first-Copy1", "02_second"):
        (folder / "notebooks" / f"{name}.ipynb").touch()
    lab.grade(small_bot, "02")
    assert repr(_path(next(iter(PATHS)))).splitlines() == [
        "00 · Start here: no exercise",
        "01 · First: to do",
        "02 · Second: ✓ passed",
    ]


def test_the_paths_are_those_of_lesson_00_and_leave_no_lesson_out():
    start = (NOTEBOOKS / "00_start_here.ipynb").read_text(encoding="utf-8")
    for reader, path in PATHS.items():
        assert f"| {reader} | {path.replace(' ', ', ')} |" in start
    assert set(" ".join(PATHS.values()).split()) == {f.name[:2] for f in NOTEBOOKS.glob("*.ipynb")}
