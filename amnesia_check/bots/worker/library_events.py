"""What the libraries let slip about why a bot forgets."""

from __future__ import annotations

import functools
import gc
import inspect
import logging
import sys
from types import FunctionType
from typing import Any

from amnesia_check.bots.worker.adapter import kinds
from amnesia_check.bots.worker.tool_watch import running


def is_tool(name: str, fields: list[str]) -> bool:
    """Whether a call of `name` could run code. A structured reply is asked for as a call too."""
    tool = getattr(sys.modules.get("langchain_core.tools.base"), "BaseTool", None)
    for each in gc.get_objects():
        if type(each) is FunctionType:
            if each.__name__ == name and set(fields) <= set(inspect.signature(each).parameters):
                return True
        elif tool in type(each).__mro__ and vars(each).get("name") == name and _has_code(each):
            return True
    return False


def _has_code(tool: Any) -> bool:
    """create_agent wraps the schema of its reply in a tool that has no function."""
    return bool(getattr(tool, "func", True) or getattr(tool, "coroutine", None))


def _question(value: Any) -> str:
    """HumanInTheLoopMiddleware asks in a dictionary. A person is shown its descriptions."""
    try:
        return "; ".join(" ".join(each["description"].split()) for each in value["action_requests"])
    except (TypeError, LookupError, AttributeError):
        return str(value)


class LibraryEvents:
    def __init__(self) -> None:
        self._found: dict[str, Any] = {}
        self._watches_graphs = False
        self._paused: Any = None  # the nodes of the graph that paused last
        # A filter, because a handler would change where the bot's log goes.
        logging.getLogger("langchain_core.callbacks.manager").addFilter(self._note_failed_save)

    def take(self) -> dict[str, Any]:
        found, self._found = self._found, {}
        return found

    def _note_failed_save(self, record: logging.LogRecord) -> bool:
        """RunnableWithMessageHistory saves in a listener, whose errors are only logged."""
        if isinstance(record.args, tuple) and len(record.args) == 3:
            listener, event, error = map(str, record.args)
            if listener.endswith("RootListenersTracer") and event.endswith("_end"):
                self._found["failed_save"] = error[:300]
        return True

    def watch_graphs(self) -> None:
        """Note whether the graphs that a turn runs have a checkpointer. `invoke` calls `stream`."""
        graphs = getattr(sys.modules.get("langgraph.pregel"), "Pregel", None)
        if graphs and not self._watches_graphs:
            self._watches_graphs = True
            graphs.stream, graphs.astream = map(self._watched, (graphs.stream, graphs.astream))
            module = sys.modules.get("langgraph.pregel._loop") or sys.modules.get(
                "langgraph.pregel.loop"
            )
            loop = getattr(module, "PregelLoop", None)
            # LangGraph's source announces the second name.
            for name in ("_suppress_interrupt", "_on_loop_exit"):
                if hasattr(loop, name):
                    setattr(loop, name, self._noting_pauses(getattr(loop, name)))

    def _noting_pauses(self, on_exit: Any) -> Any:
        """Only a run that ends on its interrupt has paused: a tool may swallow one."""

        def noting(loop: Any, kind: Any, error: Any, traceback: Any) -> Any:
            if not loop.is_nested and "GraphInterrupt" in kinds(error):
                asked = (
                    _question(getattr(each, "value", each)) for each in (error.args or [()])[0]
                )
                self._found["paused"], self._paused = "; ".join(asked)[:1000], loop.nodes
            elif loop.nodes is self._paused:  # the bot has resumed it within the turn
                self._found.pop("paused", None)
            return on_exit(loop, kind, error, traceback)

        return noting

    def _watched(self, stream: Any) -> Any:
        @functools.wraps(stream)
        def watched(graph: Any, *args: Any, **kwargs: Any) -> Any:
            has_one = self._found.get("has_checkpointer") or graph.checkpointer not in (None, False)
            self._found["has_checkpointer"] = has_one
            if tool := running.get():
                tool["runs_a_graph"] = True
            return stream(graph, *args, **kwargs)

        return watched
