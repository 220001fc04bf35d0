"""What the libraries let slip about why a bot forgets."""

from __future__ import annotations

import functools
import logging
import sys
from typing import Any


class Clues:
    def __init__(self) -> None:
        self._found: dict[str, Any] = {}
        self._watches_graphs = False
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

    def _watched(self, stream: Any) -> Any:
        @functools.wraps(stream)
        def watched(graph: Any, *args: Any, **kwargs: Any) -> Any:
            has_one = self._found.get("has_checkpointer") or graph.checkpointer not in (None, False)
            self._found["has_checkpointer"] = has_one
            return stream(graph, *args, **kwargs)

        return watched
