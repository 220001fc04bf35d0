"""How a folder is imported, and how a flat snippet reads as a module of that package."""

import ast
import keyword
import re
from collections.abc import Collection
from pathlib import Path

from labsupport.snippet_files import Snippet

_PROJECT_FILES = (
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements.txt",
    ".git",
    ".venv",
    "Pipfile",
    "langgraph.json",
    "manage.py",
)
# What a docstring says of the flat file NAME, and what it must say of the package's.
_COMMANDS = {
    r"\bfrom NAME import\b": r"from {}.\1 import",
    r"(?<=    )import NAME\b": r"from {} import \1",
    r"\bpython NAME\.py\b": r"python -m {}.\1",
    r"\buvicorn NAME:": r"uvicorn {}.\1:",
    r"\b(?:python -m )?pytest NAME\.py\b": r"python -m pytest --pyargs {}.\1",
}


def is_importable(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def is_root(folder: Path) -> bool:
    """Whether imports start here: it is a project's own folder, or its `src`."""
    marked = folder.name == "src" or any((folder / name).exists() for name in _PROJECT_FILES)
    return marked and not (folder / "__init__.py").is_file()


def import_root(folder: Path) -> Path:
    """The folder that must be on Python's path for `folder` to be imported."""
    top = folder
    for parent in folder.parents:
        if is_root(parent) and parent.name == "src":
            return parent
        is_package = (parent / "__init__.py").is_file() and is_importable(parent.name)
        if is_package or not parent.exists():  # A new folder will be made a package.
            top = parent
        elif is_root(parent) or parent == Path.cwd().resolve():
            # With no package on the way, the folders between count as namespace packages.
            return parent if top == folder else top.parent
        elif not is_importable(parent.name):
            break
    return top.parent


def in_package(snippet: Snippet, package: str, names: Collection[str]) -> Snippet:
    """The snippet with relative imports of `names`, and with its docstring's commands to match."""
    source = snippet.source.encode()  # The columns of a syntax tree count bytes.
    lines = source.splitlines(keepends=True)
    docstring = snippet.tree.body[0] if snippet.docstring else None
    statements = [node for node in ast.walk(snippet.tree) if isinstance(node, ast.stmt)]
    # The last comes first, so that no edit moves the place of another.
    for node in sorted(statements, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        if node is docstring or isinstance(node, ast.Import | ast.ImportFrom):
            assert node.end_lineno and node.end_col_offset
            start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
            end = sum(map(len, lines[: node.end_lineno - 1])) + node.end_col_offset
            text = _rewritten(node, source[start:end].decode(), package, names)
            source = source[:start] + text.encode() + source[end:]
    return Snippet(snippet.name, source.decode())


def _rewritten(node: ast.stmt, text: str, package: str, names: Collection[str]) -> str:
    if isinstance(node, ast.ImportFrom):
        return re.sub(r"^from\s+", "from .", text) if node.module in names else text
    if isinstance(node, ast.Import):
        if not any(alias.name in names for alias in node.names):
            return text
        return "; ".join(
            f"{'from . ' * (alias.name in names)}import {ast.unparse(alias)}"
            for alias in node.names
        )
    for flat, packaged in _COMMANDS.items():
        text = re.sub(flat.replace("NAME", f"({'|'.join(names)})"), packaged.format(package), text)
    return text
