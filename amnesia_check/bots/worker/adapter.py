"""What the worker needs of a bot, whatever kind it is."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Callable, NamedTuple

NAMES_A_USER = re.compile(r"^(user|customer)(_?id)?$")
_PLACEHOLDER = re.compile(r"\{(session|user|text|request)\}")


class Sent(NamedTuple):
    session: str
    text: str = ""
    user: str = ""
    request: str = ""  # its id, which a retry repeats
    act: str = ""  # yes or no to an approval, forget, or new_session; by default, just the text


Chat = Callable[[Sent], Any]


class NoBot(Exception):
    """The module loaded, and holds nothing to talk to under that name."""


@dataclass
class Adapter:
    chat: Chat
    stream: Chat  # gives the reply in pieces, if the bot can
    takes_user: bool = False  # beside the session id
    is_graph: bool = False
    is_async: bool = False
    stored: Callable[[str], Any] = lambda session: None
    lacks: list[str] = field(default_factory=list)  # the fields of its context that have no value
    takes_request_id: bool = False


def kinds(value: Any) -> list[str]:
    # Classes are compared by name, since the bot's LangChain may be of any release, or absent.
    return [kind.__name__ for kind in type(value).__mro__]


def filled(template: Any, values: dict[str, str], escape: Callable[[str], str] = str) -> Any:
    """Put the values into each string of JSON data. What they hold is never read as a template."""
    if isinstance(template, dict):
        return {key: filled(each, values, escape) for key, each in template.items()}
    if isinstance(template, list):
        return [filled(each, values, escape) for each in template]
    if isinstance(template, str):
        return _PLACEHOLDER.sub(lambda found: escape(values.get(found[1], found[0])), template)
    return template
