"""What a snippet's source says: its imports, the packages that it needs, and a first call."""

import ast
import re
import shlex
import textwrap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from amnesia_check.errors import LabError


@dataclass(frozen=True)
class Snippet:
    name: str
    source: str

    @cached_property
    def tree(self) -> ast.Module:
        try:
            return ast.parse(self.source)
        except SyntaxError as error:
            raise LabError(f"Line {error.lineno} of {self.name}.py: {error.msg}") from None

    @property
    def docstring(self) -> str:
        return ast.get_docstring(self.tree) or ""

    @property
    def imports(self) -> set[str]:
        """The top-level name of all that it imports, also inside functions."""
        nodes = list(ast.walk(self.tree))
        names = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        names += [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
        return {name.partition(".")[0] for name in names}

    @property
    def packages(self) -> list[str]:
        line = re.search(r"(?m)^Needs: pip install (.*)", self.docstring)
        return shlex.split(line[1], comments=True) if line else []

    @property
    def call(self) -> str:
        """The docstring's first indented block."""
        block = re.search(r"\n\n((?: {4}.*\n+)+)", self.docstring + "\n")
        return textwrap.dedent(block[1]).strip() if block else ""


def read_all(lab: Path) -> dict[str, Snippet]:
    """A lab's snippets by name, without the copies that an upgrade keeps beside them."""
    files = [file for file in sorted((lab / "snippets").glob("*.py")) if file.stem.isidentifier()]
    return {file.stem: Snippet(file.stem, file.read_text("utf-8-sig", "replace")) for file in files}


def with_imports(name: str, snippets: dict[str, Snippet]) -> list[Snippet]:
    """The snippet of this name, with or without `.py`, then every one that it cannot do without."""
    names = [name.removesuffix(".py")]
    if names[0] not in snippets:
        raise LabError(f"There is no snippet {name!r}. There are: {', '.join(snippets)}.")
    for each in names:  # The list grows as it is read.
        names += sorted(snippets[each].imports & snippets.keys() - set(names))
    return [snippets[each] for each in names]
