"""The commits that count as released, and their files."""

import io
import subprocess
import zipfile
from pathlib import Path

import pytest

RELEASES = ["e225be8", "cffee4a"]


def extract(release, folder):
    archive = subprocess.run(
        ["git", "archive", "--format=zip", release],
        cwd=Path(__file__).parents[1],
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip("needs the history of the repository")
    with zipfile.ZipFile(io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
