"""Talk to a graph: on its own checkpointer, or with what LangGraph's server would give it."""

from __future__ import annotations

import asyncio
import copy
import inspect
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from amnesia_check.bots.worker.adapter import Adapter, NoBot, Sent, kinds
from amnesia_check.bots.worker.graph_input import Context, answer_to, input_builder
from amnesia_check.bots.worker.runnables import Caller


def is_graph(value: Any) -> bool:
    return "Pregel" in kinds(value)


def adapt(graph: Any, given: dict[str, Any], is_async: bool = False) -> Adapter:
    (build_input, has_id), context = input_builder(graph), Context(graph, given)

    def arguments(sent: Sent) -> dict[str, Any]:
        return {"input": build_input(sent), **context.arguments(sent.session, sent.user)}

    def send(call: Any, sent: Sent) -> Any:
        if sent.act not in ("yes", "no") or not graph.checkpointer:
            return call(sent)
        plain = arguments(sent)

        def answer(state: Any) -> Any:
            return call(sent, input=answer_to(state, sent.act == "yes", plain["input"]))

        async def answer_on_the_loop() -> Any:
            reply = answer(await graph.aget_state(plain["config"]))
            return await reply if inspect.isawaitable(reply) else reply

        return answer_on_the_loop() if caller.is_async else answer(graph.get_state(plain["config"]))

    def stored(session: str) -> Any:
        config = context.arguments(session, session)["config"]
        if caller.is_async:
            return _awaited_messages(graph.aget_state(config))
        return _messages(graph.get_state(config))

    steps = [getattr(node, "bound", None) for node in graph.nodes.values()]
    is_async |= type(graph.checkpointer).__name__.startswith("Async")
    is_async |= any(getattr(step, "func", True) is None for step in steps)
    caller = Caller(graph, arguments, is_async, stream_mode="messages")
    takes_user = context.takes_user or getattr(graph, "store", None) is not None
    chat, stream = partial(send, caller.chat), partial(send, caller.stream)
    return Adapter(chat, stream, takes_user, True, False, stored, context.missing, has_id)


def _messages(snapshot: Any) -> Any:
    values = snapshot.values
    return values.get("messages") if isinstance(values, dict) else None


async def _awaited_messages(snapshot: Any) -> Any:
    return _messages(await snapshot)


def hosted(bot: Any, name: str, given: dict[str, Any], loop: asyncio.AbstractEventLoop) -> Adapter:
    """The server also takes a graph that is not compiled, and a function that makes one a run."""
    from langgraph.checkpoint.memory import MemorySaver
    from langgraph.store.memory import InMemoryStore

    saver, store = MemorySaver(), InMemoryStore()

    @asynccontextmanager
    async def served(session: str, user: str) -> AsyncIterator[Adapter]:
        async with AsyncExitStack() as cleanup:
            config = Context(None, given).arguments(session, user)["config"]
            graph = copy.copy(await _graph_of(bot, name, config, cleanup))
            graph.checkpointer, graph.store = saver, store
            yield adapt(graph, given, is_async=True)

    async def chat(sent: Sent) -> Any:
        async with served(sent.session, sent.user) as adapter:
            return await adapter.chat(sent)

    async def stream(sent: Sent) -> AsyncIterator[str]:
        async with served(sent.session, sent.user) as adapter:
            pieces = adapter.stream(sent)
            pieces = await pieces if inspect.isawaitable(pieces) else pieces
            try:
                async for piece in pieces:
                    yield piece
            finally:
                await pieces.aclose()

    async def stored(session: str) -> Any:
        async with served(session, session) as adapter:
            return await adapter.stored(session)

    async def first_context() -> tuple[Context, bool]:
        async with AsyncExitStack() as cleanup:
            config = Context(None, given).arguments("first", "first")["config"]
            graph = await _graph_of(bot, name, config, cleanup)
            return Context(graph, given), input_builder(graph)[1]

    context, has_id = loop.run_until_complete(first_context())
    return Adapter(chat, stream, context.takes_user, True, True, stored, context.missing, has_id)


async def _graph_of(bot: Any, name: str, config: dict[str, Any], cleanup: AsyncExitStack) -> Any:
    if callable(bot) and not is_graph(bot) and not hasattr(bot, "invoke"):
        wanted = list(inspect.signature(bot).parameters)
        if wanted[1:]:
            raise NoBot(f"{name} takes {', '.join(wanted)}. A graph's factory takes only a config.")
        bot = bot(config) if wanted else bot()
        if inspect.isawaitable(bot):
            bot = await bot
        elif hasattr(bot, "__aenter__"):
            bot = await cleanup.enter_async_context(bot)
        elif hasattr(bot, "__enter__"):
            bot = cleanup.enter_context(bot)
    graph = bot.compile() if hasattr(bot, "add_node") else bot
    if not is_graph(graph):
        raise NoBot(f"only a graph can be hosted, and {name} gives a {type(graph).__name__}.")
    return graph
