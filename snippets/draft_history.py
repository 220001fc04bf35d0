"""The history that one turn works on, and the record in which a message is stored.

A chain adds to the draft, which cannot fail. The real save comes after the chain has returned,
where RunnableWithMessageHistory cannot swallow its error.
A draft has no clear(): use the store's forget(). Half of a surrogate pair is stored as U+FFFD.

Needs: pip install langchain-core
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import BaseMessage, message_to_dict, messages_from_dict

VERSION = 1


class UnreadableRecord(RuntimeError):
    pass


class Draft(BaseChatMessageHistory):
    def __init__(self, saved: Iterable[BaseMessage] = ()) -> None:
        self.saved = list(saved)
        self.added: list[BaseMessage] = []

    @property
    def messages(self) -> list[BaseMessage]:  # type: ignore[override]
        return self.saved + self.added

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        self.added.extend(messages)

    def clear(self) -> None:
        raise NotImplementedError(
            "A turn only adds. To delete a history, call the store's forget()."
        )


def mend(value: Any) -> Any:
    """Text, a message or JSON data, with U+FFFD for each half of a surrogate pair that is alone.

    A reply that is cut off inside an emoji has one. JSON can store it, but no client can send it.
    """
    if isinstance(value, str):
        return value.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    if isinstance(value, list):
        return [mend(item) for item in value]
    if isinstance(value, dict):
        return {mend(key): mend(item) for key, item in value.items()}
    if isinstance(value, BaseMessage):
        return value.model_copy(update=mend(dict(value)))
    return value


def encode(message: BaseMessage, **notes: object) -> str:
    """LangChain's own record, with a version. The stock classes can still read it."""
    return json.dumps({**mend(message_to_dict(message)), **notes, "version": VERSION})


def decode(record: str | bytes, name: str) -> BaseMessage:
    """Skipping a bad record would be forgetting, so it raises, and says which one it is."""
    try:
        fields = json.loads(record)
        if fields.get("version", VERSION) > VERSION:
            raise ValueError(f"it has version {fields['version']}, and this code reads {VERSION}")
        return messages_from_dict([mend(fields)])[0]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UnreadableRecord(f"Cannot read {name}: {error}. Nothing was changed.") from error
