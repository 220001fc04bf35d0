"""For code that cannot move to LangGraph yet: a plain chain on a Redis or SQL history.

    from history_bot import chat

    chat("ana", "My order number is 4417.")
    print(chat("ana", "What is my order number?"))

HISTORY_STORE picks `redis` (the default, at REDIS_URL) or `sql` (at DATABASE_URL). Only that store
is imported: Redis needs no SQL file, filelock or psycopg, and SQL needs no redis.

Needs: pip install langchain langchain-openai redis "filelock>=3.24" "psycopg[binary]"
"""

import os
from typing import Any

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from chat_model import chat_model
from draft_history import mend
from in_thread import in_thread
from request_ids import earlier_reply, new_question
from token_budget import fit, mentions_order

model = chat_model()


def store() -> Any:
    if (name := os.environ.get("HISTORY_STORE", "redis")) == "redis":
        import redis_history

        return redis_history
    if name == "sql":
        import sql_history

        return sql_history
    raise ValueError(f"HISTORY_STORE must be redis or sql, not {name!r}.")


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
