"""A learner's clone: start.py opens a copy, and neither a pull nor the tests meet their work."""

import json
import os
import re
import shutil
import site
import subprocess
import sys
import venv
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import nbformat
import pytest
from nbformat.v4 import new_markdown_cell
from websocket import create_connection

from labsupport import content
from labsupport.commands import lab_copy
from labsupport.commands.released_files import FILE_LIST, originals
from releases import RELEASES

ROOT = Path(__file__).resolve().parents[2]
LESSON = "notebooks/01_new_memory_every_request.ipynb"
SOLUTION = (ROOT / "notebooks/solutions/01.py").read_text("utf-8")
GRADE = """import labsupport as lab, nbformat
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
lab.setup()
cells = nbformat.read("01_new_memory_every_request.ipynb", 4).cells
shell.run_cell(next(cell.source for cell in cells if cell.source.startswith("%%bot exercise")))
print(lab.grade(shell.user_ns["exercise"], "01"))"""


def git(folder, *args, check=True):
    author = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", *author, *args], cwd=folder, capture_output=True, text=True)
    assert not check or done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def upstream(tmp_path):
    """This repository, with what is not committed yet."""
    if not content.git(ROOT, "cat-file", "-t", RELEASES[0]):
        pytest.skip("needs the history of the repository")
    folder = tmp_path / "upstream"
    git(tmp_path, "clone", "--no-checkout", ROOT, folder)
    git(folder, "checkout", "-B", "published")
    git(folder, "--work-tree", ROOT, "add", "--all")
    git(folder, "commit", "--allow-empty", "-m", "Today")
    git(folder, "reset", "--hard")
    git(folder, "clean", "-fd")
    return folder


@pytest.fixture
def clone(upstream, tmp_path):
    git(tmp_path, "clone", upstream, "José's clone")
    return tmp_path / "José's clone"


def lend_environment(clone):
    """Give the clone a .venv of this one's libraries. tests/test_start.py really installs."""
    venv.create(clone / ".venv", symlinks=True)
    [packages] = clone.glob(".venv/lib/*/site-packages")
    (packages / "lent.pth").write_text("\n".join(["../../../..", *site.getsitepackages()]))
    for name in ("share", "etc"):
        (clone / ".venv" / name).symlink_to(Path(sys.prefix, name))
    finish_install(clone)


def finish_install(clone):
    code = "import start; start.install = lambda *_: None; start.prepare(['lab', 'tools'])"
    subprocess.run([sys.executable, "-c", code], cwd=clone, check=True, capture_output=True)


@contextmanager
def started(clone, *options):
    """`python3 start.py`. Gives what it printed first, and a client of its JupyterLab."""
    home = clone.parent / "home"
    home.mkdir(exist_ok=True)
    (home / ".profile").write_text("PATH=/usr/bin:/bin\n")
    environment = os.environ | {"HOME": str(home), "SHELL": "/bin/sh", "JUPYTER_TOKEN": "secret"}
    command = [sys.executable, clone / "start.py", "--no-browser", *options]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with subprocess.Popen(command, env=environment, **output) as server:
        try:
            said = ""
            for line in server.stdout:
                said += line
                if url := re.search(r"http://127\.0\.0\.1:\d+", line):
                    break
            assert url, said
            how = {"headers": {"Authorization": "token secret"}, "trust_env": False, "timeout": 300}
            transport = httpx.HTTPTransport(retries=8)  # the port opens after it is printed
            with httpx.Client(base_url=url[0], transport=transport, **how) as client:
                yield said, client
        finally:
            server.terminate()
            server.communicate()


def typed_in_a_terminal(jupyter, echo, options):
    """What a new terminal shows for a line that ends with an echo."""
    name = jupyter.post("/api/terminals", json=options).json()["name"]
    address = f"ws://{jupyter.base_url.netloc.decode()}/terminals/websocket/{name}?token=secret"
    with closing(create_connection(address, 120, http_no_proxy=["*"])) as terminal:
        terminal.send(json.dumps(["stdin", f"{echo} $((6 * 7))\r"]))
        shown = ""
        while " 42\r" not in shown:
            shown += str(json.loads(terminal.recv())[1])
    return shown


def change(path, edit):
    notebook = nbformat.read(path, 4)
    edit(notebook)
    nbformat.write(notebook, path)
    return path.read_bytes()


def solve(notebook):
    [cell] = (cell for cell in notebook["cells"] if cell["source"].startswith("%%bot exercise"))
    cell["source"] = f"%%bot exercise\n{SOLUTION}"


def reword(notebook):
    notebook.cells.append(new_markdown_cell("A new last word."))


def publish(upstream, name=LESSON):
    newer = change(upstream / name, reword)
    git(upstream, "commit", "-am", "Reword a lesson")
    return newer


