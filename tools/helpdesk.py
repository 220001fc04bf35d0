"""A helpdesk as LangChain's guides would have it, with nothing from the snippets.

The fault runs try it as it is, and with the two lines that fault_bots.with_the_fix() adds.
"""

import json
import os
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Any

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command
from openai import DefaultAsyncHttpxClient
from psycopg_pool import AsyncConnectionPool


class Ticket(AgentState):
    account: str


def refund(runtime: ToolRuntime) -> str:
    """Pay the customer back."""
    with closing(sqlite3.connect(os.environ["BANK"])) as bank, bank:
        bank.execute("CREATE TABLE IF NOT EXISTS payments (account TEXT)")
        bank.execute("INSERT INTO payments VALUES (?)", [runtime.state["account"]])
    return "Refunded."


@asynccontextmanager
async def checkpointer(url: str) -> AsyncIterator[Any]:
    if url.startswith("sqlite"):
        async with AsyncSqliteSaver.from_conn_string(url.removeprefix("sqlite:///")) as saver:
            yield saver
    else:
        settings = {"autocommit": True, "prepare_threshold": None}
        pool: Any = AsyncConnectionPool(url, kwargs=settings, min_size=1, max_size=2, open=False)
        async with pool:
            yield AsyncPostgresSaver(pool)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with checkpointer(os.environ["DATABASE_URL"]) as saver, DefaultAsyncHttpxClient() as web:
        await saver.setup()
        model = ChatOpenAI(http_async_client=web)
        middleware: list[Any] = [HumanInTheLoopMiddleware({"refund": True})]
        agent = create_agent(
            model, [refund], middleware=middleware, state_schema=Ticket, checkpointer=saver
        )
        app.state.agent = agent
        yield


app = FastAPI(lifespan=lifespan)


def thread(ticket: str) -> dict[str, Any]:
    return {"configurable": {"thread_id": ticket}}


def streamed(given: Any, config: Any) -> StreamingResponse:
    async def lines() -> AsyncIterator[str]:
        run = app.state.agent.astream(given, config, stream_mode=["messages", "updates"])
        async for mode, data in run:
            if mode == "messages" and data[0].text:
                yield (
                    json.dumps({"tool" if data[0].type == "tool" else "text": data[0].text}) + "\n"
                )
            elif mode == "updates" and "__interrupt__" in data:
                yield json.dumps({"approve": data["__interrupt__"][0].value}) + "\n"

    return StreamingResponse(lines(), media_type="application/x-ndjson")


@app.post("/{ticket}/messages")
async def send(ticket: str, message: dict[str, Any]) -> StreamingResponse:
    question = {"role": "user", "content": message["content"], "id": message["id"]}
    return streamed({"messages": [question], "account": f"account of {ticket}"}, thread(ticket))


@app.post("/{ticket}/decisions")
async def decide(ticket: str, decision: dict[str, Any]) -> StreamingResponse:
    return streamed(Command(resume={"decisions": [decision]}), thread(ticket))


@app.post("/{ticket}/regenerate")
async def regenerate(ticket: str) -> StreamingResponse:
    past = [state async for state in app.state.agent.aget_state_history(thread(ticket))]
    return streamed(None, next(state.config for state in past if state.next == ("model",)))


@app.get("/{ticket}/messages")
async def read(ticket: str) -> list[str]:
    state = await app.state.agent.aget_state(thread(ticket))
    return [message.text for message in state.values.get("messages", [])]
