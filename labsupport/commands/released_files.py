"""The lab's files as they were released. A clone's own may hold a learner's edits."""

import io
import os
import zipfile
from pathlib import Path

from labsupport import content

# A ZIP download has no git to tell the lab's files from a learner's.
FILE_LIST = "packaging/lab_files.txt"


def originals(source: Path) -> dict[str, bytes]:
    """The lab's own files in a checkout or an installed package, by relative name."""
    if archive := _released_archive(source):
        with zipfile.ZipFile(io.BytesIO(archive)) as files:
            return {n: files.read(n) for n in files.namelist() if content.is_lab_file(n)}
    found = content.lab_files(source)
    if (source / FILE_LIST).is_file():
        listed = (source / FILE_LIST).read_text("utf-8").splitlines()
        found = {name: path for name, path in found.items() if name in listed}
    return {name: path.read_bytes() for name, path in found.items()}


def originals_for(lab: Path) -> dict[str, bytes]:
    """The originals of a checkout, of its learner's copy, or of any other copy."""
    return originals(lab if content.is_checkout(lab) else content.clone_of(lab) or content.SOURCE)


def _released_archive(checkout: Path) -> bytes | None:
    if not (checkout / ".git").exists():
        return None
    return content.git(checkout, "archive", "--format=zip", "-0", _released_commit(checkout))


def _released_commit(checkout: Path) -> str:
    """The newest commit that was pulled, which leaves out the learner's own commits."""

    def words(*args: str) -> list[str]:
        return os.fsdecode(content.git(checkout, *args) or b"").split()

    remotes = words("for-each-ref", "--format=%(objectname)", "refs/remotes")
    [pulled] = words("merge-base", "HEAD", *remotes) or ["HEAD"]
    # Whoever has changed a package is a contributor, whose lessons go with that code.
    changed = words("diff", "--name-only", pulled, "HEAD", "--", "labsupport", "amnesia_check")
    return "HEAD" if changed else pulled