def test_a_solved_lesson_outlives_a_pull_and_fails_no_test(upstream, clone):
    lend_environment(clone)
    copy, python = clone / "amnesia-lab", clone / ".venv/bin/python"
    with started(clone) as (_, jupyter):
        lesson = jupyter.get(f"/api/contents/{LESSON}").json()
        solve(lesson["content"])
        jupyter.put(f"/api/contents/{LESSON}", json=lesson).raise_for_status()
    grading = {"cwd": copy / "notebooks", "env": os.environ | {"LAB_PROGRESS": "on"}}
    assert b"Passed." in subprocess.check_output([python, "-c", GRADE], **grading)
    mine = (copy / LESSON).read_bytes()
    assert b"setdefault" in mine and git(clone, "status", "--porcelain") == ""

    newer = publish(upstream)
    git(clone, "pull")
    with started(clone) as (said, _):
        assert f"Kept your {LESSON}" in said
    assert (copy / LESSON).read_bytes() == mine and (copy / "progress/01.json").is_file()
    assert (copy / LESSON).with_suffix(".new.ipynb").read_bytes() == newer

    tests = [LESSON, "tests/test_committed_notebooks.py", "-n0", "-q"]
    done = subprocess.run([sys.executable, clone / "start.py", "test", *tests], capture_output=True)
    assert done.returncode == 0 and b" passed" in done.stdout, done.stdout.decode()


def test_a_clone_of_the_last_release_starts_after_a_pull_on_the_venv_that_it_has(clone):
    git(clone, "reset", "--hard", RELEASES[-1])
    lend_environment(clone)
    git(clone, "pull")
    finish_install(clone)
    where = [clone / ".venv/bin/python", "-c", "import amnesia_check as it; print(it.__file__)"]
    assert str(clone) in subprocess.check_output(where, cwd=clone.parent, encoding="utf-8")
    with started(clone) as (_, jupyter):
        assert jupyter.get(f"/api/contents/{LESSON}").is_success


@pytest.mark.parametrize("is_committed", [False, True])
def test_an_edit_that_is_moved_from_the_clone_into_the_copy_stays(upstream, clone, is_committed):
    """If the edit were taken for the release's, the copy would count as unchanged, and go."""
    copy, mine = clone / "amnesia-lab", change(clone / LESSON, solve)
    if is_committed:
        git(clone, "commit", "-am", "My work")
    lab_copy.prepare(copy)
    assert (clone / LESSON).read_bytes() == mine != (copy / LESSON).read_bytes()
    shutil.copy(clone / LESSON, copy / LESSON)
    git(clone, "reset", "--hard", "@{upstream}")
    publish(upstream)
    git(clone, "pull")
    assert f"Kept your {LESSON}" in lab_copy.prepare(copy)[0]
    assert (copy / LESSON).read_bytes() == mine


@pytest.mark.parametrize("package", ["labsupport", "amnesia_check"])
def test_whoever_has_changed_a_package_gets_the_lessons_of_their_own_commit(clone, package):
    theirs = change(clone / LESSON, reword)
    with (clone / package / "__init__.py").open("a") as file:
        file.write("# Changed.\n")
    git(clone, "commit", "-am", "Change the code, and a lesson with it")
    assert originals(clone)[LESSON] == theirs


def test_a_zip_download_resets_its_copy_and_knows_its_own_files(clone, monkeypatch):
    shutil.rmtree(clone / ".git")
    (clone / "notebooks/private.md").write_text("Mine.")
    assert "notebooks/private.md" not in originals(clone)
    lab_copy.prepare(clone / "amnesia-lab")
    change(clone / "amnesia-lab" / LESSON, solve)
    monkeypatch.chdir(clone)
    lab_copy.reset(content.learners_lab(), "01")
    assert (clone / "amnesia-lab" / LESSON).read_bytes() == (clone / LESSON).read_bytes()


def test_the_list_of_the_labs_files_is_that_of_git(upstream):
    """To mend it: git ls-files README.md LICENSE constraints.txt notebooks snippets docs"""
    assert (ROOT / FILE_LIST).read_text("utf-8").split() == sorted(originals(upstream))


def test_the_originals_open_on_request_and_a_login_shell_has_the_labs_commands(clone):
    lend_environment(clone)
    (clone / ".venv/bin/labsupport").touch(0o700)
    with started(clone, "--originals") as (_, jupyter):
        assert jupyter.get("/api/contents/start.py").is_success
        shown = typed_in_a_terminal(jupyter, "command -v labsupport; echo $PATH", {})
    assert f"{clone}/.venv/bin/labsupport" in shown and "/.venv/bin:/usr/bin:/bin 42" in shown
    assert not (clone / "amnesia-lab").exists()


def test_a_terminal_opens_in_the_learners_copy_and_not_where_the_server_was_started(clone):
    lend_environment(clone)
    with started(clone) as (_, jupyter):
        # The File menu names no folder, and the launcher names that of the file browser.
        for asked in ({}, {"cwd": ""}, {"cwd": "notebooks"}):
            folder = clone / "amnesia-lab" / asked.get("cwd", "")
            assert f"<{folder}>" in typed_in_a_terminal(jupyter, 'echo "<$(pwd -P)>"', asked)
