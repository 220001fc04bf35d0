"""Call a runnable that takes its session from its config: a chain with a history, or a graph."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import closing
from typing import Any, Callable

from amnesia_check.bots.worker.adapter import NAMES_A_USER, Adapter, Sent, kinds
from amnesia_check.bots.worker.reporting import text_of

Arguments = Callable[[Sent], "dict[str, Any]"]  # of invoke
_WANTS_ASYNC = re.compile(r"ainvoke|async mode|async API|[Ss]ynchronous")


def history_in(value: Any) -> Any:
    """The RunnableWithMessageHistory in `value`, which may have a config or a parser added."""
    names = kinds(value)
    if "RunnableWithMessageHistory" in names:
        return value
    if "RunnableBindingBase" in names:
        return history_in(value.bound)
    return history_in(value.first) if "RunnableSequence" in names else None


def adapt(runnable: Any, history: Any) -> Adapter:
    from langchain_core.messages import HumanMessage

    field = history.input_messages_key or ("input" if history.history_messages_key else None)
    ids = [spec.id for spec in history.history_factory_config]
    users = list(filter(NAMES_A_USER.search, ids))[: len(ids) - 1]

    def arguments(sent: Sent) -> dict[str, Any]:
        messages = [HumanMessage(sent.text)]
        given = {field: messages if field == "messages" else sent.text} if field else messages
        named = {each: sent.user if each in users else sent.session for each in ids}
        return {"input": given, "config": {"configurable": named}}

    def stored(session: str) -> Any:
        factory = history.get_session_history
        return (factory(**dict.fromkeys(ids, session)) if ids[1:] else factory(session)).messages

    caller = Caller(runnable, arguments)
    return Adapter(caller.chat, caller.stream, bool(users), stored=stored)


class Caller:
    """Sync where that works: some stores have only sync methods, and others only async ones."""

    def __init__(
        self, runnable: Any, arguments: Arguments, is_async: bool = False, **streaming: Any
    ) -> None:
        self._runnable, self._arguments, self._streaming = runnable, arguments, streaming
        self.is_async, self._is_proven = is_async, False

    def chat(self, sent: Sent, **instead: Any) -> Any:
        given = self._arguments(sent) | instead
        if not self.is_async:
            try:
                result = self._runnable.invoke(**given)
                self._is_proven = True
                return _reply_in(result)
            except Exception as error:
                if self._is_proven or not _WANTS_ASYNC.search(str(error)):
                    raise
                self.is_async = True
        return _awaited_reply(self._runnable.ainvoke(**given))

    def stream(self, sent: Sent, **instead: Any) -> Any:
        given = self._arguments(sent) | self._streaming | instead
        if self.is_async:
            return _async_texts(self._runnable.astream(**given))
        return _texts(self._runnable.stream(**given))


def _texts(pieces: Any) -> Iterator[str]:
    with closing(pieces):
        yield from map(_text_in, pieces)


async def _async_texts(pieces: Any) -> AsyncIterator[str]:
    try:
        async for piece in pieces:
            yield _text_in(piece)
    finally:
        await pieces.aclose()


def _text_in(piece: Any) -> str:
    """A graph gives each piece with a note of where it came from."""
    return text_of(piece[0] if isinstance(piece, tuple) else piece)


async def _awaited_reply(result: Any) -> str:
    return _reply_in(await result)


def _reply_in(result: Any) -> str:
    if isinstance(result, dict):
        result = result.get("messages") or str(result)
    return text_of(result[-1] if isinstance(result, list) and result else result)
