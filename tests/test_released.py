"""What was written against a release, or stored by it, works with today's labsupport."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

import labsupport as lab
from labsupport.commands import copying
from labsupport.notebook import exercises
from releases import RELEASES, extract

ROOT = Path(__file__).parents[1]
NEEDS_ONLY_THE_FIRST_CELL = re.compile(r'lab\.\w+\(("[\w.]+")?\)')
SMALL_BOT = str(Path(__file__).with_name("small_bot.py"))


@pytest.fixture(scope="module", params=RELEASES[:1])  # where the formats below began
def release(request, tmp_path_factory):
    """The release's files. Its package is in `old/`, and its lessons are in `lab/`."""
    folder = tmp_path_factory.mktemp("release")
    extract(request.param, folder / "old")
    run_old(folder, "from labsupport.install.copying import update; update(Path('lab'))")
    return folder


def run_old(release, code, cwd=""):
    environment = os.environ | {"PYTHONPATH": str(release / "old"), "LAB_PROGRESS": "on"}
    start = "from pathlib import Path; import labsupport as lab; assert 'old' in lab.__file__\n"
    command = [sys.executable, "-c", start + code]
    return subprocess.check_output(command, cwd=release / cwd, env=environment, encoding="utf-8")


def code_of(notebook):
    cells = nbformat.read(notebook, as_version=4).cells if notebook.exists() else []
    return [cell.source for cell in cells if cell.cell_type == "code"]


def gist(cell):
    """Two cells that differ only in how they name the model ask the same of labsupport."""
    return re.sub(r'"gpt-[\w.-]+"|os\.environ\["OPENAI_MODEL"\]|import os\n|\s', "", cell)


def test_its_notebooks_run(release):
    """Code that is still today's is run, strictly, by the rest of the suite."""
    old = [file.relative_to(release / "lab") for file in release.glob("lab/**/*.ipynb")]
    changed = []
    for name in old:
        first, *rest = code_of(release / "lab" / name)
        today = set(map(gist, code_of(ROOT / name)))
        gone = [cell for cell in [first, *rest] if gist(cell) not in today]
        changed += [name] * bool(gone)
        if gone and all(map(NEEDS_ONLY_THE_FIRST_CELL.fullmatch, gone)):
            cells = [new_code_cell(cell) for cell in [first, *gone]]
            nbformat.write(new_notebook(cells=cells), release / "lab" / name)
    assert len(old) > 10 and changed
    # The one announced break: a diagnosis has more checks, which follow the first eight.
    lesson = release / "lab/notebooks/12_diagnose_your_own_bot.ipynb"
    text = lesson.read_text("utf-8").replace("in report.checks] ==", "in report.checks[:8]] ==")
    lesson.write_text(text, "utf-8")
    command = [sys.executable, "-m", "pytest", "--nbval-lax", "--nbval-current-env", "-q"]
    command += ["-o", "addopts=", "--nbval-kernel-startup-timeout=180", *changed]
    run = subprocess.run(command, cwd=release / "lab", capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stdout


def test_its_public_names_keep_their_arguments(release):
    listing = """import inspect, json
def named(function):
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind != p.VAR_KEYWORD]
print(json.dumps({name: named(getattr(lab, name))
                  for name in lab.__all__ if name != "LabError"}))"""
    old = json.loads(run_old(release, listing))
    start = "import labsupport as lab\n"
    new = json.loads(subprocess.check_output([sys.executable, "-c", start + listing]))
    assert old and {name: new[name][: len(old[name])] for name in old} == old


def test_a_report_keeps_its_fields_and_verdicts(release):
    old = json.loads(run_old(release, f"print(lab.diagnose({SMALL_BOT!r}).to_json())"))
    new = json.loads(lab.diagnose(SMALL_BOT, context_tokens=4000).to_json())
    assert (new["version"], new["bot"]) == (old["version"], old["bot"])
    assert len(new["checks"]) > len(old["checks"]) == 8  # the later checks follow these
    for before, now in zip(old["checks"], new["checks"], strict=False):
        assert before.keys() <= now.keys()
        assert all(before[field] == now[field] for field in ("name", "status", "lesson"))


def test_its_progress_and_exercise_files_open(release, monkeypatch):
    run_old(release, "from labsupport.lessons.exercises import *; record_pass('03')", "lab")
    monkeypatch.chdir(release / "lab")
    monkeypatch.delenv("LAB_PROGRESS")
    assert "Lessons | 03 |" in repr(lab.progress())
    assert all(exercises.load(name).hints for name in exercises.names())


def test_its_copy_of_the_lab_upgrades_and_keeps_the_learners_work(release):
    run_old(release, "from labsupport.install.copying import update; update(Path('upgraded'))")
    folder = release / "upgraded"
    (folder / "snippets/test_memory.py").write_text("Mine.", encoding="utf-8")
    [note] = copying.update(folder)
    assert note.startswith("Kept your snippets/test_memory.py")
    assert (folder / "snippets/test_memory.py").read_text(encoding="utf-8") == "Mine."
    name = "notebooks/solutions/09.toml"
    assert (folder / name).read_bytes() == (ROOT / name).read_bytes()
