"""Imports go one way, and only the notebook and its commands need Jupyter."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import labsupport

PACKAGE = Path(labsupport.__file__).parent
# Each may import those before it, and any module at the top of the package but the command line.
LAYERS = [
    "model",
    "stores",
    "bots",
    "conversation",
    "panes",
    "postmortem",
    "checks",
    "notebook",
    "commands",
    "cli",
]
JUPYTER = {"IPython", "anywidget", "ipywidgets", "jupyterlab", "nbconvert", "nbformat"}
JUPYTER |= {"jupyter_server", "jupyter_server_terminals"}
NEED_JUPYTER = ("notebook/", "commands/jupyter.py", "commands/terminals.py", "commands/export")
FILES = [file.relative_to(PACKAGE).as_posix() for file in sorted(PACKAGE.rglob("*.py"))]


def imports(file):
    for node in ast.walk(ast.parse((PACKAGE / file).read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def height(name):
    name = name.removesuffix(".py").replace("__main__", "cli")
    return LAYERS.index(name) if name in LAYERS else -1


def test_every_folder_is_a_layer():
    assert {file.partition("/")[0] for file in FILES if "/" in file} == set(LAYERS[:-1])


def test_no_file_imports_from_a_higher_layer():
    upwards = [
        (file, ".".join(name))
        for file in FILES
        for name in imports(file)
        if name[0] == "labsupport" and name[1:] and height(name[1]) > height(file.split("/")[0])
    ]
    assert upwards == []


def test_only_the_notebook_and_its_commands_import_jupyter():
    importers = {file for file in FILES for name in imports(file) if name[0] in JUPYTER}
    assert importers
    assert {file for file in importers if not file.startswith(NEED_JUPYTER)} == set()


@pytest.mark.parametrize("way_in", ["from labsupport import memory_tests", "import labsupport.cli"])
def test_a_diagnosis_runs_without_jupyter(way_in):
    bot = Path(__file__).with_name("small_bot.py")
    program = f"""import sys
sys.modules.update(dict.fromkeys({JUPYTER}))
{way_in}
from labsupport.cli import main
sys.exit(main(["diagnose", {str(bot)!r}, "--only", "recall"]))"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
