"""The lab's speed, as ratios to baselines that are measured in the same run.

python3 start.py bench [NAME ...]     docs/performance.md gives the method of each.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bench_audit
import bench_cache
import bench_hybrid
import bench_jupyter
import bench_service
import labsupport as lab
from amnesia_check.bots import Spares
from amnesia_check.deprecations import hide_legacy_notices
from amnesia_check.environment import bot_environment
from amnesia_check.model import Endpoint
from amnesia_check.stores import Stores
from default_lab import use_default_lab
from labsupport.notebook import exercises
from labsupport.notebook.bot import Bot
from labsupport.notebook.grading.findings import processes_for
from lesson_09_project import project, solutions_test
from lint_bot_cells import bot_cells
from refresh_notebooks import NOTEBOOKS

ROUNDS = 5
FACT = "My order number is 4417."
ASSISTANT = bot_cells(NOTEBOOKS / "00_start_here.ipynb")["assistant"]
A_TOOL = """
def track(parcel: str) -> str:
    "Say where a parcel is."
    return "It is at the depot."
"""
FIRST_REPLY = """
import asyncio, inspect, runpy, sys
from amnesia_check import tokens
tokens.register()
reply = runpy.run_path(sys.argv[1])["chat"]("ana", "Hello.")
print(asyncio.run(reply) if inspect.iscoroutine(reply) else reply, flush=True)
"""


@dataclass
class Figure:
    what: str
    target: float | None
    pairs: list[tuple[float, float]]  # ours, and the baseline measured beside it
    unit: str = "s"

    def __str__(self) -> str:
        ratios = sorted(ours / baseline for ours, baseline in self.pairs)
        ours, baseline = map(statistics.median, zip(*self.pairs, strict=True))
        ratio = statistics.median(ratios)
        met = "met" if self.target and ratio <= self.target else "MISSED"
        verdict = f"target {self.target:g}x {met}" if self.target else "no target"
        spread = f"({ratios[0]:.2f} to {ratios[-1]:.2f})"
        sizes = f"{ours:.3g} against {baseline:.3g} {self.unit}"
        return f"{self.what:<40}{ratio:6.2f}x {spread:<17} {sizes:<30} {verdict}"


def seconds(action: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


@contextmanager
def saved(source: str) -> Iterator[Bot]:
    with tempfile.TemporaryDirectory() as folder, closing(Spares()) as spares:
        Path(folder, "bot.py").write_text(source, encoding="utf-8")
        yield Bot(Path(folder, "bot.py"), spares)


def wait_for_spares(bot: Bot, count: int = 1) -> None:
    for call in bot.warm(count):
        call.answer.result()


def cold_start(bot: Bot) -> float:
    """From `python` to the bot's first reply, without the time that Python takes to exit."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Endpoint() as model,
        Stores(Path(folder)) as stores,
    ):
        environment = bot_environment(model.url, stores.redis_url, stores.database_url)
        environment["PYTHONPATH"] = str(bot.path[0])
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        began = time.perf_counter()
        command = [sys.executable, "-c", FIRST_REPLY, str(bot.file)]
        with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process:
            assert process.stdout and process.stdout.readline(), "the bot gave no reply"
            return time.perf_counter() - began


def restart() -> Iterator[Figure]:
    once, twice = [], []
    with saved(ASSISTANT) as bot, bot.run(show=False) as chat:

        def restart_and_ask() -> None:
            chat.restart()
            chat.say(FACT)

        chat.say(FACT)
        for _ in range(ROUNDS):
            wait_for_spares(bot)
            cold, first = cold_start(bot), seconds(restart_and_ask)
            once.append((first, cold))
            twice.append((first + seconds(restart_and_ask), cold))
    yield Figure("Restart to first reply", 0.1, once)
    yield Figure("Two restarts in quick succession", None, twice)


def turn() -> Iterator[Figure]:
    with saved(ASSISTANT) as bot:
        inspector = lab.inspector(bot)
        inspector.say(FACT)
        wait_for_spares(bot)
        os.environ.update(bot_environment(inspector.chat.model_url, "", ""))
        direct: dict[str, Any] = {}
        exec(ASSISTANT, direct)
        direct["chat"]("ana", FACT)
        texts = [f"My note {number} is short." for number in range(30)]
        pairs = [(seconds(inspector.say, t), seconds(direct["chat"], "ana", t)) for t in texts]
        inspector.stop()
    yield Figure("A turn through the inspector", 2, pairs)


