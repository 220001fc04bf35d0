"""The reducer of a DeltaChannel of messages, as LangGraph and deepagents define it."""

from collections.abc import Iterable
from typing import Any

from amnesia_check.audit.records import OVERWRITE

CUT_OFF = (
    "keeps its messages in a DeltaChannel, and checkpoints that it is rebuilt from are gone. The "
    "bot has lost those messages too"
)
_REMOVE_ALL = "__remove_all__"


def applied(start: list[Any], writes: Iterable[Any]) -> list[Any]:
    """A message replaces the one with its id, or else is added."""
    held = _by_id(start)
    for write in writes:
        if isinstance(write, dict) and OVERWRITE in (write.get("type"), *write):
            held = _by_id(write.get(OVERWRITE, write.get("value")) or [])
            continue
        # msgpack makes a list of a tuple such as ("user", "Hello").
        is_pair = type(write) is list and len(write) == 2 and write[0] in ("user", "human", "ai")
        for item in write if type(write) is list and not is_pair else [write]:
            key = _key(item)
            if not (type(item) is dict and item.get("type") == "remove"):
                held[key] = item
            elif key == _REMOVE_ALL:
                held = {}
            else:
                held.pop(key, None)
    return list(held.values())


def _key(item: Any) -> object:
    own = item.get("id") if type(item) is dict else None
    return own if own and type(own) is str else object()


def _by_id(items: Iterable[Any]) -> dict[object, Any]:
    held: dict[object, Any] = {}
    for item in items:  # a whole value may hold an id twice
        held[object() if (key := _key(item)) in held else key] = item
    return held
