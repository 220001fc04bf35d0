"""Read a langgraph.json: where its graph is, and the folders that its server would install."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from amnesia_check.errors import LabError

FILE = "langgraph.json"


def graphs_of(script: Path) -> Iterator[tuple[str, str, list[Path]]]:
    """The graphs that the nearest langgraph.json lists in a script: name, variable and folders."""
    file = next(filter(os.path.isfile, (folder / FILE for folder in script.parents)), None)
    try:
        names = [*json.loads(file.read_bytes())["graphs"]] if file else []
    except (OSError, ValueError, LookupError, TypeError):
        return  # the user did not name this file, so its faults stop nothing
    for name in names:
        with suppress(LabError, TypeError):
            assert file
            _, where, folders = read(file, name)
            source, _, variable = where.rpartition(":")
            module = source.replace(".", "/")
            files = [f / f"{module}{end}" for f in folders for end in (".py", "/__init__.py")]
            if script.resolve() in (each.resolve() for each in (Path(source), *files)):
                yield name, variable, folders


def read(file: Path, name: str) -> tuple[str, str, list[Path]]:
    """The graph's name, its FILE:NAME or package.module:NAME, and the project's folders."""
    try:
        settings = json.loads(file.read_bytes())
    except OSError as error:
        raise LabError(f"Cannot read {file.name}: {error.strerror}") from None
    except ValueError as error:
        hint = "JSON allows no comment, and no comma after the last item."
        raise LabError(f"{file.name} is not JSON: {error}. {hint}") from None
    graphs = settings.get("graphs") if isinstance(settings, dict) else None
    if not graphs or not isinstance(graphs, dict):
        raise LabError(f'{file.name} lists no "graphs".')
    if name not in graphs and (name or len(graphs) > 1):
        problem = f"has no graph {name!r}. It has" if name else "has several graphs"
        example = f"{file.name}:{next(iter(graphs))}"
        raise LabError(f"{file.name} {problem}: {', '.join(graphs)}. Name one, as {example}.")
    name = name or next(iter(graphs))
    where = graphs[name].get("path") if isinstance(graphs[name], dict) else graphs[name]
    if not isinstance(where, str) or ":" not in where:
        raise LabError(f'{file.name}: the graph {name} needs a path such as "./agent.py:graph".')
    source = where.rpartition(":")[0]
    if source.endswith((".js", ".mjs", ".ts", ".mts")):
        raise LabError(
            f"{file.name}: the graph {name} is JavaScript. The checker runs only Python."
        )
    local = [each for each in settings.get("dependencies") or () if str(each).startswith(".")]
    roots = [(file.parent / each).resolve() for each in [".", *local]]
    folders = [
        each for root in dict.fromkeys(roots) for each in (root, root / "src") if each.is_dir()
    ]
    # The server installs a folder that has an __init__.py as a package of that name.
    folders += [root.parent for root in roots if (root / "__init__.py").is_file()]
    return name, str(file.parent / where) if source.endswith(".py") else where, folders
