"""Report each load and save of LangChain's memory classes. Used by memory_tracer.py.

The classes are patched, not their instances, since a bot may build its memory in mid-turn. The
patches stand while any `watching` block is open, and report only the calls made inside that block.

Needs: pip install langchain-core
"""

import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import Any

from langchain_core.chat_history import BaseChatMessageHistory

LEGACY = {"load_memory_variables": "load_variables", "save_context": "save_context"}
HISTORY = {"get_messages": "read", "add_message": "append", "add_messages": "append"}
CHECKPOINTER = {"get_tuple": "get_checkpoint", "put": "put_checkpoint"}
# Each method also has an async twin, with an "a" in front.
PROBED = [
    ("langchain_classic.base_memory", "BaseMemory", LEGACY),
    ("langchain_core.memory", "BaseMemory", LEGACY),  # its home before LangChain 1.0
    ("langchain_core.chat_history", "BaseChatMessageHistory", HISTORY),
    ("langgraph.checkpoint.base", "BaseCheckpointSaver", CHECKPOINTER),
]


@dataclass
class Call:
    kind: str
    owner: Any
    arguments: dict[str, Any]
    result: Any = None
    error: BaseException | None = None


_listener: ContextVar[Callable[[Call], None] | None] = ContextVar("listener", default=None)
_lock = threading.Lock()
_originals: dict[tuple[type, str], Any] = {}
_open_blocks = 0


@contextmanager
def watching(listener: Callable[[Call], None]) -> Iterator[None]:
    """Give `listener` each call when it has ended."""
    global _open_blocks
    token = _listener.set(listener)
    try:
        with _lock:
            _open_blocks += 1
            _patch()
        yield
    finally:
        with _lock:
            _open_blocks -= 1
            if not _open_blocks:
                _restore()
        _listener.reset(token)


def _patch() -> None:
    # `messages` is a property on some histories and a plain field on others.
    _replace(BaseChatMessageHistory, "__getattribute__", _get_attribute)
    for module, base, kinds in PROBED:
        # A library that the bot has not imported holds none of its memory.
        for cls in _descendants(getattr(sys.modules.get(module), base, None)):
            for name, kind in kinds.items():
                for twin in (name, f"a{name}"):
                    if (cls, twin) not in _originals and inspect.isfunction(vars(cls).get(twin)):
                        _replace(cls, twin, _probe(vars(cls)[twin], kind))


def _replace(cls: type, name: str, new: Any) -> None:
    _originals.setdefault((cls, name), vars(cls).get(name))
    setattr(cls, name, new)


def _restore() -> None:
    for (cls, name), original in _originals.items():
        if original is None:
            delattr(cls, name)
        else:
            setattr(cls, name, original)
    _originals.clear()


def _descendants(cls: type | None) -> set[type]:
    return {cls}.union(*map(_descendants, cls.__subclasses__())) if cls else set()


def _get_attribute(history: Any, name: str) -> Any:
    if name != "messages":
        return object.__getattribute__(history, name)
    with _reported(Call("read", history, {})) as call:
        call.result = object.__getattribute__(history, name)
    return call.result


def _probe(method: Any, kind: str) -> Any:
    def describe(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        names = list(inspect.signature(method).parameters)
        return Call(kind, args[0], dict(zip(names[1:], args[1:], strict=False)) | kwargs)

    @wraps(method)
    def probe(*args: Any, **kwargs: Any) -> Any:
        with _reported(describe(args, kwargs)) as call:
            call.result = method(*args, **kwargs)
        return call.result

    @wraps(method)
    async def async_probe(*args: Any, **kwargs: Any) -> Any:
        with _reported(describe(args, kwargs)) as call:
            call.result = await method(*args, **kwargs)
        return call.result

    return async_probe if inspect.iscoroutinefunction(method) else probe


@contextmanager
def _reported(call: Call) -> Iterator[Call]:
    listener = _listener.get()
    # A store's calls to itself are one write. What a legacy memory asks of its history is news.
    token = _listener.set(listener if call.kind in LEGACY.values() else None)
    try:
        yield call
    except BaseException as error:
        call.error = error
        raise
    finally:
        _listener.reset(token)
        if listener:
            listener(call)
