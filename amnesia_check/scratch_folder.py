"""A temporary folder that is removed after use, or by the next run if this process is killed."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = "amnesia-lab-"
# The system frees a lock when its holder dies. A process id would be reused, and means nothing to
# another container that shares the folder.
_MARKER = ".amnesia-lab-owner"
_CLAIM = b"This folder may be removed once no process holds this file.\n"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    for old in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError):  # it is in use, or it is not ours
            _clear_if_abandoned(old)
    with tempfile.TemporaryDirectory(prefix=PREFIX, ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        with (folder / _MARKER).open("wb", buffering=0) as marker:
            with suppress(OSError):  # without locks the folder stays unclaimed, so no run clears it
                if sys.platform != "win32":
                    import fcntl

                    fcntl.flock(marker, fcntl.LOCK_EX)
                marker.write(_CLAIM)
            yield folder


def _clear_if_abandoned(folder: Path) -> None:
    marker = folder / _MARKER
    if folder.is_symlink() or not marker.is_file():
        return
    if sys.platform != "win32" and folder.stat().st_uid != os.getuid():
        return
    if marker.read_bytes() != _CLAIM:
        return
    if sys.platform == "win32":
        marker.unlink()  # Windows refuses while the file is open
    else:
        import fcntl

        with marker.open("r+b") as held:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    shutil.rmtree(folder, ignore_errors=True)
