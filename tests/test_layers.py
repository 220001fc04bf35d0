"""Imports go one way, with no cycle, and only the notebook and its commands need Jupyter."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each may import those before it. A package's own name stands for the files at its top.
LAYERS = [
    "amnesia_check",
    "amnesia_check.model",
    "amnesia_check.stores",
    "amnesia_check.bots",
    "amnesia_check.engine",
    "amnesia_check.rules",
    "amnesia_check.panes",
    "amnesia_check.audit",
    "amnesia_check.checks",
    "labsupport",
    "labsupport.notebook",
    "labsupport.commands",
    "labsupport.cli",
    "labsupport.__main__",
]
JUPYTER = {"IPython", "anywidget", "ipywidgets", "jupyterlab", "nbconvert", "nbformat"}
JUPYTER |= {"jupyter_server", "jupyter_server_terminals"}
NEED_JUPYTER = tuple(
    f"labsupport.{name}"
    for name in ("notebook.", "commands.jupyter", "commands.terminals", "commands.export")
)
MODULES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for package in ("amnesia_check", "labsupport")
    for file in sorted((ROOT / package).rglob("*.py"))
}


def imports(module):
    """All that it imports, also in a function or for type checking alone."""
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def height(module):
    return max(at for at, layer in enumerate(LAYERS) if f"{module}.".startswith(f"{layer}."))


def importers(libraries):
    return {m for m in MODULES for name in imports(m) if name.partition(".")[0] in libraries}


def test_every_folder_is_a_layer():
    assert {".".join(name.split(".")[:2]) for name in MODULES if name.count(".") > 1} <= {*LAYERS}


def test_no_file_imports_from_a_higher_layer():
    ours = [(module, name) for module in MODULES for name in imports(module) if name in MODULES]
    assert [(module, name) for module, name in ours if height(name) > height(module)] == []


def test_no_import_makes_a_cycle():
    TopologicalSorter({module: imports(module) for module in MODULES}).prepare()


def test_only_the_notebook_and_its_commands_import_jupyter():
    assert importers(JUPYTER)
    assert {module for module in importers(JUPYTER) if not module.startswith(NEED_JUPYTER)} == set()


def test_a_diagnosis_imports_langchain_only_inside_the_bots_process():
    found = importers({"langchain", "langchain_core", "langgraph"})
    excused = "amnesia_check.bots.worker.", "amnesia_check.audit.", "labsupport."
    assert {module for module in found if not module.startswith(excused)} == set()


@pytest.mark.parametrize("way_in", ["from labsupport import memory_tests", "import labsupport.cli"])
def test_a_diagnosis_runs_without_jupyter(way_in):
    bot = Path(__file__).with_name("small_bot.py")
    program = f"""import sys
sys.modules.update(dict.fromkeys({JUPYTER}))
{way_in}
from labsupport.cli import main
sys.exit(main(["diagnose", {str(bot)!r}, "--only", "recall"]))"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
