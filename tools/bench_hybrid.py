"""The CPU that a turn costs in hybrid_bot.py and in agent.py, with 20 customers at once.

Each bot has a process of its own, on SQLite. The model runs in this one, so it is not counted.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

from amnesia_check.environment import bot_environment
from amnesia_check.model import Endpoint

SNIPPETS = Path(__file__).parents[1] / "snippets"
CUSTOMERS = [f"customer-{number}" for number in range(20)]
# A round is a new session, in which the hybrid extends the summary and the index once.
TURNS = 5
WARM_ROUNDS = 2


def cpu_pairs(rounds: int) -> list[tuple[float, float]]:
    """For each round, the CPU seconds of a turn in hybrid_bot.py and in agent.py."""
    pairs = []
    with Endpoint() as model, _bot("hybrid_bot", model) as hybrid, _bot("agent", model) as agent:
        for number in range(WARM_ROUNDS + rounds):
            model.forget()
            ours = hybrid()
            last = model.prompts[-1].text
            if number >= WARM_ROUNDS:
                if "own words:" not in last or "Background:" not in last:
                    raise RuntimeError(f"The hybrid used no notes or no summary:\n{last}")
                pairs.append((ours, agent()))
            else:
                agent()
    return pairs


@contextmanager
def _bot(name: str, model: Endpoint) -> Iterator[Callable[[], float]]:
    """Yields a function that has the bot's process play one more round."""
    with tempfile.TemporaryDirectory() as folder:
        environment = bot_environment(model.url, "", "sqlite:///memory.db")
        environment |= {"PYTHONPATH": str(SNIPPETS), "CHROMA_PATH": "chroma", "LAB_EMBEDDINGS": ""}
        command, pipe = [sys.executable, str(Path(__file__).resolve()), name], subprocess.PIPE
        with subprocess.Popen(
            command, cwd=folder, env=environment, stdin=pipe, stdout=pipe, text=True
        ) as process:

            def play_round() -> float:
                assert process.stdin and process.stdout
                print(file=process.stdin, flush=True)
                if not (seconds := process.stdout.readline()):
                    raise RuntimeError(f"{name}.py failed.")
                return float(seconds)

            yield play_round


def _play(name: str) -> None:
    """In the bot's process: a round for each line on stdin, and its CPU per turn on stdout."""
    bot = __import__(name)

    def talk(first: int, customer: str) -> None:
        login = {"user_id": customer} if name == "hybrid_bot" else {}
        for turn in range(first, first + TURNS):
            text = f"My parcel {turn} has the label {7000 + turn}."
            bot.chat(f"{customer}/{first}", text, **login)

    for first, _ in zip(count(0, TURNS), sys.stdin):
        began = time.process_time()
        with ThreadPoolExecutor(len(CUSTOMERS)) as threads:
            list(threads.map(partial(talk, first), CUSTOMERS))
        print((time.process_time() - began) / (len(CUSTOMERS) * TURNS), flush=True)


if __name__ == "__main__":
    _play(sys.argv[1])
