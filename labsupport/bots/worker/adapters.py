"""Make a function, a graph, an agent or a runnable answer to a session, a text and a user."""

from __future__ import annotations

import inspect
import re
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Callable

from labsupport.bots.worker.reporting import text_of

Chat = Callable[[str, str, str], Any]  # a session, a text and a user
TEXT_FIELDS = ("input", "question", "query", "user_input", "message", "text")
_NAMES_A_SESSION = re.compile(r"session|thread|conversation|_id$|^sid$")
_NAMES_A_USER = re.compile(r"^(user|customer)(_?id)?$")
_WANTS_ASYNC = re.compile(r"ainvoke|async mode|async API|[Ss]ynchronous")


class NoBot(Exception):
    """The module loaded, and holds nothing to talk to under that name."""


@dataclass
class Adapter:
    chat: Chat
    stream: Chat  # gives the reply in pieces, if the bot can
    takes_user: bool = False  # beside the session id
    is_graph: bool = False
    is_async: bool = False


def adapt(module: ModuleType, name: str) -> Adapter:
    bot = getattr(module, name, None)
    if _is_graph(bot):
        return _of_graph(bot)
    if history := _history_in(bot):
        return _of_history(bot, history)
    if hasattr(bot, "add_node"):
        raise NoBot(f"{name} is a graph that is not compiled. Name the result of .compile().")
    if bot is None:
        bots = [k for k, v in vars(module).items() if _is_graph(v) or _history_in(v)]
        advice = f" Did you mean FILE:{bots[0]}?" if bots else ""
        raise NoBot(f"the bot defines no function {name}(session_id, text).{advice}")
    if not callable(bot) or hasattr(bot, "invoke"):
        raise NoBot(
            f"{name} is a {type(bot).__name__}, which takes no session id. "
            "Call it from a function chat(session_id, text)."
        )
    return _of_function(bot)


def _of_function(function: Any) -> Adapter:
    signature = inspect.signature(function)
    names = list(signature.parameters)
    others = [signature.parameters[name] for name in names if name != "user_id"]
    # In chat(user_id, text) and chat(user_id, text, locale="en"), that id is the session's.
    takes_user = "user_id" in names[2:] or (
        "user_id" in names and len(others) > 1 and _is_essential(others[1])
    )
    first_two = [each.name for each in others[:2]] if takes_user else names[:2]
    is_swapped = [bool(_NAMES_A_SESSION.search(each)) for each in first_two] == [False, True]

    def chat(session: str, text: str, user: str) -> Any:
        given = [text, session] if is_swapped else [session, text]
        if not takes_user:
            return function(*given)
        call = signature.bind_partial()
        call.arguments.update(zip(first_two, given), user_id=user)
        return function(*call.args, **call.kwargs)

    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    return Adapter(chat, chat, takes_user, is_async=is_async)


def _is_essential(parameter: inspect.Parameter) -> bool:
    is_single = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    names_session = re.search("session|thread|conversation", parameter.name)
    return is_single and (parameter.default is parameter.empty or bool(names_session))


def _kinds(value: Any) -> list[str]:
    # By name: LangChain may be of any release, or absent.
    return [kind.__name__ for kind in type(value).__mro__]


def _is_graph(value: Any) -> bool:
    return "Pregel" in _kinds(value)


def _history_in(value: Any) -> Any:
    """The RunnableWithMessageHistory in `value`, which may have a config or a parser added."""
    kinds = _kinds(value)
    if "RunnableWithMessageHistory" in kinds:
        return value
    if "RunnableBindingBase" in kinds:
        return _history_in(value.bound)
    return _history_in(value.first) if "RunnableSequence" in kinds else None


def _of_graph(graph: Any) -> Adapter:
    field = next((key for key in ("messages", *TEXT_FIELDS) if key in graph.channels), None)
    if field is None and "__root__" not in graph.channels:
        raise NoBot(
            "the graph's state has no `messages`, so its input is unknown. "
            "Call it from a function chat(session_id, text)."
        )
    fields = [key for key in TEXT_FIELDS if key in graph.channels]
    inputs = getattr(getattr(graph, "builder", None), "input_schema", None)
    declared = getattr(inputs, "__annotations__", ())
    if fields and fields[0] in declared and "messages" not in declared:
        field = fields[0]
    steps = [getattr(node, "bound", None) for node in graph.nodes.values()]
    caller = _Caller(graph, field, ["thread_id", "session_id"], ["user_id"])
    caller.is_async = type(graph.checkpointer).__name__.startswith("Async") or any(
        getattr(step, "func", True) is None for step in steps
    )
    has_user = _context(graph, "user") or getattr(graph, "store", None) is not None
    return Adapter(caller.chat, caller.stream, bool(has_user), is_graph=True)


def _context(runnable: Any, user: str) -> dict[str, Any]:
    """The keyword that gives a graph its context, if a user id is all that the context needs."""
    schema: Any = getattr(runnable, "context_schema", None)
    bases = getattr(schema, "__mro__", ())
    if any("user_id" in getattr(base, "__annotations__", ()) for base in bases):
        with suppress(TypeError, ValueError):
            return {"context": schema(user_id=user)}
    return {}


def _of_history(runnable: Any, history: Any) -> Adapter:
    field = history.input_messages_key or ("input" if history.history_messages_key else None)
    ids = [spec.id for spec in history.history_factory_config]
    users = list(filter(_NAMES_A_USER.search, ids))[: len(ids) - 1]
    caller = _Caller(runnable, field, [each for each in ids if each not in users], users)
    return Adapter(caller.chat, caller.stream, bool(users))


class _Caller:
    """Sync where that works: some stores have only sync methods, and others only async ones."""

    def __init__(
        self, runnable: Any, field: str | None, sessions: list[str], users: list[str]
    ) -> None:
        self._runnable, self._field, self._sessions, self._users = runnable, field, sessions, users
        self.is_async = self._is_proven = False

    def chat(self, session: str, text: str, user: str) -> Any:
        given = self._arguments(session, text, user)
        context = _context(self._runnable, user)
        if not self.is_async:
            try:
                result = self._runnable.invoke(*given, **context)
                self._is_proven = True
                return _reply_in(result)
            except Exception as error:
                if self._is_proven or not _WANTS_ASYNC.search(str(error)):
                    raise
                self.is_async = True
        return _awaited_reply(self._runnable.ainvoke(*given, **context))

    def stream(self, session: str, text: str, user: str) -> Any:
        given, options = self._arguments(session, text, user), _context(self._runnable, user)
        if _is_graph(self._runnable):
            options["stream_mode"] = "messages"
        if self.is_async:
            return _async_texts(self._runnable.astream(*given, **options))
        return _texts(self._runnable.stream(*given, **options))

    def _arguments(self, session: str, text: str, user: str) -> tuple[Any, Any]:
        from langchain_core.messages import HumanMessage

        # With an id, a second attempt replaces the first in a graph's state.
        ids = {"id": str(uuid.uuid4())} if _is_graph(self._runnable) else {}
        messages, field = [HumanMessage(text, **ids)], self._field
        given = {field: messages if field == "messages" else text} if field else messages
        named = {**dict.fromkeys(self._sessions, session), **dict.fromkeys(self._users, user)}
        return given, {"configurable": named}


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
