"""What was written against a release, or stored by it, works with today's labsupport."""

import ast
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
from labsupport.commands import lab_copy
from labsupport.notebook import exercises
from releases import RELEASES, extract

ROOT = Path(__file__).parents[1]
SMALL_BOT = str(Path(__file__).with_name("small_bot.py"))
# Where each release had the code that copies the lab, and the code that records a pass.
INTERNALS = {
    "e225be8": ("labsupport.install.copying", "labsupport.lessons.exercises"),
    "cffee4a": ("labsupport.commands.copying", "labsupport.notebook.exercises"),
}


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    """A folder for each release, with the release's files in `old/`."""
    folders = {name: tmp_path_factory.mktemp(name, numbered=False) for name in RELEASES}
    for name, folder in folders.items():
        extract(name, folder / "old")
    return folders


@pytest.fixture(scope="module", params=RELEASES)
def release(request, releases):
    """One of those folders, with a learner's copy of that release in `lab/`."""
    copy_lab(releases[request.param], "lab")
    return releases[request.param]


def copy_lab(release, folder):
    run_old(release, f"from {INTERNALS[release.name][0]} import update; update(Path({folder!r}))")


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


def names_in(cell):
    """The names that a cell defines, and those that it takes from earlier cells."""
    if bot := re.match(r"%%bot (\w+)", cell):
        return {bot[1]}, set(re.findall(r"(?m)^(?:from|import) (\w+)", cell))
    defined, used = set(), set()
    for node in ast.walk(ast.parse(re.sub(r"(?m)^%.*", "", cell))):
        if isinstance(node, ast.Name):
            (used if isinstance(node.ctx, ast.Load) else defined).add(node.id)
        elif isinstance(node, ast.alias):
            defined.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            defined.add(node.name)
    return defined, used - defined


def with_what_they_need(wanted, cells):
    """The wanted cells, the first one, and each that defines a name which a later of them uses."""
    kept, needed = [], set()
    for cell in reversed(cells):
        defined, used = names_in(cell)
        if cell in wanted or cell == cells[0] or defined & needed:
            kept.insert(0, cell)
            needed = needed - defined | used
    return kept


def test_its_lessons_run(release, releases):
    """They run in the learner's copy, beside the snippets of their release.

    A cell that a later release still has is run for that release. One that is still today's is run
    with today's snippets, and strictly, as a part of today's notebook.
    """
    later = [releases[name] / "old" for name in RELEASES[RELEASES.index(release.name) + 1 :]]
    notebooks, changed = sorted(release.glob("lab/notebooks/**/*.ipynb")), []
    for notebook in notebooks:
        name, cells = notebook.relative_to(release / "lab"), code_of(notebook)
        covered = {gist(cell) for folder in [*later, ROOT] for cell in code_of(folder / name)}
        if own := [cell for cell in cells if gist(cell) not in covered]:
            # An announced break: a diagnosis runs more than the first release's eight checks.
            code = [
                cell.replace("in report.checks] ==", "in report.checks[:8]] ==")
                if release.name == RELEASES[0]
                # Another: a pause is a finding only after a day.
                else cell.replace("= lab.audit(database)", "= lab.audit(database, paused_for='0')")
                for cell in with_what_they_need(own, cells)
            ]
            # A third: four more checks run by default.
            later_checks = "skip='effects recovery forget sequences'"
            every_check = r"(report = lab\.diagnose\((?!.*only=).*)\)"
            code = [re.sub(every_check, rf"\1, {later_checks})", cell) for cell in code]
            nbformat.write(new_notebook(cells=list(map(new_code_cell, code))), notebook)
            changed.append(name)
    assert len(notebooks) > 10 and changed
    command = [sys.executable, "-m", "pytest", "--nbval-lax", "--nbval-current-env", "-q"]
    command += ["-o", "addopts=", "--nbval-kernel-startup-timeout=180", *changed]
    run = subprocess.run(command, cwd=release / "lab", capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stdout


def test_its_public_functions_take_the_same_calls(release):
    listing = """import inspect, json
def named(function):
    parameters = inspect.signature(function).parameters.values()
    by_place = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
    return by_place, [p.name for p in parameters if p.kind != p.VAR_KEYWORD and p.name[0] != "_"]
result = {name: named(getattr(lab, name)) for name in lab.__all__ if name != "LabError"}"""
    old = json.loads(run_old(release, f"{listing}\nprint(json.dumps(result))"))
    exec(listing, today := {"lab": lab})
    assert "diagnose" in old
    for name, (by_place, by_name) in old.items():
        assert today["result"][name][0][: len(by_place)] == by_place, name
        assert set(today["result"][name][1]) >= set(by_name), name


def test_a_report_keeps_its_fields_and_verdicts(release):
    old = json.loads(run_old(release, f"print(lab.diagnose({SMALL_BOT!r}).to_json())"))
    names = [check["name"] for check in old["checks"]]
    new = json.loads(lab.diagnose(SMALL_BOT, only=names).to_json())
    assert (new["version"], new["bot"]) == (old["version"], old["bot"]) and len(names) >= 8
    for before, now in zip(old["checks"], new["checks"], strict=True):
        assert before.keys() <= now.keys()
        assert all(before[field] == now[field] for field in ("name", "status", "lesson"))


def test_its_progress_and_exercise_files_open(release, monkeypatch):
    run_old(release, f"from {INTERNALS[release.name][1]} import *; record_pass('03')", "lab")
    monkeypatch.chdir(release / "lab")
    monkeypatch.delenv("LAB_PROGRESS")
    assert "Lessons | 03 |" in repr(lab.progress())
    assert all(exercises.load(name).hints for name in exercises.names())
    if release.name != RELEASES[0]:  # its own graders are gone, and today's stand in for them
        assert exercises.load("14").steps == ["answers"]


def test_its_copy_of_the_lab_upgrades_and_keeps_the_learners_work(release):
    copy_lab(release, "upgraded")
    folder = release / "upgraded"
    (folder / "docs/install.md").write_text("Mine.", encoding="utf-8")
    [note] = lab_copy.update(folder)
    assert note.startswith("Kept your docs/install.md")
    assert (folder / "docs/install.md").read_text(encoding="utf-8") == "Mine."
    name = "notebooks/solutions/09.toml"
    assert (folder / name).read_bytes() == (ROOT / name).read_bytes()