def diagnose() -> Iterator[Figure]:
    source = (NOTEBOOKS.parent / "snippets" / "agent.py").read_text(encoding="utf-8")
    source = source.replace("TOOLS: list[Any] = []", f"{A_TOOL}\nTOOLS = [track]")

    def run(bot: Bot, *options: str) -> str:
        command = [sys.executable, "-m", "labsupport", "diagnose", str(bot.file), *options]
        environment = os.environ | {"PYTHONPATH": str(bot.path[0])}
        ended = subprocess.run(command, capture_output=True, env=environment, encoding="utf-8")
        assert ended.returncode == (bot is broken), ended.stdout + ended.stderr
        return ended.stdout

    with saved(ASSISTANT) as broken, saved(source) as correct:
        for label, bot, options, target in (
            ("A diagnosis: lesson 00's bot", broken, (), 4),
            ("A diagnosis: agent.py with a tool", correct, ("--tool", "track"), 8),
        ):
            pairs = [(seconds(run, bot, *options), cold_start(bot)) for _ in range(ROUNDS)]
            yield Figure(label, target, pairs)
        [played] = re.findall(r"(\d+) scenarios", run(correct, *options, "--explore", "60"))
        yield Figure("Sixty, over a minute's --explore", 1, [(60, int(played))], "scenarios")


def grade() -> Iterator[Figure]:
    for name in exercises.names():
        exercise, pairs = exercises.load(name), []
        with saved(exercise.solution) as bot, solved_project(exercise):
            for _ in range(3):
                cold = cold_start(bot)
                wait_for_spares(bot, processes_for(exercise))
                pairs.append((seconds(passing_grade, bot, name), cold))
        yield Figure(f"Grading {name} again", 3, pairs)


def passing_grade(bot: Bot, name: str) -> None:
    """A grade that stops at a finding would be timed as too fast."""
    if not (text := repr(lab.grade(bot, name))).startswith("Passed"):
        sys.exit(f"The solution of {name} does not pass. {text}")


@contextmanager
def solved_project(exercise: exercises.Exercise) -> Iterator[None]:
    if not exercise.test:
        yield
        return
    with project() as folder, Endpoint() as model:
        # The test imports the bot, whose client needs the settings that a kernel has.
        os.environ.update(bot_environment(model.url, "", ""))
        (folder / exercise.test).write_text(solutions_test(exercise), encoding="utf-8")
        yield


def growth() -> Iterator[Figure]:
    """With a bot that does next to nothing itself, so that the time is the lab's."""
    times, peaks = {}, {}
    with saved((NOTEBOOKS.parent / "tests" / "small_bot.py").read_text(encoding="utf-8")) as bot:
        for length in (100, 1000):
            inspector = lab.inspector(bot, script=[f"My note {n} is short." for n in range(length)])
            inspector.play_script()
            times[length] = [seconds(inspector.say, f"One more, {n}.") for n in range(9)]
            peaks[length] = [peak_kilobytes(inspector.say, f"And {n}.") for n in range(ROUNDS)]
            inspector.stop()
    yield Figure("Time of a turn, 1,000 against 100", 10, paired(times))
    yield Figure("Memory of a turn, 1,000 against 100", 10, paired(peaks), "kB")


def paired(by_length: dict[int, list[float]]) -> list[tuple[float, float]]:
    return list(zip(by_length[1000], by_length[100], strict=True))


def peak_kilobytes(action: Callable[[str], object], text: str) -> float:
    tracemalloc.start()
    action(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1000


def service() -> Iterator[Figure]:
    runs = bench_service.crowds(ROUNDS)
    for what, target, baseline in (
        ("stock saver", 1.25, "stock"),
        ("the same, saving once", None, "exit"),
    ):
        pairs = [(run["service"].seconds, run[baseline].seconds) for run in runs]
        yield Figure(f"500 sessions: {what}", target, pairs)
    pairs = [(run["wrap"].seconds, run["stock"].seconds) for run in runs]
    yield Figure("500 sessions: wrap() on the stock saver", None, pairs)
    most = max(run["service"].connections for run in runs)
    yield Figure("Connections of service.py, at most", 1, [(most, 5)], "connections")


def cache() -> Iterator[Figure]:
    share = bench_cache.repeated_share().of_all_prompts
    yield Figure("Tokens that no cache has, in 200 turns", 0.1, [(1 - share, 1)], "of all")


def hybrid() -> Iterator[Figure]:
    yield Figure("CPU of a hybrid's turn, against agent.py", 4, bench_hybrid.cpu_pairs(ROUNDS))


def audit() -> Iterator[Figure]:
    yield from (Figure(*figure) for figure in bench_audit.figures(ROUNDS))


def start() -> Iterator[Figure]:
    first, second = bench_jupyter.starts(ROUNDS)
    yield Figure("Second start to JupyterLab", 1.2, second)
    yield Figure("Fresh clone to JupyterLab", None, [first])


if __name__ == "__main__":
    runs = restart, turn, diagnose, grade, growth, service, cache, hybrid, audit, start
    known = {run.__name__: run for run in runs}
    parser = argparse.ArgumentParser(prog="start.py bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(known)}, or memory")
    names = parser.parse_args().names or list(known)
    if unknown := set(names) - {*known, "memory"}:
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")
    use_default_lab()
    hide_legacy_notices()
    for name in names:
        for figure in bench_jupyter.memory() if name == "memory" else known[name]():
            print(figure, flush=True)
