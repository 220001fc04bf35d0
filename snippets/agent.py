"""The bot that we recommend: a LangGraph agent that survives restarts, replicas and retries.

    import agent

    print(agent.chat("ana", "My order number is 4417.", request_id="1"))

Its store is DATABASE_URL: a SQLite file by default, PostgreSQL for more than one machine. Each
function also takes the options of one_turn.Options, such as wait=0 to refuse a busy session.

Needs: pip install langchain langchain-openai langgraph-checkpoint-sqlite langgraph-checkpoint-postgres filelock "psycopg[binary]"
"""  # noqa: E501

import copy
import os
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.types import Command

import one_turn
import stock_saver
from request_ids import RequestIdReused
from session_ids import customer_prefix, session_key
from token_budget import fit, mentions_order

SYSTEM = "You are the support assistant of a shop."
WAITING = "This is waiting for an approval."


class TrimPrompt(AgentMiddleware):
    """Trims what the model is sent, and leaves the state alone."""

    def wrap_model_call(self, request: ModelRequest, handler: Any) -> Any:
        system = [request.system_message] if request.system_message else []
        prompt = fit([*system, *request.messages], _budget(), pinned=mentions_order)
        return handler(request.override(messages=prompt[len(system) :]))

    async def awrap_model_call(self, request: ModelRequest, handler: Any) -> Any:
        return await self.wrap_model_call(request, handler)


def build_agent(model: BaseChatModel) -> Any:
    """Add your tools and middleware here. Give it no checkpointer: each turn brings its own."""
    return create_agent(model, tools=[], system_prompt=SYSTEM, middleware=[TrimPrompt()])


agent = build_agent(ChatOpenAI(model=os.environ.get("OPENAI_MODEL", "gpt-5.4-mini"), timeout=30))


def chat(session_id: str, text: str, request_id: str | None = None, **options: Any) -> str:
    return reply_text(turn(session_id, text, request_id, **options))


async def achat(session_id: str, text: str, request_id: str | None = None, **options: Any) -> str:
    *_, reply = [item async for item in aturn(session_id, text, request_id, node=None, **options)]
    return reply_text(reply)


async def astream(
    session_id: str, text: str, request_id: str | None = None, **options: Any
) -> AsyncGenerator[str, None]:
    """Read it inside contextlib.aclosing(). A turn that is stopped keeps its question."""
    async with aclosing(aturn(session_id, text, request_id, **options)) as items:
        async for item in items:
            if isinstance(item, str):
                yield item
            elif item.approvals:
                yield WAITING


def turn(
    session_id: str, message: str | Command, request_id: str | None = None, **options: Any
) -> one_turn.Reply:
    """As chat(), with the approvals that the turn waits for. Command(resume=...) answers them."""
    with _checked(message, request_id, options) as options:
        graph = _on(stock_saver.saver())
        return one_turn.invoke(graph, session_key(session_id), message, **options)


async def aturn(
    session_id: str, message: str | Command, request_id: str | None = None, **options: Any
) -> AsyncGenerator[Any, None]:
    """As turn(): the text in pieces, then the Reply. With node=None, only the Reply."""
    with _checked(message, request_id, options) as options:
        graph = _on(await stock_saver.asaver())
        run = one_turn.astream(graph, session_key(session_id), message, **options)
        async with aclosing(run):
            async for item in run:
                yield item


def reply_text(reply: one_turn.Reply) -> str:
    return reply.text or (WAITING if reply.approvals else "")


def stored(session_id: str) -> list[BaseMessage]:
    return _read(session_id).state.get("messages", [])


def approvals(session_id: str) -> dict[str, Any]:
    """What the session's paused turn asks, by the id to answer with."""
    return _read(session_id).approvals


def forget_customer(customer: str) -> None:
    """Delete every session whose id came from session_of(customer, ...)."""
    for key in stock_saver.threads_starting(customer_prefix(customer)):
        with one_turn.locked(_on(stock_saver.saver()), key, wait_seconds()) as held:
            held.checkpointer.delete_thread(key)


def wait_seconds() -> float:
    return float(os.environ.get("TURN_WAIT_SECONDS", "30"))


def _budget() -> int:
    return int(os.environ.get("TOKEN_BUDGET", "8000"))


def _read(session_id: str) -> one_turn.Reply:
    return one_turn.read(_on(stock_saver.saver()), session_key(session_id))


def _on(saver: Any) -> Any:
    graph = copy.copy(agent)  # agent.copy() forgets the types that strict msgpack allows
    graph.checkpointer = saver
    return graph


@contextmanager
def _checked(message: object, request_id: str | None, options: Any) -> Iterator[dict[str, Any]]:
    if isinstance(message, str):  # a question that can never be sent is not stored either
        fit([SystemMessage(SYSTEM), HumanMessage(message)], _budget())
    try:
        yield {"request_id": request_id, "wait": wait_seconds(), **options}
    except one_turn.RequestIdReused as error:
        raise RequestIdReused(*error.args) from None  # the class that history_bot.py raises too
