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
from labsupport.commands import copying, learners_copy
from labsupport.commands.originals import FILE_LIST, originals
from releases import RELEASES

ROOT = Path(__file__).resolve().parents[2]
LESSON = "notebooks/01_new_memory_every_request.ipynb"
ONLY_RUN = "notebooks/06_langgraph_without_checkpointer.ipynb"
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


def change(path, edit):
    notebook = nbformat.read(path, 4)
    edit(notebook)
    nbformat.write(notebook, path)
    return path.read_bytes()


def solve(notebook):
    [cell] = (cell for cell in notebook["cells"] if cell["source"].startswith("%%bot exercise"))
    cell["source"] = f"%%bot exercise\n{SOLUTION}"


def run(notebook):
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.update(execution_count=99, outputs=[])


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


@pytest.fixture
def old_clone(upstream, clone):
    """A clone of the first release, with work in it, and one commit to pull that collides."""
    git(clone, "reset", "--hard", RELEASES[0])
    change(clone / LESSON, solve)
    change(clone / LESSON, lambda notebook: notebook.cells.append(new_markdown_cell("My note.")))
    change(clone / ONLY_RUN, run)
    (clone / "notebooks/scratch.py").write_text("MINE = True\n")
    passing = "from labsupport.lessons.exercises import record_pass; record_pass('01')"
    earning = os.environ | {"LAB_PROGRESS": "on"}
    subprocess.run([sys.executable, "-c", passing], cwd=clone, env=earning, check=True)
    publish(upstream)
    return clone


def assert_carried(clone, mine):
    copy, released = clone / "amnesia-lab", clone.parent / "upstream"
    assert (copy / LESSON).read_bytes() == mine
    newer = (copy / LESSON).with_suffix(".new.ipynb")
    assert newer.read_bytes() == (released / LESSON).read_bytes()
    assert (copy / ONLY_RUN).read_bytes() == (released / ONLY_RUN).read_bytes()
    assert (copy / "notebooks/scratch.py").read_text() == "MINE = True\n"
    assert json.loads((copy / "progress/01.json").read_bytes())["exercise"] == "01"


def test_work_in_a_clone_of_the_first_release_is_carried_into_the_copy(old_clone):
    mine = (old_clone / LESSON).read_bytes()
    git(old_clone, "pull", "--autostash", check=False)
    lend_environment(old_clone)
    before = git(old_clone, "status", "--porcelain")
    with started(old_clone) as (said, jupyter):
        assert jupyter.get("/api/contents/progress/01.json").is_success
    assert_carried(old_clone, mine)
    assert git(old_clone, "status", "--porcelain") == before

    [advice] = re.findall(r"^  git (.*)", said, re.MULTILINE)
    git(old_clone, *advice.split())
    assert git(old_clone, "status", "--porcelain") == "?? notebooks/scratch.py\n"
    assert learners_copy.prepare(old_clone / "amnesia-lab") == []
    assert_carried(old_clone, mine)


@pytest.mark.parametrize("how", ["--rebase", "--no-rebase"])
def test_committed_work_is_carried_from_a_pull_that_stopped_at_it(old_clone, how):
    mine = (old_clone / LESSON).read_bytes()
    git(old_clone, "commit", "-am", "My work")
    git(old_clone, "pull", how, check=False)
    learners_copy.prepare(old_clone / "amnesia-lab")
    assert_carried(old_clone, mine)
    if how == "--no-rebase":  # the manual's way to end the merge
        git(old_clone, "reset", "--merge", "@{upstream}")
        assert git(old_clone, "status", "--porcelain") == "?? notebooks/scratch.py\n"
        assert learners_copy.prepare(old_clone / "amnesia-lab") == []


def test_a_committed_edit_is_reset_and_does_not_come_back(clone):
    copy, original = clone / "amnesia-lab", (clone / LESSON).read_bytes()
    mine = change(clone / LESSON, solve)
    git(clone, "commit", "-am", "My work")
    learners_copy.prepare(copy)
    assert (copy / LESSON).read_bytes() == mine
    assert "save them first" in copying.reset(copy, "1")
    assert learners_copy.prepare(copy) == []
    assert (copy / LESSON).read_bytes() == original
    assert (copy / LESSON).with_suffix(".mine.ipynb").read_bytes() == mine


def test_work_in_the_clone_never_replaces_work_in_the_copy(clone):
    copy = clone / "amnesia-lab"
    learners_copy.prepare(copy)
    in_copy, in_clone = change(copy / LESSON, solve), change(clone / LESSON, reword)
    learners_copy.prepare(copy)
    assert (copy / LESSON).read_bytes() == in_copy
    assert (copy / LESSON).with_suffix(".mine.ipynb").read_bytes() == in_clone


def test_a_zip_download_resets_its_copy_and_knows_its_own_files(clone, monkeypatch):
    shutil.rmtree(clone / ".git")
    (clone / "notebooks/private.md").write_text("Mine.")
    assert "notebooks/private.md" not in originals(clone)
    learners_copy.prepare(clone / "amnesia-lab")
    change(clone / "amnesia-lab" / LESSON, solve)
    monkeypatch.chdir(clone)
    copying.reset(content.learners_lab(), "01")
    assert (clone / "amnesia-lab" / LESSON).read_bytes() == (clone / LESSON).read_bytes()


def test_the_list_of_the_labs_files_is_that_of_git(upstream):
    """To mend it: git ls-files README.md LICENSE constraints.txt notebooks snippets docs"""
    assert (ROOT / FILE_LIST).read_text("utf-8").split() == sorted(originals(upstream))


def test_the_originals_open_on_request_and_a_login_shell_has_the_labs_commands(clone):
    lend_environment(clone)
    (clone / ".venv/bin/labsupport").touch(0o700)
    with started(clone, "--originals") as (_, jupyter):
        assert jupyter.get("/api/contents/start.py").is_success
        name = jupyter.post("/api/terminals").json()["name"]
        address = f"ws://{jupyter.base_url.netloc.decode()}/terminals/websocket/{name}?token=secret"
        with closing(create_connection(address, 120, http_no_proxy=["*"])) as terminal:
            terminal.send(json.dumps(["stdin", "command -v labsupport; echo $PATH $((6 * 7))\r"]))
            shown = ""
            while " 42\r" not in shown:
                shown += str(json.loads(terminal.recv())[1])
    assert f"{clone}/.venv/bin/labsupport" in shown and "/.venv/bin:/usr/bin:/bin 42" in shown
    assert not (clone / "amnesia-lab").exists()
