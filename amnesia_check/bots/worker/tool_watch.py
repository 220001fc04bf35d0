"""Tell the parent of each run of a named tool, and hold the bot where the parent wants it."""

from __future__ import annotations

import asyncio
import functools
import gc
import inspect
import itertools
import sys
import threading
from contextvars import ContextVar
from types import FunctionType
from typing import Any, Callable

from amnesia_check.bots.worker import reporting
from amnesia_check.bots.worker.adapter import kinds
from amnesia_check.bots.worker.patching import after_import

running: ContextVar[dict[str, Any] | None] = ContextVar("the_run_of_a_tool", default=None)
_WRITES = ("put", "put_writes", "aput", "aput_writes")


class ToolWatch:
    """Make it before the bot is imported, so that a guard of the bot's own wraps ours."""

    def __init__(self, names: list[str], report: Callable[[dict[str, Any]], None]) -> None:
        self._names, self._report, self._numbers = names, report, itertools.count()
        self.found: set[str] = set()
        self._gates: dict[str, threading.Event] = {}  # a place that is here holds or raises
        self._write_is_held = False
        if names:
            after_import("langchain_core.tools", self._watch_langchain)

    def find_tools(self, folders: list[str]) -> None:
        """A tool that is not LangChain's is a function of that name in the bot's own files."""
        base = getattr(sys.modules.get("langchain_core.tools"), "BaseTool", None)
        objects = gc.get_objects() if self._names else []
        tools = {vars(each).get("name") for each in objects if base in type(each).__mro__}
        self.found = tools.intersection(self._names)
        for each in objects:
            if type(each) is FunctionType and each.__name__ in self._names:
                is_own = reporting.is_own(each.__code__.co_filename, folders)
                if is_own and each.__name__ not in tools and not each.__closure__:
                    self._watch_function(each)
                    self.found.add(each.__name__)

    def arm(self, places: list[str]) -> None:
        """`tool` holds each tool after its work, and `error` makes the next one raise there.

        `write` holds the next write of a checkpointer. A place that is left out lets go.
        """
        for place in self._gates.keys() - places:
            self._gates.pop(place).set()
        if "write" in places and "write" not in self._gates:
            self._write_is_held = False
            savers = sys.modules.get("langgraph.checkpoint.base")
            self._watch_savers(getattr(savers, "BaseCheckpointSaver", type(None)))
        for place in places:
            self._gates.setdefault(place, threading.Event())

    def _watch_langchain(self, module: Any) -> None:
        for method in ("run", "arun"):
            setattr(module.BaseTool, method, self._watched(getattr(module.BaseTool, method)))

    def _watch_function(self, function: Any) -> None:
        """Its code is swapped, since the bot may hold the function in a list or a closure."""
        name = function.__name__
        twin = FunctionType(function.__code__, function.__globals__, name, function.__defaults__)
        twin.__kwdefaults__ = function.__kwdefaults__
        functools.update_wrapper(twin, function)
        del twin.__wrapped__  # type: ignore[attr-defined]

        def call(*args: Any, _watched: Any, **kwargs: Any) -> Any:
            return _watched(*args, **kwargs)

        async def await_call(*args: Any, _watched: Any, **kwargs: Any) -> Any:
            return await _watched(*args, **kwargs)

        function.__code__ = (await_call if inspect.iscoroutinefunction(twin) else call).__code__
        function.__kwdefaults__ = {"_watched": self._watched(twin, name)}
        function.__wrapped__ = twin  # for inspect.signature()

    def _watched(self, run: Any, name: str = "") -> Any:
        """Without a name, `run` is a method of a LangChain tool."""

        @functools.wraps(run)
        def watched(*args: Any, **kwargs: Any) -> Any:
            with self._run_of(name or args[0].name) as noted:
                noted.result = run(*args, **kwargs)
            self._gate_after(noted).wait()
            return noted.result

        @functools.wraps(run)
        async def awatched(*args: Any, **kwargs: Any) -> Any:
            with self._run_of(name or args[0].name) as noted:
                noted.result = await run(*args, **kwargs)
            await _opened(self._gate_after(noted))
            return noted.result

        return awatched if inspect.iscoroutinefunction(run) else watched

    def _run_of(self, name: str) -> _Run:
        outer = running.get()  # an async tool may call its own sync form
        is_new = name in self._names and not (outer and outer["name"] == name)
        return _Run({"run": next(self._numbers), "name": name} if is_new else {}, self._report)

    def _gate_after(self, run: _Run) -> threading.Event:
        if run.event and "error" in self._gates:
            del self._gates["error"]
            self._report({"held": "error"})
            raise ConnectionError("The tool's service hung up, after it had done the work.")
        return self._gate("tool" if run.event else "")

    def _gate(self, place: str) -> threading.Event:
        gate = self._gates.get(place)
        if not gate or (place == "write" and self._write_is_held):
            return _OPEN
        self._write_is_held |= place == "write"
        self._report({"held": place})
        return gate

    def _watch_savers(self, kind: Any) -> None:
        for name in _WRITES:
            write = vars(kind).get(name)
            if isinstance(write, FunctionType) and not hasattr(write, "is_gated"):
                setattr(kind, name, self._gated(write))
        for subclass in kind.__subclasses__():
            self._watch_savers(subclass)

    def _gated(self, write: Any) -> Any:
        def gated(*args: Any, **kwargs: Any) -> Any:
            self._gate("write").wait()
            return write(*args, **kwargs)

        async def agated(*args: Any, **kwargs: Any) -> Any:
            await _opened(self._gate("write"))
            return await write(*args, **kwargs)

        chosen: Any = agated if inspect.iscoroutinefunction(write) else gated
        chosen.is_gated = True
        return functools.wraps(write)(chosen)


class _Run:
    """Reports the start and the end of a run, unless its event is empty."""

    def __init__(self, event: dict[str, Any], report: Callable[[dict[str, Any]], None]) -> None:
        self.event, self._report = event, report
        self.result: Any = None

    def __enter__(self) -> _Run:
        if self.event:
            self._report(self.event)
            self._outer = running.set(self.event)
        return self

    def __exit__(self, _kind: Any, error: BaseException | None, _traceback: Any) -> None:
        if not self.event:
            return
        running.reset(self._outer)
        outcome, said = "worked", _result_text(self.result)
        if {"GraphInterrupt", "NodeInterrupt"} & set(kinds(error)):
            outcome, said = "paused", ""
        elif error and "ParentCommand" not in kinds(error):  # that is how a tool hands over
            outcome = "refused" if "ValidationError" in kinds(error) else "raised"
            said = f"{type(error).__name__}: {error}"
        self._report(self.event | {"outcome": outcome, "said": said[:300]})


def _result_text(result: Any) -> str:
    update = getattr(result, "update", None)  # of a Command
    messages = update.get("messages") if isinstance(update, dict) else None
    return reporting.text_of(messages[-1] if isinstance(messages, list) and messages else result)


async def _opened(gate: threading.Event) -> None:
    while not gate.is_set():
        await asyncio.sleep(0.002)


_OPEN = threading.Event()
_OPEN.set()
