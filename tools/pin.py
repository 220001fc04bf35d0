"""Write constraints.txt from the ranges in pyproject.toml, for every system at once.

python tools/pin.py [OPTIONS]    options such as --upgrade go on to `uv pip compile`
"""

import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
HEADER = (
    "# The exact releases that the lessons are tested on. CONTRIBUTING.md says how to move them."
)


def without_needless_markers(pins: list[str]) -> list[str]:
    """A constraint installs nothing, so it needs a marker only to choose between two releases."""
    releases = Counter(pin.partition("==")[0] for pin in pins)
    return [pin if releases[pin.partition("==")[0]] > 1 else pin.split(" ;")[0] for pin in pins]


if __name__ == "__main__":
    file = ROOT / "constraints.txt"
    command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", "--all-extras"]
    command += ["--universal", "--python-version", "3.11", "--no-annotate", "--no-header"]
    subprocess.run([*command, "--quiet", "-o", file, *sys.argv[1:]], cwd=ROOT, check=True)
    pins = without_needless_markers(file.read_text("utf-8").splitlines())
    file.write_text("\n".join([HEADER, *pins, ""]), encoding="utf-8")
