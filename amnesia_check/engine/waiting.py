"""Wait for a turn to reach the model, and tell one that waits for a lock from a slow one."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import wait

from amnesia_check.bots import Call

POLL = 0.01
STILL_SECONDS = 0.25
STILL_CPU_SECONDS = 0.025  # enough to poll a lock


def await_arrival(
    held: threading.Event, call: Call, seconds: float, is_still: Callable[[], bool] = lambda: False
) -> None:
    """Until the turn is held, or has ended or stands still short of that."""
    deadline = time.monotonic() + seconds
    while not (held.wait(POLL) or call.answer.done() or time.monotonic() > deadline):
        if is_still():
            return


def await_answer(call: Call, seconds: float, cpu_seconds: Callable[[], float]) -> None:
    """Until the turn has ended, or stands still."""
    deadline, is_still = time.monotonic() + seconds, stillness(cpu_seconds, 0)
    while not (wait([call.answer], POLL).done or time.monotonic() > deadline or is_still()):
        pass


def patience(usual_seconds: float) -> float:
    """How long a turn that keeps its process busy may take to reach the model."""
    return 0.75 + 4 * usual_seconds


def stillness(cpu_seconds: Callable[[], float], extra_seconds: float) -> Callable[[], bool]:
    """A test to call on each poll: has the process done next to no work for a while?"""
    # Counted in polls, so that a pause of the lab's own is not taken for the bot's.
    used: deque[float] = deque(maxlen=math.ceil((STILL_SECONDS + extra_seconds) / POLL))

    def is_still() -> bool:
        used.append(cpu_seconds())
        return len(used) == used.maxlen and used[-1] - used[0] < STILL_CPU_SECONDS

    return is_still
