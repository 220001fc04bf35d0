"""The lab, really installed into an empty environment, and the JupyterLab that it starts."""

import configparser
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tomllib
import zipfile
from contextlib import closing
from pathlib import Path

import httpx
import nbformat
import pytest
from nbformat.sign import NotebookNotary

from labsupport import __version__, content
from releases import git_url_of_today

ROOT = Path(__file__).resolve().parents[2]
pytestmark = pytest.mark.installs
UV = [sys.executable, "-m", "uv", "--quiet"]
FIRST = "notebooks/00_start_here.ipynb"


def install(scripts, source):
    """It replaces an earlier install of the lab. The libraries stay, and keep their bytecode."""
    options = ["-p", scripts.parent, "-c", "constraints.txt", "--reinstall-package", "amnesia-lab"]
    subprocess.run([*UV, "pip", "install", *options, source], cwd=ROOT, check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*UV, "build", "--wheel", "-p", sys.executable, "-o", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def scripts(wheel, tmp_path_factory):
    env = tmp_path_factory.mktemp("env")
    subprocess.run([*UV, "venv", "--no-project", "-p", sys.executable, env], check=True)
    scripts = env / ("Scripts" if os.name == "nt" else "bin")
    install(scripts, wheel)
    return scripts


@pytest.fixture
def site(scripts):
    return next(scripts.parent.glob("[Ll]ib/**/site-packages"))


@pytest.fixture
def labsupport(scripts, tmp_path):
    """Starts the installed command, for a user whose own python3 kernel is another Python."""
    kernel = tmp_path / "jupyter/kernels/python3/kernel.json"
    kernel.parent.mkdir(parents=True)
    kernel.write_text(json.dumps({"argv": ["another-python"], "display_name": "Mine"}), "utf-8")
    environment = os.environ | {
        "PYTHONPATH": "",
        "PYTHONDONTWRITEBYTECODE": "",
        "JUPYTER_DATA_DIR": str(tmp_path / "jupyter"),
        "JUPYTER_CONFIG_DIR": str(tmp_path / "jupyter"),
        "JUPYTER_PREFER_ENV_PATH": "0",
        "JUPYTER_TOKEN": "secret",
    }
    started = []

    def start(*args, program="labsupport"):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
        command = [scripts / program, *args]
        started.append(subprocess.Popen(command, cwd=tmp_path, env=environment, **output))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def test_the_wheel_carries_the_whole_lab_and_no_more(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    carried = {name.partition("labsupport/_lab/")[2] for name in names} - {""}
    assert carried == set(content.lab_files(ROOT)) and {FIRST, "constraints.txt"} < carried
    for folder in ("notebooks/incidents/", "notebooks/solutions/", "snippets/", "docs/"):
        assert any(name.startswith(folder) for name in carried), folder
    packages = {name.partition("/")[0] for name in names if ".dist-info/" not in name}
    assert packages == {"labsupport", "amnesia_check"}


def test_a_copy_runs_its_notebooks_with_the_checkouts_settings():
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    theirs = configparser.ConfigParser()
    theirs.read(content.pytest_settings()["pytest.ini"], "utf-8")
    assert theirs["pytest"]["addopts"] == ours["tool"]["pytest"]["ini_options"]["addopts"]


def test_start_copies_the_lab_and_serves_it(labsupport, tmp_path):
    server = labsupport("start", "--no-browser", "--allow-root", "--ip=127.0.0.1")
    url = next(line for line in server.stdout if "http://127.0.0.1:" in line).split()[-1]
    options = {"headers": {"Authorization": "token secret"}, "trust_env": False, "timeout": 300}
    options["transport"] = httpx.HTTPTransport(retries=8)  # the port opens after it is printed
    with httpx.Client(base_url=url.partition("/lab")[0], **options) as client:
        assert FIRST in client.get("/").headers["location"]
        assert client.get("/api/contents", headers={"Authorization": ""}).status_code == 403

        kernel = client.get("/api/kernelspecs").json()["kernelspecs"]["python3"]
        assert "another-python" not in kernel["spec"]["argv"]
        viewers = client.get("/lab/api/settings/@jupyterlab/docmanager-extension:plugin").json()
        default = viewers["schema"]["properties"]["defaultViewers"]["default"]
        assert default == {"markdown": "Markdown Preview"}
        assert client.get("/lab/api/news").json() == {"news": []}

        def trusted():
            cells = client.get(f"/api/contents/{FIRST}").json()["content"]["cells"]
            return {cell["metadata"]["trusted"] for cell in cells if cell["cell_type"] == "code"}

        assert trusted() == {True}
        lesson = tmp_path / "amnesia-lab" / FIRST
        lesson.write_bytes(lesson.read_bytes().replace(b"labsupport", b"edited"))
        assert trusted() == {False}

    assert "00_start_here.mine.ipynb" in labsupport("reset", "0").communicate()[0]
    assert lesson.read_bytes() == (ROOT / FIRST).read_bytes()


def test_on_a_hub_the_lab_is_copied_and_trusted_and_nothing_is_started(labsupport, tmp_path):
    process = labsupport("start", "--copy-only")
    assert FIRST in process.communicate(timeout=300)[0] and process.returncode == 0
    with NotebookNotary(data_dir=str(tmp_path / "jupyter")) as notary:
        assert notary.check_signature(nbformat.read(tmp_path / "amnesia-lab" / FIRST, 4))


def test_copy_takes_the_snippets_from_the_wheel(labsupport, site, tmp_path):
    extra = site / "labsupport/_lab/snippets/only_in_the_wheel.py"
    extra.write_text("import session_ids\n", "utf-8")
    try:
        output = labsupport("copy", extra.stem, "src/shop/memory").communicate(timeout=300)[0]
    finally:
        extra.unlink()
    assert "only_in_the_wheel.py, session_ids.py" in output
    assert (tmp_path / "src/shop/memory" / extra.name).read_text() == "from . import session_ids\n"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["start", "--ip", "127.0.0.1"], "write --ip=VALUE"),
        (["start", "jupyter/kernels/python3/kernel.json"], "Cannot copy the lab to"),
        (["start", "--originals"], "--originals opens a clone"),
        (["export"], "is not in a lab"),
    ],
)
def test_bad_input_gets_a_sentence_and_makes_no_folder(labsupport, tmp_path, args, message):
    process = labsupport(*args)
    output = process.communicate(timeout=300)[0]
    assert process.returncode and message in output and "Traceback" not in output
    assert [path.name for path in tmp_path.iterdir()] == ["jupyter"]


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_the_documented_commands_and_imports_run(source, labsupport, scripts, tmp_path):
    def run(*args, **options):
        process = labsupport(*args, **options)
        output = process.communicate(timeout=300)[0]
        assert process.returncode == 0, output
        return output

    if source == "git URL":
        install(scripts, git_url_of_today(tmp_path / "clone"))
    shutil.copy(ROOT / "tests/small_bot.py", tmp_path)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db, db:
        db.execute("CREATE TABLE message_store (id INTEGER PRIMARY KEY, session_id, message)")
        message = json.dumps({"type": "human", "data": {"content": "Hello."}})
        db.execute("INSERT INTO message_store VALUES (1, 'ana', ?)", [message])

    assert __version__ in run("--version")
    assert "differ from the pins" not in run("start", "--copy-only")
    assert "Restored" in run("reset", "03")
    assert "one_turn.py" in run("copy", "agent", "memory")
    assert "1 passed" in run("diagnose", "small_bot.py", "--only", "recall")
    assert "1 thread" in run("audit", "shop.db")
    imports = "from labsupport import *; import amnesia_check; print(amnesia_check.__file__)"
    assert str(scripts.parent) in run("-c", imports, program="python")
    for name, path in content.lab_files(tmp_path / "amnesia-lab").items():
        if name != FIRST and path.suffix != ".toml":
            path.unlink()  # each page takes a while to export
    assert "no recorded inspector" not in run("export")
    page = (tmp_path / "amnesia-lab/html" / FIRST).with_suffix(".html")
    assert b"lab-recording" in page.read_bytes()
