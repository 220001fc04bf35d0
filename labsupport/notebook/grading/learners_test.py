"""Grade a test by running it: it passes on fixed bots, and fails on broken ones."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from IPython.core.getipython import get_ipython

from labsupport.notebook.bot import Bot
from labsupport.notebook.exercises import Exercise

TIMEOUT = 120
PASSED, FAILED = 0, 1  # pytest's exit codes


def project_folder() -> Path | None:
    """The lesson keeps its tests in a TemporaryDirectory called `project`."""
    project = getattr(get_ipython(), "user_ns", {}).get("project")
    return Path(project.name) if isinstance(project, tempfile.TemporaryDirectory) else None


def fault(bot: Bot, exercise: Exercise) -> str | None:
    if not (name := exercise.test):
        return None
    folder, solution = project_folder(), exercise.solution
    if not folder or not (folder / name).is_file():
        return f"The bot is fixed, but there is no `{name}` to grade. Run the cell that saves it."
    broken = [solution.replace(each.old, each.new) for each in exercise.broken_bots]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        own, fixed, *others = pool.map(partial(_run, folder, name), [bot.source, solution, *broken])
    if own[0] != PASSED:
        return f"The bot is fixed, but `{name}` does not pass on it.\n{own[1]}"
    if fixed[0] != PASSED:
        return (
            f"`{name}` passes on your bot, but not on another correct one. Let it use only "
            f"`bot.chat`, `bot.model` and the spy.\n{fixed[1]}"
        )
    for each, (code, _) in zip(exercise.broken_bots, others, strict=True):
        if code != FAILED:
            return f"The bot is fixed, but `{name}` does not fail on {each.what}"
    return None


def _run(project: Path, test: str, source: str) -> tuple[int | None, str]:
    """The exit code and last lines of pytest, in a copy of the project with this bot."""
    with tempfile.TemporaryDirectory(prefix="amnesia-lab-") as folder:
        shutil.copytree(project, folder, dirs_exist_ok=True)
        Path(folder, "bot.py").write_text(source, encoding="utf-8")
        try:
            run = subprocess.run(
                [sys.executable, "-BX", "utf8", "-m", "pytest", "-qq", "--tb=line", "-rfEs", test],
                cwd=folder,
                env=os.environ | {"COLUMNS": "200", "PYTEST_ADDOPTS": ""},
                capture_output=True,
                encoding="utf-8",
                timeout=TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            return None, f"It did not end within {TIMEOUT} seconds."
    summary = run.stdout.partition("short test summary info")[2].splitlines()[1:4]
    return run.returncode, "\n".join(summary) or "No test ran."
