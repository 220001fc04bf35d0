"""Where the lab's files come from, and where a learner's lab is."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from labsupport.errors import LabError

DEFAULT_FOLDER = "amnesia-lab"
_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the lab inside the package. A checkout has it beside the package.
SOURCE = _PACKAGE / "_lab" if (_PACKAGE / "_lab").is_dir() else _PACKAGE.parent


def is_light() -> bool:
    """Whether this is amnesia-check, which has no lessons and few of the lab's libraries."""
    return not (SOURCE / "notebooks").is_dir()


def needs_whole_lab(what: str, lacking: str) -> LabError:
    return LabError(
        f"{what} needs the whole lab: the light install, amnesia-check, has no {lacking}. In an "
        "environment of its own, pip install the amnesia_lab wheel, or the repository's git URL "
        "without #subdirectory. Or run `python3 start.py` in a clone."
    )


@contextmanager
def explaining_light_install(what: str) -> Iterator[None]:
    """Say how to get the whole lab, when the block imports a library that only it has."""
    try:
        yield
    except ModuleNotFoundError as error:
        if not is_light():
            raise
        raise needs_whole_lab(what, str(error.name).partition(".")[0]) from None


def lab_files(lab: Path) -> dict[str, Path]:
    """A lab's files by relative name, without caches and the copies kept beside a file."""
    paths = [lab / name for name in ("README.md", "LICENSE", "constraints.txt")]
    for folder in ("notebooks", "snippets", "docs"):
        paths += sorted((lab / folder).rglob("*"))
    return {
        path.relative_to(lab).as_posix(): path
        for path in paths
        if path.is_file()
        and not any(part.startswith((".", "__pycache__")) for part in path.relative_to(lab).parts)
        and not (path.match("*.mine*.*") or path.match("*.new*.*"))
    }


def shipped_files() -> dict[str, Path]:
    """All that a learner's folder gets: the lab, and the settings that let pytest run it."""
    settings = _PACKAGE / "commands" / "folder"
    return lab_files(SOURCE) | {name: settings / name for name in ("conftest.py", "pytest.ini")}


def is_checkout(lab: Path) -> bool:
    return (lab / "start.py").is_file() and (lab / "labsupport").is_dir()


def find_lab() -> Path | None:
    """The lab around the working directory, or the one that `labsupport start` made in it."""
    here = Path.cwd().resolve()
    places = [here, *here.parents, here / DEFAULT_FOLDER]
    return next((lab for lab in places if (lab / "notebooks" / "solutions").is_dir()), None)


def require_lab() -> Path:
    if lab := find_lab():
        return lab
    raise LabError(f"{Path.cwd()} is not in a lab. Go to yours, or make one: labsupport start")


def git(checkout: Path, *args: str) -> bytes | None:
    """What git prints, or None if it fails or is not installed."""
    try:
        done = subprocess.run(["git", *args], cwd=checkout, capture_output=True)
    except OSError:
        return None
    return None if done.returncode else done.stdout
