"""start.py, really installing, in a stand-in project whose few packages are made on the spot."""

import ast
import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

import start

ROOT = Path(start.ROOT)
PROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]

[project]
name = "standin"
version = "1"
dependencies = ["library"]
optional-dependencies = { test = ["pytest"], lint = [] }
"""
BACKEND = """
import os, shutil

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    return os.path.basename(shutil.copy("standin-1-py3-none-any.whl", wheel_directory))
"""
REPORT = "import json, library, sys; print(json.dumps([library.VERSION, *sys.argv[1:]]))"


def make_wheel(folder, name, version, files, metadata=""):
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    folder, wheels = tmp_path / "José's checkout", tmp_path / "wheels"
    folder.mkdir()
    wheels.mkdir()
    shutil.copy(ROOT / "start.py", folder)
    (folder / "pyproject.toml").write_text(PROJECT, "utf-8")
    (folder / "backend.py").write_text(BACKEND, "utf-8")
    (folder / "constraints.txt").write_text("library==1\n", "utf-8")
    lab = {"labsupport/__init__.py": "", "labsupport/commands/jupyter.py": REPORT}
    lab["_amnesia_lab.pth"] = str(folder)
    make_wheel(folder, "standin", 1, lab, "Requires-Dist: library\n")
    make_wheel(wheels, "pytest", 1, {"pytest.py": REPORT})
    for version in (1, 2):
        make_wheel(wheels, "library", version, {"library.py": f"VERSION = {version}"})
    # Only pip's settings say where the packages are. This uv runs the suite's real one.
    real = f"subprocess.call([{sys.executable!r}, '-m', 'uv', *sys.argv[1:]])"
    make_wheel(wheels, "uv", 1, {"uv.py": f"import subprocess, sys; sys.exit({real})"})
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    return folder


def launch(checkout, *args):
    command = [sys.executable, checkout / "start.py", *args]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    """What the command that start.py handed over to printed, and what start.py said."""
    printed, said = process.communicate(timeout=600)
    assert process.returncode == 0, said
    return json.loads(printed.splitlines()[-1]), said


def test_the_life_of_an_environment(checkout):
    """One story, because each new environment costs seconds."""
    both = [launch(checkout, "--no-browser") for _ in range(2)]
    results, said = zip(*map(finish, both), strict=True)
    assert results == ([1, "--no-browser"], [1, "--no-browser"])
    assert "".join(said).count("Installing") == 1 and "Trying pip" not in "".join(said)
    [library] = checkout.glob(".venv/**/site-packages/library.py")
    assert list(library.parent.glob("__pycache__/uv.*.pyc"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LC_ALL", "C")
        patch.setenv("PYTHONUTF8", "0")
        probe = [
            checkout / ".venv" / Path(start.PYTHON).relative_to(start.VENV),
            "-c",
            "import backend",
        ]
        subprocess.run(probe, check=True)
        assert finish(launch(checkout)) == ([1], "")

    # A new pin is picked up, here by pip because uv is broken.
    (checkout / "constraints.txt").write_text("library==2\n", "utf-8")
    library.with_name("uv.py").write_text("raise SystemExit(1)", "utf-8")
    result, said = finish(launch(checkout))
    assert result == [2] and "Trying pip" in said

    # An install that ended halfway left a package listed but not there.
    stamp = checkout / ".venv/lab-stamp.json"
    stamp.write_text(json.dumps(json.loads(stamp.read_bytes()) | {"lab": start.STARTED}), "utf-8")
    library.unlink()
    result, _ = finish(launch(checkout, "test", "-k", "race"))
    assert result[0] == 2 and result[-2:] == ["-k", "race"]


def test_tools_that_cannot_be_installed_leave_the_lab_working(tmp_path, monkeypatch):
    def install(requirements, again):
        calls.append((requirements[0], again))
        if len(calls) == 2:
            raise KeyboardInterrupt

    calls = []
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(start, "VENV", str(tmp_path / "env"))
    monkeypatch.setattr(start, "STAMP", str(tmp_path / "stamp"))
    monkeypatch.setattr(start, "PYTHON", sys.executable)
    monkeypatch.setattr(start, "install", install)
    start.write_stamp({"place": start.place()})
    with pytest.raises(KeyboardInterrupt):
        start.prepare(["lab", "tools"])
    start.prepare(["lab"])
    assert [again for _, again in calls] == [False, False]
    start.prepare(["lab", "tools"])
    assert calls[2:] == [(calls[1][0], True)]


@pytest.mark.parametrize("version", [(3, 10, 13), (3, 16, 0)])
def test_a_python_out_of_range_gets_one_sentence(monkeypatch, version):
    monkeypatch.setattr(sys, "version_info", version)
    sentence = f"^Amnesia Lab needs Python 3.11 to 3.15, and this is Python 3.{version[1]}.$"
    with pytest.raises(SystemExit, match=sentence):
        start.main(["--help"])


def test_a_python_built_for_windows_on_arm_is_told_which_one_works(monkeypatch):
    monkeypatch.setattr(start.sysconfig, "get_platform", lambda: "win-arm64")
    with pytest.raises(SystemExit, match="Install the x64 build of Python"):
        start.main([])


def test_an_old_python_can_parse_it():
    tree = ast.parse((ROOT / "start.py").read_bytes(), feature_version=(3, 4))
    assert not [node for node in ast.walk(tree) if isinstance(node, ast.JoinedStr | ast.Starred)]


def test_the_range_of_pythons_is_the_same_everywhere():
    wanted = f">=3.{start.OLDEST[1]},<3.{start.NEWEST[1] + 1}"
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert project["requires-python"] == wanted
    assert f"- python{wanted}\n" in (ROOT / "environment.yml").read_text("utf-8")


def test_a_mistyped_command_installs_nothing(checkout):
    assert "no command 'tests'" in launch(checkout, "tests").communicate()[1]
    assert not (checkout / ".venv").exists()


def test_pips_index_settings_reach_uv():
    options, environment = start.uv_settings(
        ":env:.index-url='https://env.example/simple?a=b'\n"
        "download.cert='not for installs'\n"
        "global.index-url='https://global.example/simple'\n"
        "install.find-links='\\n/one\\n/two'\n"
    )
    assert "--no-index" not in options
    assert environment == {
        "UV_INDEX_URL": "https://env.example/simple?a=b",
        "UV_FIND_LINKS": "/one,/two",
    }


@pytest.mark.parametrize(
    ("cores", "args", "workers"),
    [(1, [], "0"), (2, [], "3"), (16, ["-x"], "4"), (2, ["--pdb"], "0")],
)
def test_the_workers_follow_the_cores_and_notebooks_are_kept_whole(
    monkeypatch, cores, args, workers
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    assert start.pytest_options(args) == ["-n", workers, "--dist", "loadfile", *args]
