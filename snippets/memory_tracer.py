"""For each turn: which memory was used, what it loaded, what the model was sent, what was saved.

    from memory_tracer import MemoryTracer

    tracer = MemoryTracer()

    @tracer.trace  # sync or async; or, in a handler: with tracer.turn(session_id, text): ...
    def chat(session_id, text): ...  # your own handler

    chat("ana", "My order number is 4417.")
    print(tracer.report("ana"))  # each turn is also logged, to "memory_tracer" at INFO

It sees legacy memory, chat histories (so RunnableWithMessageHistory) and the `messages` of a
checkpointer. It logs session ids and counts, and customers' text only with show_text=True.
It knows one process, and no work that outlasts the turn: read a stream to its end inside it.

It knows only LangChain's own classes, and patches them while a turn runs, so use it only for an
investigation. "Saved" means that the write returned.

Needs: pip install langchain-core
"""

import inspect
import itertools
import logging
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from langchain_core.tracers.context import register_configure_hook

from memory_probes import watching
from turn_trace import Recorder, Trace, findings

log = logging.getLogger("memory_tracer")
# LangChain adds this variable's value, when it has one, to the callbacks of every model call.
_callback: ContextVar[Any] = ContextVar("memory_tracer", default=None)
register_configure_hook(_callback, inheritable=True)


class MemoryTracer:
    def __init__(self, show_text: bool = False, keep: int = 1000) -> None:
        self.show_text = show_text
        self.turns: deque[Trace] = deque(maxlen=keep)
        self._numbers: dict[int, int] = {}
        self._next_number = itertools.count(1)

    def trace(self, chat: Callable[..., Any]) -> Callable[..., Any]:
        """Decorate a function whose first two parameters are the session id and the text."""
        signature = inspect.signature(chat)
        is_stream = inspect.isgeneratorfunction(chat) or inspect.isasyncgenfunction(chat)
        if is_stream or len(signature.parameters) < 2:
            raise TypeError("trace needs a chat(session_id, text) that returns. Use tracer.turn().")

        def turn(args: Any, kwargs: Any) -> Any:
            call = signature.bind(*args, **kwargs)
            call.apply_defaults()
            return self.turn(*list(call.arguments.values())[:2])

        @wraps(chat)
        def traced(*args: Any, **kwargs: Any) -> Any:
            with turn(args, kwargs):
                return chat(*args, **kwargs)

        @wraps(chat)
        async def async_traced(*args: Any, **kwargs: Any) -> Any:
            with turn(args, kwargs):
                return await chat(*args, **kwargs)

        return async_traced if inspect.iscoroutinefunction(chat) else traced

    @contextmanager
    def turn(self, session_id: str, text: str) -> Iterator[Trace]:
        """Trace the block as one turn. The trace is complete when the block has ended."""
        last, recorder = self._last(session_id), Recorder(self._name)
        trace = Trace(session_id, 0)
        token = _callback.set(recorder)
        try:
            with watching(recorder.on_memory_call):
                yield trace
        except BaseException as error:
            recorder.errors.append(f"the turn raised {type(error).__name__}")
            raise
        finally:
            _callback.reset(token)
            recorder.fill(trace, str(text), self.show_text)
            trace.findings = findings(trace, last)
            trace.number = getattr(self._last(session_id), "number", 0) + 1
            self.turns.append(trace)
            log.info("session %r, %s", session_id, trace)

    def report(self, session_id: str) -> str:
        turns = [str(turn) for turn in self.turns.copy() if turn.session_id == session_id]
        return "\n".join(turns) or "This process has traced no turn of this session."

    def _last(self, session_id: str) -> Trace | None:
        return next((t for t in reversed(self.turns.copy()) if t.session_id == session_id), None)

    def _name(self, memory: Any) -> str:
        # Python reuses the id of a dead object, so a number is dropped when its object dies.
        if id(memory) not in self._numbers:
            self._numbers[id(memory)] = next(self._next_number)
            weakref.finalize(memory, self._numbers.pop, id(memory), None)
        return f"{type(memory).__name__} #{self._numbers[id(memory)]}"
