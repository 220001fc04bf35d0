"""amnesia-check, really installed into an empty environment, in each of three ways."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest

import labsupport
from releases import git_url_of_today

ROOT = Path(__file__).resolve().parents[2]
BOT = ROOT / "tests/small_bot.py"
UV = [sys.executable, "-m", "uv", "--quiet"]
pytestmark = pytest.mark.installs


def built(kind, folder):
    build = [*UV, "build", kind, "-p", sys.executable, "-o", folder / "dist"]
    subprocess.run([*build, ROOT / "packaging/check"], check=True)
    return [next(folder.glob("dist/amnesia_check-*")), "-c", ROOT / "constraints.txt"]


def from_a_wheel(folder):
    return built("--wheel", folder)


def from_a_source_archive(folder):
    return built("--sdist", folder)


def from_a_git_url(folder):
    """Beside a project's much older pins."""
    url = f"{git_url_of_today(folder / 'clone')}#subdirectory=packaging/check"
    return [url, "redis==4.6.0", "psutil==5.9.8", "pytest==7.4.4"]


each_way = pytest.mark.parametrize("way", [from_a_wheel, from_a_source_archive, from_a_git_url])


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    @cache
    def install(way):
        folder = tmp_path_factory.mktemp("light")
        env = folder / "env"
        subprocess.run([*UV, "venv", "--no-project", "-p", sys.executable, env], check=True)
        subprocess.run([*UV, "pip", "install", "-p", env, *way(folder)], check=True)
        return env / ("Scripts" if os.name == "nt" else "bin")

    return install


@pytest.fixture
def way():
    return from_a_wheel


@pytest.fixture
def scripts(install, way):
    return install(way)


@pytest.fixture
def run(scripts, tmp_path):
    def run(program, *args, **settings):
        environment = os.environ | {"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""} | settings
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        return subprocess.run([scripts / program, *args], **options)

    return run


@each_way
def test_it_installs_at_most_15_packages(scripts):
    listing = [sys.executable, "-m", "uv", "pip", "list", "--format=json", "-p", scripts.parent]
    versions = {p["name"]: p["version"] for p in json.loads(subprocess.check_output(listing))}
    assert versions["amnesia-check"] == labsupport.__version__ and len(versions) <= 15
    assert not [name for name in versions if name.startswith(("lang", "jupyter", "ipy"))]


@each_way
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


@each_way
def test_memory_tests_run(run, tmp_path):
    test = f"import labsupport\ntest = labsupport.memory_tests({str(BOT)!r}, only=['recall'])"
    (tmp_path / "test_memory.py").write_text(test, "utf-8")
    assert "1 passed" in run("pytest").stdout


@each_way
def test_it_copies_a_snippet(run, tmp_path):
    assert run("labsupport", "copy", "agent", "memory").returncode == 0
    assert (tmp_path / "memory/one_turn.py").is_file()


@pytest.fixture(scope="module")
def langchain_core(tmp_path_factory):
    """In a folder of its own, so that the other tests still run without it."""
    folder = tmp_path_factory.mktemp("langchain")
    options = ["-p", sys.executable, "--target", folder, "-c", ROOT / "constraints.txt"]
    subprocess.run([*UV, "pip", "install", *options, "langchain-core"], check=True)
    return str(folder)


@each_way
def test_it_audits_histories_once_it_has_the_package_that_it_names(run, langchain_core, tmp_path):
    call = {"name": "refund", "args": {}, "id": "1"}
    turns = [("human", {}), ("ai", {"tool_calls": [call]}), ("human", {})]
    rows = [[json.dumps({"type": kind, "data": {"content": "Hi", **more}})] for kind, more in turns]
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db, db:
        db.execute("CREATE TABLE message_store (id INTEGER PRIMARY KEY, session_id, message)")
        db.executemany("INSERT INTO message_store (session_id, message) VALUES ('ana', ?)", rows)
    done = run("labsupport", "audit", "shop.db")
    assert done.returncode == 2 and "pip install langchain-core" in done.stderr
    done = run("labsupport", "audit", "shop.db", PYTHONPATH=langchain_core)
    assert done.returncode == 1 and "unanswered_tool_call" in done.stdout, done.stderr
    code = "from labsupport import LabError, audit, diagnose; print(audit('shop.db').threads)"
    assert run("python", "-c", code, PYTHONPATH=langchain_core).stdout == "1\n"


@pytest.mark.parametrize("command", ["start", "reset 03", "export"])
def test_a_command_that_needs_the_whole_lab_says_how_to_get_it(run, tmp_path, command):
    done = run("labsupport", *command.split())
    assert done.returncode == 2 and "needs the whole lab" in done.stderr
    assert "start.py" in done.stderr and not list(tmp_path.iterdir())


def test_so_does_whatever_imports_a_library_of_the_whole_lab(run):
    done = run("python", "-c", "from labsupport import setup")
    assert "labsupport.setup needs the whole lab" in done.stderr and "no IPython" in done.stderr
