"""The bot that we recommend: a LangGraph agent that survives restarts, replicas and retries.

    import agent

    print(agent.chat("ana", "My order number is 4417.", request_id="1"))

Its store is DATABASE_URL: a SQLite file by default, PostgreSQL for more than one machine. Each
function also takes the options of one_turn.Options, such as wait=0 to refuse a busy session.

Needs: pip install langchain langchain-openai langgraph-checkpoint-sqlite langgraph-checkpoint-postgres "filelock>=3.24" "psycopg[binary]"
"""  # noqa: E501

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langgraph.types import Command

import one_turn
import stock_saver
from agent_memory import check_question, memory
from chat_model import chat_model
from session_ids import customer_namespace, customer_prefix, session_key
from turn_lock import wait_seconds
from turn_run import with_saver

SYSTEM = "You are the support assistant of a shop."
TOOLS: list[Any] = []
WAITING = "This is waiting for an approval."
ALL = 10**9  # a store gives only its first page unless it is told otherwise


def build_agent(model: BaseChatModel) -> Any:
    """Add your middleware here. Give it no checkpointer: each turn brings its own."""
    return create_agent(model, TOOLS, system_prompt=SYSTEM, middleware=[*memory(model)])


model = chat_model()
agent = build_agent(model)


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
    options = _options(message, request_id) | options
    return one_turn.invoke(stock_saver.attached(agent), session_key(session_id), message, **options)


async def aturn(
    session_id: str, message: str | Command, request_id: str | None = None, **options: Any
) -> AsyncGenerator[Any, None]:
    """As turn(): the text in pieces, then the Reply. With node=None, only the Reply."""
    options = _options(message, request_id) | options
    graph = with_saver(agent, await stock_saver.asaver())
    async with aclosing(
        one_turn.astream(graph, session_key(session_id), message, **options)
    ) as run:
        async for item in run:
            yield item


def reply_text(reply: one_turn.Reply) -> str:
    return reply.text or (WAITING if reply.approvals else "")


def stored(session_id: str) -> list[BaseMessage]:
    return _read(session_id).state.get("messages", [])


def approvals(session_id: str) -> dict[str, Any]:
    """What the session's paused turn asks, by the id to answer with."""
    return _read(session_id).approvals


def forget(session_id: str) -> None:
    """Delete one session."""
    stock_saver.delete_thread(agent, session_key(session_id))


def forget_customer(customer: str) -> int:
    """Delete a customer's sessions and their items in LangGraph's store. Returns how many.

    The sessions are those from session_of(customer, ...), and one whose id is the customer's own.
    The items are those under customer_namespace(customer).
    """
    sessions = stock_saver.threads_starting(customer_prefix(customer))
    if "/" not in customer:  # with one, it is the id of another customer's session
        key = session_key(customer)
        sessions += [found for found in stock_saver.threads_starting(key) if found == key]
    for key in sessions:
        stock_saver.delete_thread(agent, key)
    own, deleted, left = customer_namespace(customer), len(sessions), set()
    with stock_saver.existing_store() as in_the_database:
        for store in filter(None, [agent.store, in_the_database]):
            for namespace in store.list_namespaces(limit=ALL):
                if namespace[:2] == own:
                    deleted += _empty(store, namespace)
                elif namespace[0] != own[0] and {customer, own[1]} & set(namespace):
                    left.add(namespace)
    if left:  # the id may be a word with another meaning there, so deleting could hit others
        raise RuntimeError(
            f"All else is deleted, but the store has {sorted(left)}, which may be this customer's. "
            f"Delete those yourself, and keep a customer's items under {own}."
        )
    return deleted


def _read(session_id: str) -> one_turn.Reply:
    return one_turn.read(stock_saver.attached(agent), session_key(session_id))


def _empty(store: Any, namespace: tuple[str, ...]) -> int:
    # A store may take ("ana",) for the start of ("anabel",).
    keys = [item.key for item in store.search(namespace, limit=ALL) if item.namespace == namespace]
    for key in keys:
        store.delete(namespace, key)
    return len(keys)


def _options(message: object, request_id: str | None) -> dict[str, Any]:
    if isinstance(message, str):  # a question that can never be sent is not stored either
        check_question(model, message, SYSTEM, TOOLS)
    return {"request_id": request_id, "wait": wait_seconds()}
