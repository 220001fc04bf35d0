"""What the user asked for, checked before anything starts."""

import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from labsupport.checks.report import CHECKS
from labsupport.errors import LabError

TURNS = 30
MOST_TURNS = 1000
TIMEOUT = 60.0
_USUAL_PORTS = {"redis": 6379, "rediss": 6379, "postgres": 5432, "postgresql": 5432, "mysql": 3306}
Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Plan:
    bot: Location
    checks: tuple[str, ...] = CHECKS
    turns: int = TURNS
    timeout: float = TIMEOUT
    python: Location | None = None
    cwd: Location | None = None
    redis_url: str | None = None
    database_url: str | None = None
    allow: Sequence[str] = ()
    path: Sequence[Path] = ()  # for a lesson's bot, in place of the folders of a project

    def __post_init__(self) -> None:
        if not isinstance(self.turns, int) or not 1 <= self.turns <= MOST_TURNS:
            raise LabError(f"--turns takes a number from 1 to {MOST_TURNS}, not {self.turns!r}.")
        if not 0 < self.timeout <= 86_400:
            raise LabError(f"--timeout takes seconds, above 0 and up to a day, not {self.timeout}.")
        if self.cwd and not os.path.isdir(self.cwd):
            raise LabError(f"--cwd: no such folder: {self.cwd}")

    def interpreter(self) -> str:
        found = shutil.which(os.path.expanduser(self.python or sys.executable))
        if not found:
            raise LabError(f"--python: {self.python} is not a program. Try .venv/bin/python.")
        return os.path.abspath(found)  # not resolved: the link is what selects an environment

    def allowed(self) -> list[tuple[str, int]]:
        given = [self.allow] if isinstance(self.allow, str) else self.allow
        urls = {"--redis-url": self.redis_url, "--database-url": self.database_url}
        return [
            *(address_of(item if item[:1] == "/" else f"//{item}", "--allow") for item in given),
            *(address_of(url, option) for option, url in urls.items() if url),
        ]


def address_of(url: str, option: str = "A store") -> tuple[str, int]:
    """Host and port, or a file's path and 0. An error never repeats the URL: it has a password."""
    try:
        parts = urlsplit(url)
        if parts.scheme or option == "--allow":
            if not parts.hostname and parts.path:
                return parts.path, 0
            port = parts.port or _USUAL_PORTS.get(parts.scheme.partition("+")[0])
            if parts.hostname and (port or parts.scheme):
                return parts.hostname, port or 0
    except ValueError:
        pass
    form = "HOST:PORT" if option == "--allow" else "a URL: SCHEME://HOST:PORT/DATABASE"
    raise LabError(f"{option} takes {form}.")


def select(only: Iterable[str] = (), skip: Iterable[str] = ()) -> tuple[str, ...]:
    wanted, unwanted = (
        ",".join([names] if isinstance(names, str) else names).replace(",", " ").split()
        for names in (only, skip)
    )
    for name in [*wanted, *unwanted]:
        if name not in CHECKS:
            raise LabError(f"There is no check {name!r}. The checks: {', '.join(CHECKS)}.")
    chosen = tuple(name for name in CHECKS if name in (wanted or CHECKS) and name not in unwanted)
    if not chosen:
        raise LabError("--only and --skip leave no check to run.")
    return chosen


def processes_needed(only: Iterable[str]) -> int:
    checks = select(only)
    return 1 + ("restart" in checks) + ("replicas" in checks or "concurrency" in checks)


@dataclass(frozen=True)
class Target:
    source: Path | str  # a file, or a module's name
    name: str

    @property
    def label(self) -> str:
        return f"{getattr(self.source, 'name', self.source)}:{self.name}"

    def project(self) -> list[Path]:
        """Where the bot's own modules are. Absolute, because it runs in another folder."""
        folders = [".", *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
        if isinstance(self.source, Path) and not self.source.with_name("__init__.py").exists():
            folders.insert(0, str(self.source.parent))
        return [Path(folder).absolute() for folder in folders]

    def file(self) -> Path | None:
        if isinstance(self.source, Path):
            return self.source
        files = (folder / f"{self.source.replace('.', '/')}.py" for folder in self.project())
        return next(filter(Path.is_file, files), None)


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
        return Target(Path(where).resolve(), name)
    parts = where.split(".")
    if parts[-1] != "py" and all(map(str.isidentifier, parts)) and (colon or len(parts) > 1):
        return Target(where, name)
    if os.path.isdir(where):
        raise LabError(f"{where} is a folder. Name the bot's Python file.")
    raise LabError(f"No such file: {where}")
