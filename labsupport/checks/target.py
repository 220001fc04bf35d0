"""Which bot the user means, and how to import it as its project would."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from labsupport.checks.plan import Location
from labsupport.errors import LabError

_RELATIVE_IMPORT = re.compile(rb"^[ \t]*from +(\.+)[\w.]* +import\b", re.MULTILINE)


@dataclass(frozen=True)
class Target:
    label: str
    source: Path | str  # a script, or a module's name
    name: str
    project: list[Path]  # where its own modules are; absolute, since it runs in another folder
    file: Path | None

    @property
    def description(self) -> str:
        is_renamed = isinstance(self.source, str) and self.label != f"{self.source}:{self.name}"
        return self.label + f" (part of a package, so imported as {self.source})" * is_renamed


def find_target(bot: Location) -> Target:
    """Read FILE, FILE:NAME or package.module:NAME."""
    if not isinstance(bot, str | os.PathLike):
        raise LabError('A bot runs in a process of its own, so give its file: "bot.py:chat".')
    given = os.path.expanduser(bot)
    where, colon, name = given.rpartition(":")
    if os.path.exists(given) or not colon or not name.isidentifier():
        where, name = given, "chat"
    if where.endswith(".ipynb"):
        raise LabError(f"{where} is a notebook. Save the bot's code as a Python file.")
    if os.path.isfile(where):
        return _file_target(Path(where).resolve(), name)
    parts = where.split(".")
    if parts[-1] != "py" and all(map(str.isidentifier, parts)) and (colon or len(parts) > 1):
        folders = _search_path()
        files = (folder / f"{where.replace('.', '/')}.py" for folder in folders)
        return Target(
            f"{where}:{name}", where, name, folders, next(filter(Path.is_file, files), None)
        )
    if os.path.isdir(where):
        raise LabError(f"{where} is a folder. Name the bot's Python file.")
    raise LabError(f"No such file: {where}")


def _file_target(file: Path, name: str) -> Target:
    label, root = f"{file.name}:{name}", _package_root(file)
    if root == file.parent or file.suffix != ".py" or not file.stem.isidentifier():
        return Target(label, file, name, [file.parent, *_search_path()], file)
    parts = file.relative_to(root).with_suffix("").parts
    # From inside the package, `import neighbour` would work here and raise in production.
    outside = not Path.cwd().resolve().is_relative_to(root / parts[0])
    module = ".".join(parts).removesuffix(".__init__")
    return Target(label, module, name, [root, *_search_path(outside)], file)


def _package_root(file: Path) -> Path:
    """The folder that holds the file's top package, or the file itself if it is in none."""
    try:
        dots = max(map(len, _RELATIVE_IMPORT.findall(file.read_bytes())), default=0)
    except OSError as error:
        raise LabError(f"Cannot read {file.name}: {error.strerror}") from None
    for depth, folder in enumerate(file.parents):
        # A package may have no __init__.py. Then its relative imports give it away.
        is_package = depth < dots or (folder / "__init__.py").is_file()
        if not is_package or not folder.name.isidentifier():
            break
    return folder


def _search_path(with_cwd: bool = True) -> list[Path]:
    folders = ["."] * with_cwd + os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return [Path(folder).absolute() for folder in folders if folder]
