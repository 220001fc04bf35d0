"""amnesia-check, really installed into an empty environment, from a wheel and from a git URL."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import labsupport

ROOT = Path(__file__).resolve().parents[2]
BOT = ROOT / "tests/small_bot.py"
UV = [sys.executable, "-m", "uv", "--quiet"]
pytestmark = pytest.mark.installs


def from_a_wheel(folder):
    """Built by way of a source archive, as build tools do by default."""
    build = [*UV, "build", "-p", sys.executable, "-o", folder, ROOT / "packaging/check"]
    subprocess.run(build, check=True)
    return [next(folder.glob("*.whl")), "-c", ROOT / "constraints.txt"]


def from_a_git_url(folder):
    """Today's files, committed or not, beside a project's much older pins."""
    clone = folder / "clone"
    for name in ("labsupport", "packaging", "snippets"):
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "LICENSE", clone)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Today"]):
        subprocess.run([*git, *command], cwd=clone, check=True, capture_output=True)
    url = f"git+{clone.as_uri()}#subdirectory=packaging/check"
    return [url, "redis==4.6.0", "psutil==5.9.8", "pytest==7.4.4"]


@pytest.fixture(scope="module", params=[from_a_wheel, from_a_git_url])
def scripts(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("light")
    subprocess.run([*UV, "venv", "--no-project", "-p", sys.executable, folder / "env"], check=True)
    subprocess.run(
        [*UV, "pip", "install", "-p", folder / "env", *request.param(folder)], check=True
    )
    return folder / "env" / ("Scripts" if os.name == "nt" else "bin")


@pytest.fixture
def run(scripts, tmp_path):
    def run(program, *args, **settings):
        environment = os.environ | {"PYTHONPATH": ""} | settings
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        return subprocess.run([scripts / program, *args], **options)

    return run


def test_it_installs_at_most_15_packages(scripts):
    listing = [sys.executable, "-m", "uv", "pip", "list", "--format=json", "-p", scripts.parent]
    versions = {p["name"]: p["version"] for p in json.loads(subprocess.check_output(listing))}
    assert versions["amnesia-check"] == labsupport.__version__ and len(versions) <= 15
    assert not [name for name in versions if name.startswith(("lang", "jupyter", "ipy"))]


def test_it_diagnoses_a_bot_that_keeps_its_history_in_redis(run, tmp_path):
    shutil.copy(ROOT / "tests/checks/kit.py", tmp_path)
    bot = """from kit import *
import redis
store = redis.from_url(os.environ["REDIS_URL"])
def chat(s, text):
    with store.lock(f"lock:{s}"):
        history = json.loads(store.get(os.environ.get("SHARED", s)) or "[]")
        reply = answer(history, text)
        store.set(os.environ.get("SHARED", s), json.dumps(history))
    return reply
"""
    (tmp_path / "bot.py").write_text(bot, "utf-8")
    command = "labsupport", "diagnose", "bot.py", "--only", "restart", "isolation"
    good, bad = run(*command), run(*command, SHARED="everyone")
    assert (good.returncode, bad.returncode) == (0, 1), good.stderr + bad.stderr


def test_memory_tests_run(run, tmp_path):
    test = f"import labsupport\ntest = labsupport.memory_tests({str(BOT)!r}, only=['recall'])"
    (tmp_path / "test_memory.py").write_text(test, "utf-8")
    assert "1 passed" in run("pytest").stdout


def test_it_copies_a_snippet(run, tmp_path):
    assert run("labsupport", "copy", "agent", "memory").returncode == 0
    assert (tmp_path / "memory/one_turn.py").is_file()


@pytest.mark.parametrize("command", ["start", "reset 03", "export"])
def test_a_command_that_needs_the_whole_lab_says_how_to_get_it(run, tmp_path, command):
    done = run("labsupport", *command.split())
    assert done.returncode == 2 and "needs the whole lab" in done.stderr
    assert "start.py" in done.stderr and not list(tmp_path.iterdir())


def test_so_does_whatever_imports_a_library_of_the_whole_lab(run):
    done = run("python", "-c", "from labsupport import setup")
    assert "labsupport.setup needs the whole lab" in done.stderr and "no IPython" in done.stderr
