import os
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell

from amnesia_check.errors import LabError
from labsupport import content
from labsupport.commands import lab_copy

RACE = "notebooks/03_race.ipynb"


def edit(path, source):
    notebook = nbformat.read(path, 4)
    notebook.cells[1].source = source
    nbformat.write(notebook, path)
    return path.read_bytes()


def run(path):
    """Save a notebook as JupyterLab does after Shift+Enter on every cell."""
    notebook = nbformat.read(path, 4)
    notebook.cells[1].update(execution_count=7, outputs=[], metadata={"trusted": True})
    notebook.cells.append(new_code_cell())
    notebook.metadata["language_info"] = {"name": "python", "version": "3.14.0"}
    nbformat.write(notebook, path)
    return path.read_bytes()


def copies(lab):
    return {path.name: path.read_bytes() for path in lab.glob("notebooks/03_race.*.ipynb")}


@pytest.mark.parametrize("change", [run, lambda path: edit(path, "mine")])
def test_a_second_start_touches_nothing(lab, change):
    saved = change(lab / RACE)
    assert lab_copy.update(lab) == []
    assert (lab / RACE).read_bytes() == saved and copies(lab) == {}


def test_an_edit_outlives_an_upgrade_and_the_newer_lesson_is_put_beside_it(lab, release):
    mine, newer = edit(lab / RACE, "mine"), edit(release / RACE, "newer")
    [note] = lab_copy.update(lab)
    assert RACE in note and "03_race.new.ipynb" in note
    assert (lab / RACE).read_bytes() == mine and copies(lab) == {"03_race.new.ipynb": newer}
    assert lab_copy.update(lab) == []

    also_mine = edit(lab / "notebooks/03_race.new.ipynb", "also mine")
    newest = edit(release / RACE, "newest")
    lab_copy.update(lab)
    assert (lab / RACE).read_bytes() == mine
    assert copies(lab) == {"03_race.new.ipynb": also_mine, "03_race.new2.ipynb": newest}


@pytest.mark.parametrize("upgrade", [run, lambda path: edit(path, "newer")])
def test_a_notebook_that_was_only_run_is_upgraded(lab, release, upgrade):
    run(lab / RACE)
    newer = upgrade(release / RACE)
    assert lab_copy.update(lab) == []
    assert (lab / RACE).read_bytes() == newer and copies(lab) == {}


@pytest.mark.parametrize("damage", [b"", b"[]", b'{"cells": [1]}', b"\xff\xfe{"])
def test_a_damaged_notebook_and_manifest_lose_nothing(lab, damage):
    for name in (RACE, lab_copy.MANIFEST):
        (lab / name).write_bytes(damage)
    lab_copy.update(lab)
    assert (lab / RACE).read_bytes() == damage and list(copies(lab)) == ["03_race.new.ipynb"]


def test_a_file_that_a_release_drops_goes_unless_it_was_edited(lab, release):
    mine = edit(lab / RACE, "mine")
    (lab / "docs/notes.md").write_bytes(b"mine")
    for name in (RACE, "snippets/fix.py"):
        (release / name).unlink()
    lab_copy.update(lab)
    assert (lab / RACE).read_bytes() == mine and (lab / "docs/notes.md").exists()
    assert not (lab / "snippets/fix.py").exists()


def test_a_folder_from_a_newer_format_is_left_alone(lab):
    (lab / lab_copy.MANIFEST).write_bytes(b'{"version": 2}')
    with pytest.raises(LabError, match="newer labsupport"):
        lab_copy.update(lab)


@pytest.mark.parametrize("lesson", ["3", "03", "race", "03_Race", RACE])
def test_reset_keeps_every_copy(lab, release, lesson):
    first = edit(lab / RACE, "first")
    assert "03_race.mine.ipynb" in lab_copy.reset(lab, lesson)
    second = edit(lab / RACE, "second")
    lab_copy.reset(lab, lesson)
    run(lab / RACE)
    lab_copy.reset(lab, lesson)
    assert (lab / RACE).read_bytes() == (release / RACE).read_bytes()
    assert copies(lab) == {"03_race.mine.ipynb": first, "03_race.mine2.ipynb": second}


@pytest.mark.parametrize("lesson", ["", "7", "r", "../nothing"])
def test_reset_lists_the_lessons_when_it_cannot_tell_which(lab, lesson):
    with pytest.raises(LabError, match="Choose from: 00_start_here, 03_race"):
        lab_copy.reset(lab, lesson)


def test_reset_in_a_checkout_restores_the_committed_lesson(release):
    (release / "labsupport").mkdir()
    (release / "start.py").touch()
    with pytest.raises(LabError, match="has no git to take the original from"):
        lab_copy.reset(release, "03")
    author = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Lessons"]):
        assert content.git(release, *command) is not None
    original = (release / RACE).read_bytes()
    mine = edit(release / RACE, "mine")
    lab_copy.reset(release, "03")
    assert (release / RACE).read_bytes() == original
    assert copies(release) == {"03_race.mine.ipynb": mine}


def test_the_lab_is_found_from_inside_and_not_from_outside(lab, monkeypatch):
    monkeypatch.chdir(lab / "snippets")
    assert content.require_lab() == lab
    monkeypatch.chdir(lab.parent)
    with pytest.raises(LabError, match="is not in a lab"):
        content.require_lab()


def test_pytest_in_the_copy_runs_the_lessons_on_the_default_lab(lab):
    (lab / "notebooks/00_start_here.ipynb").unlink()
    edit(lab / RACE, "raise SystemError('the copy that reset keeps is not run')")
    lab_copy.reset(lab, "03")
    check = "assert 'LAB_MODEL' not in os.environ and os.environ['LAB_PROGRESS'] == 'off'"
    edit(lab / RACE, f"import os\n{check}\nprint(4417)")
    environment = os.environ | {"LAB_MODEL": "real", "LAB_PROGRESS": "on"}
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # the other plugins take seconds to import
    command = [sys.executable, "-m", "pytest", "-p", "nbval.plugin"]
    done = subprocess.run(command, cwd=lab, env=environment, capture_output=True, timeout=600)
    assert done.returncode == 0 and b"1 passed" in done.stdout, done.stdout.decode()
