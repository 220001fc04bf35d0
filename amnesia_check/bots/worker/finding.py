"""Find the bot in a module, and tell which kind it is."""

from __future__ import annotations

import asyncio
import inspect
import re
from types import ModuleType
from typing import Any

from amnesia_check.bots.worker import asgi, graphs, runnables
from amnesia_check.bots.worker.adapter import Adapter, Chat, NoBot, Sent

_NAMES_A_SESSION = re.compile(r"session|thread|conversation|_id$|^sid$")
_ONLY_A_SESSION = re.compile(r"session|thread|conversation|chat|^(s|s?id)$")


def choose_name(module: ModuleType, options: dict[str, Any]) -> str:
    """`chat`, or else the one graph, chain or app that the module has."""
    values = {name: each for name, each in vars(module).items() if not name.startswith("_")}

    def names_of(*tests: Any) -> list[str]:
        # An object that has two names counts once.
        found = {id(v): k for k, v in reversed(values.items()) if any(test(v) for test in tests)}
        return sorted(found.values())

    if options.get("request"):
        if not (names := names_of(asgi.is_app)):
            raise NoBot("--request is for an ASGI app, and the module has none.")
    else:
        chat = values.get("chat")
        # A model is often called chat too.
        if chat is not None and (not hasattr(chat, "invoke") or runnables.history_in(chat)):
            return "chat"
        if graphs.is_graph(chat):
            return "chat"
        names = names_of(graphs.is_graph, runnables.history_in) or names_of(asgi.is_app)
    if names[1:]:
        raise NoBot(f"it has several bots: {', '.join(names)}. Name one, as FILE:{names[0]}.")
    return names[0] if names else "chat"


def adapt(
    module: ModuleType, name: str, options: dict[str, Any], loop: asyncio.AbstractEventLoop
) -> Adapter:
    bot, context = getattr(module, name, None), options.get("context") or {}
    if bot is None:
        bots = [k for k, v in vars(module).items() if graphs.is_graph(v) or runnables.history_in(v)]
        advice = f" Did you mean FILE:{bots[0]}?" if bots else ""
        raise NoBot(f"the bot defines no function {name}(session_id, text).{advice}")
    if asgi.is_app(bot):
        return asgi.adapt(bot, name, options.get("request") or {}, loop)
    if options.get("request"):
        raise NoBot(f"--request is for an ASGI app, and {name} is none.")
    if options.get("hosted"):
        return graphs.hosted(bot, name, context, loop)
    if graphs.is_graph(bot):
        return graphs.adapt(bot, context)
    if context:
        raise NoBot(f"--context is for a graph, and {name} is none.")
    if history := runnables.history_in(bot):
        return runnables.adapt(bot, history)
    if hasattr(bot, "add_node"):
        raise NoBot(f"{name} is a graph that is not compiled. Name the result of .compile().")
    if not callable(bot) or hasattr(bot, "invoke"):
        raise NoBot(
            f"{name} is a {type(bot).__name__}, which takes no session id. "
            "Call it from a function chat(session_id, text)."
        )
    return _of_function(bot)


def _of_function(function: Any) -> Adapter:
    signature = inspect.signature(function)
    names = [name for name in signature.parameters if name != "request_id"]
    takes_id = "request_id" in signature.parameters
    others = [signature.parameters[name] for name in names if name != "user_id"]
    # In chat(user_id, text) and chat(user_id, text, locale="en"), that id is the session's.
    takes_user = "user_id" in names[2:] or (
        "user_id" in names and len(others) > 1 and _is_essential(others[1])
    )
    first_two = [each.name for each in others[:2]] if takes_user else names[:2]
    is_swapped = [bool(_NAMES_A_SESSION.search(each)) for each in first_two] == [False, True]

    def chat(sent: Sent) -> Any:
        given = [sent.text, sent.session] if is_swapped else [sent.session, sent.text]
        if not (takes_user or takes_id):
            return function(*given)
        ids = {"user_id": sent.user} if takes_user else {}
        call = signature.bind_partial()
        call.arguments.update(zip(first_two, given), **ids)
        call.arguments.update({"request_id": sent.request} if takes_id else {})
        return function(*call.args, **call.kwargs)

    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    return Adapter(chat, chat, takes_user, is_async=is_async, takes_request_id=takes_id)


def forgetter(module: ModuleType, takes_user: bool) -> Chat | None:
    """The module's forget(session_id). One that takes something else is a tool, or a helper."""
    function = getattr(module, "forget", None)
    if not inspect.isfunction(function):
        return None
    parameters = inspect.signature(function).parameters.values()
    names = [each.name for each in parameters if _is_essential(each)]
    others = [name for name in names if name != "user_id"]
    is_session = len(others) == 1 and _ONLY_A_SESSION.search(others[0])
    if not (is_session or (names == ["user_id"] and not takes_user)):
        return None
    return lambda sent: function(
        **{name: sent.user if name == "user_id" and others else sent.session for name in names}
    )


def _is_essential(parameter: inspect.Parameter) -> bool:
    is_single = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    names_session = re.search("session|thread|conversation", parameter.name)
    return is_single and (parameter.default is parameter.empty or bool(names_session))
