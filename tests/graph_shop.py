"""A graph on each kind of stock checkpointer, for the tests of one_turn.py."""

import asyncio
import sqlite3
from collections import Counter
from contextlib import AsyncExitStack, closing

import psycopg
import pytest
import pytest_asyncio
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import interrupt
from openai import DefaultAsyncHttpxClient
from psycopg_pool import AsyncConnectionPool, ConnectionPool

import one_turn
import strict_model
from amnesia_check.model import Endpoint, ModelError

PATIENCE = 180
ANA = {"configurable": {"thread_id": "ana"}}
SQLITE = ["sqlite", "sqlite-async", "sqlite-awaited"]  # awaited: a sync saver under ainvoke()
POSTGRES = ["postgres", "postgres-pool", "postgres-async", "postgres-async-pool"]
POOLED = ["postgres-bouncer", "postgres-async-pool-bouncer"]


def on(*kinds):
    return pytest.mark.parametrize("shop", kinds, indirect=True)


everywhere, on_both = on(*SQLITE, *POSTGRES, *POOLED), on("sqlite", "postgres-async-pool")


class Shop:
    """A checkpointer, a model and tools that count their runs."""

    def __init__(self, kind, url):
        self.kind, self.url, self.runs, self.broken = kind, url, Counter(), set()
        self.endpoint = Endpoint(self.respond)
        self.client = DefaultAsyncHttpxClient()  # the shared one is tied to its first event loop
        self.model = ChatOpenAI(
            base_url=self.endpoint.url, api_key="none", http_async_client=self.client
        )

    def respond(self, prompt):
        if "model" in self.broken or (
            "answer" in self.broken and prompt.messages[-1].role == "tool"
        ):
            raise ModelError(500, "The model is down.")
        return strict_model.respond(prompt)

    async def open(self, stack):
        if self.kind.startswith("sqlite"):
            if "async" in self.kind:
                saver = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(self.url))
            else:
                saver = stack.enter_context(SqliteSaver.from_conn_string(self.url))
        else:
            with psycopg.connect(self.url, autocommit=True, prepare_threshold=None) as connection:
                PostgresSaver(connection).setup()
            settings = {"kwargs": {"autocommit": True}, "min_size": 2, "open": False}
            if "async-pool" in self.kind:
                pool = AsyncConnectionPool(self.url, **settings)
                saver = AsyncPostgresSaver(await stack.enter_async_context(pool))
            elif "async" in self.kind:
                opening = AsyncPostgresSaver.from_conn_string(self.url)
                saver = await stack.enter_async_context(opening)
            elif "pool" in self.kind:
                saver = PostgresSaver(stack.enter_context(ConnectionPool(self.url, **settings)))
            else:
                saver = stack.enter_context(PostgresSaver.from_conn_string(self.url))
        return saver

    def tools(self):
        def counted(name, work):
            def run():
                answer = work()
                self.runs[name] += 1
                if name in self.broken:
                    raise RuntimeError(f"{name} is down.")
                return f"{name} gave {answer}"

            return tool(name, description=name)(run)

        helper = create_agent(self.model)
        return [
            counted("stock", lambda: 7),
            counted("parcel", lambda: "Leeds"),
            counted("refund", lambda: interrupt("Refund 40?")),
            counted("notes", lambda: self.model.invoke("a private note").text),
            counted("expert", lambda: helper.invoke({"messages": ["a private brief"]})),
        ]

    def agent(self, checkpointer=None, **options):
        checkpointer = checkpointer or self.saver
        return create_agent(self.model, self.tools(), checkpointer=checkpointer, **options)

    @property
    def is_async(self):
        return "async" in self.kind or "awaited" in self.kind

    async def say(self, message, thread="ana", graph=None, **options):
        arguments = graph or self.graph, thread, message
        if self.is_async:
            return await one_turn.ainvoke(*arguments, **options)
        return await asyncio.to_thread(one_turn.invoke, *arguments, **options)

    async def streamed(self, message, **options):
        if self.is_async:
            return [item async for item in one_turn.astream(self.graph, "ana", message, **options)]
        return list(one_turn.stream(self.graph, "ana", message, **options))

    async def texts(self, thread="ana"):
        stored = await one_turn.aread(self.graph, thread)
        return [message.text for message in stored.state.get("messages", []) if message.text]

    async def held(self, text, **options):
        """A turn whose model has yet to answer."""
        hold = self.endpoint.hold(text)
        turn = asyncio.create_task(self.say(text, **options))
        assert await asyncio.to_thread(hold.arrived.wait, PATIENCE)
        return hold, turn

    def sql(self, statement, *values):
        connect = sqlite3.connect if self.kind.startswith("sqlite") else psycopg.connect
        with closing(connect(self.url)) as connection:
            cursor = connection.execute(statement, values)
            rows = cursor.fetchall() if cursor.description else []
            connection.commit()
            return rows

    def rows(self):
        tables = ["writes"] if "sqlite" in self.kind else ["checkpoint_writes", "checkpoint_blobs"]
        return [
            row for table in ["checkpoints", *tables] for row in self.sql(f"SELECT * FROM {table}")
        ]

    def checkpoints(self):
        return {found for (found,) in self.sql("SELECT checkpoint_id FROM checkpoints")}


@pytest_asyncio.fixture(name="shop")
async def open_shop(request, tmp_path):
    on_sqlite = request.param.startswith("sqlite")
    server = "pgbouncer" if request.param in POOLED else "real_postgres"
    url = str(tmp_path / "own.db") if on_sqlite else request.getfixturevalue(server)
    shop = Shop(request.param, url)
    async with AsyncExitStack() as shop.stack:
        shop.saver = await shop.open(shop.stack)
        shop.graph = shop.agent()
        with shop.endpoint:
            yield shop
        await shop.client.aclose()


def turns(*questions):
    return [text for question in questions for text in (question, f"Reply to {question}")]
