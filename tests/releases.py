"""The commits that count as released, their files, and today's files as a git URL."""

import io
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RELEASES = ["e225be8", "cffee4a"]


def extract(release, folder):
    archive = subprocess.run(
        ["git", "archive", "--format=zip", release],
        cwd=ROOT,
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip("needs the history of the repository")
    with zipfile.ZipFile(io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)


def git_url_of_today(folder):
    """Makes a repository of what a build reads, committed or not."""
    for name in ("amnesia_check", "labsupport", "packaging", "notebooks", "snippets", "docs"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (".gitignore", "LICENSE", "README.md", "constraints.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Today"]):
        subprocess.run([*git, *command], cwd=folder, check=True, capture_output=True)
    return f"git+{folder.as_uri()}"
