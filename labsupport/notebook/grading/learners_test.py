"""Grade a test by running it: it passes on fixed bots, and fails on broken ones."""

import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from IPython.core.getipython import get_ipython

from amnesia_check.bots import BotError
from amnesia_check.scratch_folder import scratch_folder
from labsupport.notebook.bot import Bot
from labsupport.notebook.exercises import Exercise

TIMEOUT = 120
_RUNNER = Path(__file__).with_name("pytest_runner.py")
PASSED, FAILED = 0, 1  # pytest's exit codes


def project_folder() -> Path | None:
    """The lesson keeps its tests in a TemporaryDirectory called `project`."""
    project = getattr(get_ipython(), "user_ns", {}).get("project")
    return Path(project.name) if isinstance(project, tempfile.TemporaryDirectory) else None


def runs_of(exercise: Exercise) -> int:
    return len(exercise.broken_bots) + 2 if exercise.test else 0


def fault(bot: Bot, exercise: Exercise) -> str | None:
    if not (name := exercise.test):
        return None
    folder, solution = project_folder(), exercise.solution
    if not folder or not (folder / name).is_file():
        return f"The bot is fixed, but there is no `{name}` to grade. Run the cell that saves it."
    broken = [solution.replace(each.old, each.new) for each in exercise.broken_bots]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        own, fixed, *others = pool.map(
            partial(_run, bot, folder, name), [bot.source, solution, *broken]
        )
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


def _run(bot: Bot, project: Path, test: str, source: str) -> tuple[int | None, str]:
    """The exit code and last lines of pytest, in a copy of the project with this bot."""
    with scratch_folder() as folder:
        shutil.copytree(project, folder, dirs_exist_ok=True)
        (folder / "bot.py").write_text(source, encoding="utf-8")
        environment = os.environ | {"COLUMNS": "200", "PYTEST_ADDOPTS": ""}
        # A spare has imported LangChain already, which is most of what a run of pytest costs.
        process = bot.spares.start([], lambda new: new.load(_RUNNER, folder, environment))
        try:
            code = process.wait(process.send("chat", str(folder), test), TIMEOUT)
        except BotError as error:
            return None, str(error)
        finally:
            process.kill()
    summary = process.take_output().partition("short test summary info")[2].splitlines()[1:4]
    return int(code), "\n".join(summary) or "No test ran."
