"""Which bot the user means, and how to import it as its project would."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from amnesia_check.checks import langgraph_json
from amnesia_check.checks.plan import Location
from amnesia_check.errors import LabError

_RELATIVE_IMPORT = re.compile(rb"^[ \t]*from +(\.+)[\w.]* +import\b", re.MULTILINE)
_USER_INTERFACE = re.compile(rb"^(?:import|from) +(streamlit|chainlit)\b", re.MULTILINE)
_DEFINES_CHAT = re.compile(
    rb"^((async +)?def chat\([^)]*,|from .* import .*\bchat\b)", re.MULTILINE
)
_MAKES_AN_APP = re.compile(rb"\b(FastAPI|Starlette)\(")


@dataclass(frozen=True)
class Target:
    place: str  # as the report shows it
    source: Path | str  # a script, or a module's name
    name: str  # empty if the worker is to find the bot
    project: list[Path]  # where its own modules are; absolute, since it runs in another folder
    file: Path | None
    graph: str = ""  # its name in a langgraph.json
    is_found_listed: bool = False  # the user named its file, and not the langgraph.json

    @property
    def label(self) -> str:
        if self.is_found_listed:
            return f"{self.place}:{self.name} (hosted, as {langgraph_json.FILE} lists it)"
        return ":".join(filter(None, [self.place, self.graph or self.name]))

    @property
    def description(self) -> str:
        is_renamed = isinstance(self.source, str) and self.place != self.source and not self.graph
        return self.label + f" (part of a package, so imported as {self.source})" * is_renamed

    def file_named_in(self, error: str) -> Path | None:
        """A data file or a folder of the project that an error gives as a relative path."""
        named = re.findall(r"""(?:^|[\s'"(])(?:\./)?([\w-]+(?:\.\w+|(?=[/'"])))""", error)
        folders = [*([self.file.parent] if self.file else []), *self.project]
        paths = (folder / name for name in named for folder in folders)
        return next((path for path in paths if path.suffix != ".py" and path.exists()), None)


def find_target(bot: Location) -> Target:
    """Read FILE, FILE:NAME, package.module:NAME, langgraph.json:GRAPH or that file's folder."""
    if not isinstance(bot, str | os.PathLike):
        raise LabError('A bot runs in a process of its own, so give its file: "bot.py:chat".')
    given = os.path.expanduser(bot)
    if _is_database(given):
        raise LabError("That is a database, and not a bot. To read it, run: labsupport audit URL")
    where, colon, name = given.rpartition(":")
    if os.path.exists(given) or not colon or re.search(r"[/\\]", name):
        where, name = given, ""
    if os.path.isfile(inside := os.path.join(where, langgraph_json.FILE)):
        where = inside
    if where.endswith(".json") and os.path.isfile(where):
        graph, path, folders = langgraph_json.read(Path(where).resolve(), name)
        source, _, variable = path.rpartition(":")
        inner = _python_target(source, variable, folders)
        return replace(inner, place=os.path.basename(where), graph=graph)
    return _hosted_if_listed(_python_target(where, name, []))


def _hosted_if_listed(target: Target) -> Target:
    """A graph that is written for LangGraph's server has no checkpointer and no store."""
    listed = langgraph_json.graphs_of(target.file) if target.file else ()
    graphs = {name: (graph, folders) for graph, name, folders in listed}
    if graphs and target.file and not target.name:
        source = target.file.read_bytes()
        if _DEFINES_CHAT.search(source) or _MAKES_AN_APP.search(source):
            return target
        if len(graphs) > 1:
            raise LabError(
                f"{target.place} has several graphs in {langgraph_json.FILE}: {', '.join(graphs)}. "
                f"Name one, as {target.place}:{next(iter(graphs))}."
            )
        target = replace(target, name=next(iter(graphs)))
    if target.name not in graphs:
        return target
    graph, folders = graphs[target.name]
    return replace(target, graph=graph, project=[*target.project, *folders], is_found_listed=True)


def _python_target(where: str, name: str, folders: list[Path]) -> Target:
    if where.endswith(".ipynb"):
        raise LabError(f"{where} is a notebook. Save the bot's code as a Python file.")
    if os.path.isfile(where):
        target = _file_target(Path(where).resolve(), name)
        return replace(target, project=[*target.project, *folders])
    parts = where.split(".")
    is_dotted = parts[-1] not in ("py", "json") and all(map(str.isidentifier, parts))
    if is_dotted and (name or len(parts) > 1):
        folders = [*folders, *_search_path()]
        files = (folder / f"{where.replace('.', '/')}.py" for folder in folders)
        return Target(where, where, name, folders, next(filter(Path.is_file, files), None))
    if os.path.isdir(where):
        raise LabError(f"{where} is a folder with no langgraph.json. Name the bot's Python file.")
    looked = "" if os.path.isabs(where) else f". Looked in {Path.cwd()}"
    raise LabError(f"No such file: {where}{looked}")


def _is_database(given: str) -> bool:
    if os.path.isfile(given) and os.access(given, os.R_OK):
        with open(given, "rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    return bool(re.match(r"(sqlite|postgres(ql)?|rediss?|mongodb)(\+\w+)?://", given))


def _file_target(file: Path, name: str) -> Target:
    try:
        source = file.read_bytes()
    except OSError as error:
        raise LabError(f"Cannot read {file.name}: {error.strerror}") from None
    if (
        not name
        and (library := _USER_INTERFACE.search(source))
        and not _DEFINES_CHAT.search(source)
    ):
        raise LabError(
            f"{file.name} is a {library[1].decode().title()} script, which only its own server "
            'runs. Diagnose it through the short adapter under "Streamlit and Chainlit" in the '
            "manual, docs/apps.md."
        )
    root = _package_root(file, source)
    if root == file.parent or file.suffix != ".py" or not file.stem.isidentifier():
        return Target(file.name, file, name, [file.parent, *_search_path()], file)
    parts = file.relative_to(root).with_suffix("").parts
    # From inside the package, `import neighbour` would work here and raise in production.
    outside = not Path.cwd().resolve().is_relative_to(root / parts[0])
    module = ".".join(parts).removesuffix(".__init__")
    return Target(file.name, module, name, [root, *_search_path(outside)], file)


def _package_root(file: Path, source: bytes) -> Path:
    """The folder that holds the file's top package, or the file itself if it is in none."""
    dots = max(map(len, _RELATIVE_IMPORT.findall(source)), default=0)
    for depth, folder in enumerate(file.parents):
        # A package may have no __init__.py. Then its relative imports give it away.
        is_package = depth < dots or (folder / "__init__.py").is_file()
        if not is_package or not folder.name.isidentifier():
            break
    return folder


def _search_path(with_cwd: bool = True) -> list[Path]:
    folders = ["."] * with_cwd + os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return [Path(folder).absolute() for folder in folders if folder]
