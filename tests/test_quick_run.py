import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
TESTS = [file.relative_to(ROOT) for file in ROOT.glob("tests/**/test_*.py")]
LESSONS = [file.relative_to(ROOT) for file in ROOT.glob("notebooks/*.ipynb")]


def test_every_area_is_in_the_quick_run():
    command = [sys.executable, "-m", "pytest", "--quick", "--collect-only", "-q"]
    listed = subprocess.check_output(command, cwd=ROOT, encoding="utf-8", errors="replace")
    chosen = [Path(line.partition("::")[0]) for line in listed.splitlines() if "::" in line]
    assert {file.parent for file in chosen} >= {file.parent for file in TESTS + LESSONS}
    assert " deselected" in listed
