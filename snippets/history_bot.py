"""For code that cannot move to LangGraph yet: a plain chain on a Redis or SQL history.

HISTORY_STORE picks `redis` (the default, at REDIS_URL) or `sql` (at DATABASE_URL).

Needs: pip install langchain-openai redis filelock "psycopg[binary]"
"""

import os
from typing import Any

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI

import redis_history
import sql_history
from in_thread import in_thread
from request_ids import earlier_reply, new_question
from token_budget import fit, mentions_order

STORES = {"redis": redis_history, "sql": sql_history}
model: BaseChatModel = ChatOpenAI(model=os.environ.get("OPENAI_MODEL", "gpt-4o-mini"), timeout=30)


def store() -> Any:
    if (name := os.environ.get("HISTORY_STORE", "redis")) not in STORES:
        raise ValueError(f"HISTORY_STORE must be redis or sql, not {name!r}.")
    return STORES[name]


def prompt(history: BaseChatMessageHistory, question: HumanMessage) -> list[BaseMessage]:
    system = SystemMessage("You are the support assistant of a shop.")
    budget = int(os.environ.get("TOKEN_BUDGET", "8000"))
    return fit([system, *history.messages, question], budget, pinned=mentions_order)


def chat(session_id: str, text: str, request_id: str | None = None) -> str:
    question = new_question(text, request_id)
    with store().session(session_id) as history:
        if (earlier := earlier_reply(history.messages, question)) is not None:
            return earlier
        reply = model.invoke(prompt(history, question))
        history.add_messages([question, reply])
        return str(reply.text)


async def achat(session_id: str, text: str, request_id: str | None = None) -> str:
    question = new_question(text, request_id)
    async with in_thread(store().session(session_id)) as history:
        if (earlier := earlier_reply(history.messages, question)) is not None:
            return earlier
        reply = await model.ainvoke(prompt(history, question))
        history.add_messages([question, reply])
        return str(reply.text)


def stored(session_id: str) -> list[BaseMessage]:
    return store().stored(session_id)
