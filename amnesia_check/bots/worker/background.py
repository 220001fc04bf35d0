"""Wait for what a bot goes on doing after its reply, as a customer who reads the reply would."""

from __future__ import annotations

import asyncio
import queue
import sys
import threading
import time
import traceback
from typing import Any

from amnesia_check.bots.worker import reporting

PATIENCE = 2.0
OUR_THREADS = "labsupport"


def _names(tasks: set[asyncio.Task[Any]]) -> set[str]:
    return {getattr(task.get_coro(), "__qualname__", "task") for task in tasks}


class Background:
    def __init__(self, loop: asyncio.AbstractEventLoop, folders: list[str]) -> None:
        self._loop, self._folders = loop, folders
        self._wakes_at: dict[int, float] = {}  # of each thread that is in time.sleep()
        self._sleep, time.sleep = time.sleep, self._noted_sleep
        # What importing the bot left running, and an app's lifespan.
        self._endless = set(self._work()) | _names(asyncio.all_tasks(loop))
        self._in_flight: set[str] = set()

    def note_turns_in_flight(self) -> None:
        """The next `settle` does not wait for the work that is under way now."""
        self._in_flight = set(self._work())

    def settle(self) -> None:
        deadline = time.monotonic() + PATIENCE
        in_flight, self._in_flight = self._in_flight, set()
        while work := (goes_on_at := self._work()).keys() - self._endless - in_flight:
            if min(goes_on_at[name] for name in work) > deadline:
                self._endless |= work  # a pool or a poller: do not wait for its kind again
                return
            self._sleep(0.002)

    def _noted_sleep(self, seconds: Any, /) -> None:
        """Waiting for a heartbeat that sleeps past the deadline would be in vain."""
        self._wakes_at[threading.get_ident()] = time.monotonic() + seconds
        try:
            self._sleep(seconds)
        finally:
            self._wakes_at.pop(threading.get_ident(), None)

    def _work(self) -> dict[str, float]:
        """Each kind of work under way, with the earliest time at which it can go on."""
        now = time.monotonic()
        tasks = asyncio.all_tasks(self._loop) if self._loop.is_running() else set()
        work = dict.fromkeys(_names(tasks), now)
        frames = sys._current_frames()
        for thread in threading.enumerate():
            is_ours = thread is threading.main_thread() or thread.name == OUR_THREADS
            if is_ours or thread.ident not in frames:
                continue
            if name := self._doing(thread, frames[thread.ident]):
                wakes_at = max(now, self._wakes_at.get(thread.ident, now))
                work[name] = min(wakes_at, work.get(name, wakes_at))
        return work

    def _doing(self, thread: threading.Thread, frame: Any) -> str:
        """A name for the thread's present job, or nothing if it is idle."""
        if isinstance(thread, threading.Timer):
            return f"timer of {thread.interval} s"
        if frame.f_code.co_name in ("wait", "get", "_worker"):
            nearby = [*frame.f_locals.values(), *frame.f_back.f_locals.values()]
            queues = [it for it in nearby if isinstance(it, (queue.Queue, queue.SimpleQueue))]
            return "" if all(it.empty() for it in queues) else "queue"
        stack = traceback.extract_stack(frame)
        if own := reporting.own_frames(stack, self._folders):
            return f"{own[0].filename} {own[0].name}"
        return "pool" if any(step.name == "_worker" for step in stack) else ""
