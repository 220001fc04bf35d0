import json

import pytest

import labsupport as lab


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
