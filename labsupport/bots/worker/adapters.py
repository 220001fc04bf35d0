"""Make a graph, an agent or a runnable answer as `chat(session_id, text)` does."""

from __future__ import annotations

import inspect
import re
import uuid
from types import ModuleType
from typing import Any, Callable

from labsupport.bots.worker.reporting import text_of

Chat = Callable[[str, str], Any]
TEXT_FIELDS = ("input", "question", "query", "user_input", "message", "text")
_NAMES_A_SESSION = re.compile(r"session|thread|conversation|_id$|^sid$")
_WANTS_ASYNC = re.compile(r"ainvoke|async mode|async API|[Ss]ynchronous")


class NoBot(Exception):
    """The module loaded, and holds nothing to talk to under that name."""


def find_chat(module: ModuleType, name: str) -> Chat:
    bot = getattr(module, name, None)
    if _is_graph(bot):
        return _graph_chat(bot)
    if history := _history_in(bot):
        return _history_chat(bot, history)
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
    names = list(inspect.signature(bot).parameters)
    if [bool(_NAMES_A_SESSION.search(each)) for each in names[:2]] == [False, True]:
        return lambda session, text: bot(text, session)
    return bot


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


def _graph_chat(graph: Any) -> Chat:
    from langchain_core.messages import HumanMessage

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

    def build_input(text: str) -> Any:
        # With an id, a second attempt replaces the first in the state.
        messages = [HumanMessage(text, id=str(uuid.uuid4()))]
        return {field: messages if field == "messages" else text} if field else messages

    steps = [getattr(node, "bound", None) for node in graph.nodes.values()]
    is_async = type(graph.checkpointer).__name__.startswith("Async") or any(
        getattr(step, "func", True) is None for step in steps
    )
    return _invoker(graph, build_input, ["thread_id", "session_id", "user_id"], is_async)


def _history_chat(runnable: Any, history: Any) -> Chat:
    from langchain_core.messages import HumanMessage

    field = history.input_messages_key or ("input" if history.history_messages_key else None)

    def build_input(text: str) -> Any:
        messages = [HumanMessage(text)]
        return {field: messages if field == "messages" else text} if field else messages

    return _invoker(runnable, build_input, [spec.id for spec in history.history_factory_config])


def _invoker(
    runnable: Any, build_input: Callable[[str], Any], ids: list[str], is_async: bool = False
) -> Chat:
    """Sync where that works: some stores have only sync methods, and others only async ones."""
    proven = False

    async def ask(given: Any, config: Any) -> str:
        return _reply_in(await runnable.ainvoke(given, config))

    def chat(session: str, text: str) -> Any:
        nonlocal is_async, proven
        given, config = build_input(text), {"configurable": dict.fromkeys(ids, session)}
        if not is_async:
            try:
                result = runnable.invoke(given, config)
                proven = True
                return _reply_in(result)
            except Exception as error:
                if proven or not _WANTS_ASYNC.search(str(error)):
                    raise
                is_async = True
        return ask(given, config)

    return chat


def _reply_in(result: Any) -> str:
    if isinstance(result, dict):
        result = result.get("messages") or str(result)
    return text_of(result[-1] if isinstance(result, list) and result else result)
