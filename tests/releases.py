"""The commits that count as released, and their files."""

import io
import subprocess
import tarfile
from pathlib import Path

import pytest

RELEASES = ["e225be8"]


def extract(release, folder):
    archive = subprocess.run(
        ["git", "archive", release], cwd=Path(__file__).parents[1], capture_output=True
    )
    if archive.returncode:
        pytest.skip("needs the history of the repository")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
