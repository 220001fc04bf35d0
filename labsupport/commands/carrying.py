"""Carry the work that a learner did in a clone into their copy. The clone is only read."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from labsupport import content
from labsupport.commands.copying import fingerprint, write, write_beside
from labsupport.errors import LabError

RECORD = ".carried.json"
_CLEAN_UP = (
    "Your edits are in the copy, and the clone's files are still changed. So that they block no "
    "pull and fail no test, run this in the clone:"
    "\n  git restore --source=HEAD --staged --worktree notebooks snippets docs"
)


def carry(clone: Path, lab: Path, originals: Mapping[str, bytes]) -> list[str]:
    """Take over each edit once, so that it stays away after a reset. Returns what to tell."""
    carried, conflicts = _read_record(lab), _conflicts(clone)
    before, notes = dict(carried), []
    for name, data in _work(clone, originals, conflicts):
        if carried.get(name) == fingerprint(name, data):
            continue
        carried[name] = fingerprint(name, data)
        if not (path := _place(lab, name, data, originals.get(name))):
            continue
        notes.append(f"Carried your {name} into the copy")
        if path != lab / name:
            notes[-1] += f", as {path.name}"
        elif name in conflicts and name in originals:
            newer = write_beside(path, "new", originals[name])
            notes[-1] += f". This release's is beside it: {newer.name}"
    if carried != before:
        write(lab / RECORD, json.dumps({"version": 1, "files": carried}, indent=1).encode())
    if (notes or conflicts) and content.git(clone, "diff", "--name-only", "HEAD", *content.FOLDERS):
        notes.append(_CLEAN_UP)
    return notes


def _place(lab: Path, name: str, data: bytes, original: bytes | None) -> Path | None:
    path = lab / name
    if path.exists():
        there = fingerprint(name, path.read_bytes())
        if there == fingerprint(name, data) or name.startswith("progress/"):
            return None
        if original is None or there != fingerprint(name, original):
            return write_beside(path, "mine", data)
    write(path, data)
    return path


def _work(
    clone: Path, originals: Mapping[str, bytes], conflicts: set[str]
) -> Iterator[tuple[str, bytes]]:
    """Each file whose text is the learner's. A lesson that was only run is not."""
    paths = [*clone.glob("*.ipynb"), *clone.glob("progress/*.json")]
    paths += [path for folder in content.FOLDERS for path in (clone / folder).rglob("*")]
    for path in sorted(filter(Path.is_file, paths)):
        name = path.relative_to(clone).as_posix()
        if content.is_hidden(name):
            continue
        base: bytes | None = None
        versions: list[bytes | None] = [path.read_bytes()]
        if name in conflicts:  # the file has git's markers in it, and git has both sides
            base, *versions = (content.git(clone, "show", f":{n}:{name}") for n in (1, 2, 3))
        released = {fingerprint(name, data) for data in (base, originals.get(name)) if data}
        for data in filter(None, versions):
            if data != originals.get(name) and fingerprint(name, data) not in released:
                yield name, data


def _conflicts(clone: Path) -> set[str]:
    names = content.git(clone, "diff", "--name-only", "-z", "--diff-filter=U", *content.FOLDERS)
    return set(os.fsdecode(names or b"").split("\0")) - {""}


def _read_record(lab: Path) -> dict[str, str]:
    """Without the record an edit is carried again, which overwrites nothing."""
    try:
        record = json.loads((lab / RECORD).read_bytes())
        if record["version"] > 1:
            raise LabError(f"A newer labsupport made {lab}. Upgrade, or choose another folder.")
        return dict(record["files"])
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return {}
