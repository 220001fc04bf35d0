"""Copy the lab to a learner's folder, and never over their work."""

import hashlib
import json
import os
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from amnesia_check.errors import LabError
from labsupport import content
from labsupport.commands.released_files import originals, originals_for

MANIFEST = ".amnesia-lab.json"
_IF_OPEN = (
    "If it is open in JupyterLab with unsaved edits, save them first (choose Overwrite), and reset "
    "again.\nThen choose File > Reload Notebook from Disk."
)


def prepare(lab: Path) -> list[str]:
    """Bring `lab` up to date, unless it is a checkout. Returns what to tell the learner."""
    if content.is_checkout(lab):
        return []
    clone = content.clone_of(lab)
    return update(lab, originals(clone) if clone else None)


def update(lab: Path, released: Mapping[str, bytes] | None = None) -> list[str]:
    """Bring `lab` up to these files, or to the package's. Returns what to tell the learner."""
    files = content.pytest_settings() | ({} if released else content.lab_files(content.SOURCE))
    shipped = {**(released or {}), **{name: path.read_bytes() for name, path in files.items()}}
    copied = _read_manifest(lab)
    notes = [] if copied else [f"The lab is in {lab}"]
    manifest = {}
    for name, data in shipped.items():
        path = lab / name
        new = manifest[name] = {"bytes": _hash(data), "text": _fingerprint(name, data)}
        old = copied.get(name, {})
        if not path.exists():
            write(path, data)
        elif new == old:
            continue
        elif _fingerprint(name, path.read_bytes()) in (old.get("text"), new["text"]):
            write(path, data)
        elif new["text"] != old.get("text"):
            beside = write_beside(path, "new", data)
            notes.append(f"Kept your {name}. This release's is beside it: {beside.name}")
    for name, path in content.lab_files(lab).items():
        dropped = name in copied and name not in manifest
        if dropped and _fingerprint(name, path.read_bytes()) == copied[name].get("text"):
            path.unlink(missing_ok=True)
    write(lab / MANIFEST, json.dumps({"version": 1, "files": manifest}, indent=1).encode())
    return notes


def reset(lab: Path, lesson: str) -> str:
    """Restore one notebook. Returns what the learner should be told."""
    if content.is_checkout(lab) and not content.git(lab, "ls-files", "start.py"):
        raise LabError(
            f"{lab} has no git to take the original from. Run `python3 start.py`, and work in the "
            "copy that it opens."
        )
    released = originals_for(lab)
    name = _notebook_called(lesson, list(released))
    path, original = lab / name, released[name]
    note = f"Restored {path}"
    if path.exists() and _fingerprint(name, path.read_bytes()) != _fingerprint(name, original):
        note += f"\nYour copy is beside it: {write_beside(path, 'mine', path.read_bytes()).name}"
    elif path.exists():
        note += "\nThe saved file had no edits, so no copy of it was kept."
    write(path, original)
    return f"{note}\n{_IF_OPEN}"


def _notebook_called(lesson: str, names: list[str]) -> str:
    stems = {name: Path(name).stem for name in names if name.endswith(".ipynb")}
    wanted = Path(lesson.strip()).name.lower().removesuffix(".ipynb")
    found = [name for name, stem in stems.items() if stem == wanted]
    if wanted.isdigit():  # a number means a lesson, though incidents are numbered too
        found = [name for name in stems if name.startswith(f"notebooks/{wanted.zfill(2)}_")]
    elif wanted and not found:
        found = [name for name, stem in stems.items() if wanted in stem]
    if len(found) != 1:
        choices = ", ".join(stems[name] for name in found or stems)
        problem = "Several lessons match" if found else "No lesson matches"
        raise LabError(f"{problem} {lesson!r}. Choose from: {choices}.")
    return found[0]


def _fingerprint(name: str, data: bytes) -> str:
    """A hash of what a person wrote. Running a notebook, which can add an empty cell, keeps it."""
    if name.endswith(".ipynb"):
        try:
            cells = [(c["cell_type"], "".join(c["source"])) for c in json.loads(data)["cells"]]
            return _hash(json.dumps([cell for cell in cells if cell[1].strip()]).encode())
        except (ValueError, LookupError, TypeError):
            pass  # a damaged notebook is a changed one
    return _hash(data.replace(b"\r\n", b"\n"))


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _read_manifest(lab: Path) -> dict[str, dict[str, str]]:
    """The hashes of what was last copied. Without them, every file that differs is kept."""
    try:
        manifest = json.loads((lab / MANIFEST).read_bytes())
        if manifest["version"] > 1:
            raise LabError(f"A newer labsupport made {lab}. Upgrade, or choose another folder.")
        return {name: dict(hashes) for name, hashes in manifest["files"].items()}
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        return {}


def write_beside(path: Path, label: str, data: bytes) -> Path:
    names = (path.with_stem(f"{path.stem}.{label}{n if n > 1 else ''}") for n in count(1))
    beside = next(name for name in names if not name.exists() or name.read_bytes() == data)
    write(beside, data)
    return beside


def write(path: Path, data: bytes) -> None:
    # A half-written file would pass for the learner's work on the next start.
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        part.write_bytes(data)
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)
