"""For code that cannot move to LangGraph yet: a plain chain on a Redis or SQL history.

    from history_bot import chat

    chat("ana", "My order number is 4417.")
    print(chat("ana", "What is my order number?"))

HISTORY_STORE picks `redis` (the default, at REDIS_URL) or `sql` (at DATABASE_URL). Only that store
is imported: Redis needs no SQL file, filelock or psycopg, and SQL needs no redis.

Needs: pip install langchain langchain-openai redis filelock "psycopg[binary]"
"""

import os
from collections import UserDict
from typing import Any

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from chat_model import chat_model
from draft_history import mend
from in_thread import in_thread
from request_ids import earlier_reply, new_question
from token_budget import fit, mentions_order


class Stores(UserDict[str, Any]):
    """Imports a store when it is first looked up."""

    def __getitem__(self, name: str) -> Any:
        if self.data[name] is None and name == "redis":
            import redis_history

            self.data[name] = redis_history
        elif self.data[name] is None and name == "sql":
            import sql_history

            self.data[name] = sql_history
        return self.data[name]


STORES = Stores(redis=None, sql=None)
model = chat_model()


def store() -> Any:
    if (name := os.environ.get("HISTORY_STORE", "redis")) not in STORES:
        raise ValueError(f"HISTORY_STORE must be redis or sql, not {name!r}.")
    return STORES[name]


def prompt(history: BaseChatMessageHistory, question: HumanMessage) -> list[BaseMessage]:
    system = SystemMessage("You are the support assistant of a shop.")
    budget = int(os.environ.get("TOKEN_BUDGET", "8000"))
    return fit([system, *history.messages, question], budget, pinned=mentions_order)


def chat(session_id: str, text: str, request_id: str | None = None) -> str:
    question = new_question(mend(text), request_id)
    with store().session(session_id) as history:
        if (earlier := earlier_reply(history.messages, question)) is not None:
            return earlier
        reply = mend(model.invoke(prompt(history, question)))
        history.add_messages([question, reply])
        return str(reply.text)


async def achat(session_id: str, text: str, request_id: str | None = None) -> str:
    question = new_question(mend(text), request_id)
    async with in_thread(store().session(session_id)) as history:
        if (earlier := earlier_reply(history.messages, question)) is not None:
            return earlier
        reply = mend(await model.ainvoke(prompt(history, question)))
        history.add_messages([question, reply])
        return str(reply.text)


def stored(session_id: str) -> list[BaseMessage]:
    return store().stored(session_id)
