"""Packages that stay out of .venv, since they ask for other versions than the lessons' pins."""

import subprocess
import sys

from filelock import FileLock

GEMINI = ["langchain-google-genai==4.6.0", "google-genai==3.12.0"]  # it wants an older tenacity


def installed_apart(request, *pins):
    """A folder that holds them, without their dependencies."""
    folder = request.config.cache.mkdir("-".join(pins)) / "site"
    with FileLock(f"{folder}.lock"):
        if not (folder / "complete").exists():
            install = [
                sys.executable,
                "-m",
                "uv",
                "--quiet",
                "pip",
                "install",
                "-p",
                sys.executable,
            ]
            options = ["--no-deps", "--compile-bytecode", "--target", folder]
            subprocess.run([*install, *options, *pins], check=True)
            (folder / "complete").touch()
    return folder
