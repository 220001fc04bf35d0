"""Where the lab's files come from, and where a learner's lab is."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from amnesia_check.errors import LabError

DEFAULT_FOLDER = "amnesia-lab"
FOLDERS = ("notebooks", "snippets", "docs")
_TOP_FILES = ("README.md", "LICENSE", "constraints.txt")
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


def is_hidden(name: str) -> bool:
    return any(part.startswith((".", "__pycache__")) for part in name.split("/"))


def is_lab_file(name: str) -> bool:
    """Whether a relative name can be one of the lab's: no cache, and no copy kept beside a file."""
    folder, _, rest = name.partition("/")
    is_beside = Path(name).match("*.mine*.*") or Path(name).match("*.new*.*")
    is_inside = name in _TOP_FILES or (folder in FOLDERS and bool(rest) and not rest.endswith("/"))
    return is_inside and not is_hidden(name) and not is_beside


def lab_files(lab: Path) -> dict[str, Path]:
    """The files in a lab's folders, by relative name. A learner's own are among them."""
    paths = [lab / name for name in _TOP_FILES]
    for folder in FOLDERS:
        paths += sorted((lab / folder).rglob("*"))
    named = {path.relative_to(lab).as_posix(): path for path in paths if path.is_file()}
    return {name: path for name, path in named.items() if is_lab_file(name)}


def pytest_settings() -> dict[str, Path]:
    """What a copy gets beside the lab, so that pytest runs its notebooks."""
    return {name: _PACKAGE / "commands/folder" / name for name in ("conftest.py", "pytest.ini")}


def is_checkout(lab: Path) -> bool:
    return (lab / "start.py").is_file() and (lab / "labsupport").is_dir()


def clone_of(lab: Path) -> Path | None:
    """The checkout that keeps `lab` as its learner's copy."""
    return lab.parent if lab.name == DEFAULT_FOLDER and is_checkout(lab.parent) else None


def find_lab() -> Path | None:
    """The lab around the working directory, or the one that `labsupport start` made in it."""
    here = Path.cwd().resolve()
    places = [here, *here.parents, here / DEFAULT_FOLDER]
    return next((lab for lab in places if (lab / "notebooks" / "solutions").is_dir()), None)


def require_lab() -> Path:
    if lab := find_lab():
        return lab
    raise LabError(f"{Path.cwd()} is not in a lab. Go to yours, or make one: labsupport start")


def learners_lab() -> Path:
    """The lab that the user is in. In a checkout, that is their copy once they have one."""
    lab = require_lab()
    return lab / DEFAULT_FOLDER if is_checkout(lab) and (lab / DEFAULT_FOLDER).is_dir() else lab


def git(checkout: Path, *args: str) -> bytes | None:
    """What git prints, or None if it fails or is not installed."""
    try:
        done = subprocess.run(["git", *args], cwd=checkout, capture_output=True)
    except OSError:
        return None
    return None if done.returncode else done.stdout
