"""500 sessions at once through service.py, and through the same agent on the stock saver.

Each is one uvicorn process on PostgreSQL, which allows its default 100 connections.
"""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from uuid import uuid4

import psycopg

from amnesia_check.environment import bot_environment
from amnesia_check.model import Endpoint, Prompt, Reply
from amnesia_check.stores import PostgresServer

TOOLS = Path(__file__).resolve().parent
SESSIONS, MODEL_SECONDS, POOL = 500, 1, 20
STOCK = ["--factory", "bench_service:stock_app"]
APPS = {"service": ["service:app"], "stock": STOCK, "exit": STOCK, "wrap": STOCK}
CONNECTIONS = """SELECT count(*) - 1 FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend'"""


@dataclass
class Crowd:
    seconds: float
    connections: int


def crowds(rounds: int) -> list[dict[str, Crowd]]:
    """For each round, one crowd on each app. A round before them warms the apps up."""
    with PostgresServer() as server, Endpoint(_slowly) as model, ExitStack() as stack:
        apps = {name: stack.enter_context(_app(name, model, server.new_url())) for name in APPS}
        return [{name: crowd() for name, crowd in apps.items()} for _ in range(1 + rounds)][1:]


def _slowly(prompt: Prompt) -> Reply:
    time.sleep(MODEL_SECONDS)
    return Reply(f"Reply to {prompt.messages[-1].text}")


@contextmanager
def _app(name: str, model: Endpoint, url: str) -> Iterator[Callable[[], Crowd]]:
    environment = bot_environment(model.url, "", url) | {
        "PYTHONPATH": os.pathsep.join([str(TOOLS), str(TOOLS.parent / "snippets")]),
        "SERVICE_SECRET": "for this benchmark",
        "WRAP": "yes" * (name == "wrap"),
        "DURABILITY": "exit" if name == "exit" else "async",
    }
    options: dict[str, Any] = {"env": environment, "text": True}
    sign = f"import service; print(*(service.token_for(str(n)) for n in range({SESSIONS})))"
    tokens = subprocess.check_output([sys.executable, "-c", sign], **options).split()
    command = [sys.executable, "-m", "uvicorn", *APPS[name], "--port", "0", "--no-access-log"]
    with (
        ThreadPoolExecutor(1) as echo,
        subprocess.Popen(command, stderr=subprocess.PIPE, **options) as process,
    ):
        try:
            assert process.stderr
            started = next(line for line in process.stderr if "running on" in line)
            echo.submit(sys.stderr.writelines, (x for x in process.stderr if "INFO" not in x))
            port = int(re.findall(r":(\d+) ", started)[0])
            yield lambda: _crowd(port, tokens, url)
        finally:
            process.terminate()
            process.wait()


def _crowd(port: int, tokens: list[str], url: str) -> Crowd:
    def ask(token: str) -> float:
        text = f"My order is {uuid4()}."
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        with closing(HTTPConnection("127.0.0.1", port, timeout=180)) as web:
            web.request("POST", f"/conversations/{uuid4()}", json.dumps({"text": text}), headers)
            if f"Reply to {text}" not in (answer := web.getresponse().read().decode()):
                raise RuntimeError(f"A session was not answered: {answer}")
        return time.perf_counter()

    with ThreadPoolExecutor(len(tokens)) as threads, psycopg.connect(url, autocommit=True) as db:
        began, most = time.perf_counter(), 0
        turns = [threads.submit(ask, token) for token in tokens]
        while wait(turns, 0.1).not_done:
            most = max(most, db.execute(CONNECTIONS).fetchall()[0][0])
        return Crowd(max(turn.result() for turn in turns) - began, most)


def stock_app() -> Any:
    """The baseline: the same agent, login and route, with no lock unless WRAP is set."""
    from fastapi import FastAPI
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from psycopg_pool import AsyncConnectionPool

    import one_turn
    from agent import agent
    from service import Customer, Text

    @asynccontextmanager
    async def with_a_pool(app: FastAPI) -> AsyncIterator[None]:
        settings: dict[str, Any] = {"min_size": POOL, "kwargs": {"autocommit": True}, "open": False}
        pool: Any = AsyncConnectionPool(os.environ["DATABASE_URL"], **settings)
        async with pool:
            agent.checkpointer = AsyncPostgresSaver(pool)
            await agent.checkpointer.setup()
            app.state.agent = one_turn.wrap(agent) if os.environ["WRAP"] else agent
            yield

    app = FastAPI(lifespan=with_a_pool)

    @app.post("/conversations/{conversation}")
    async def take_turn(customer: Customer, conversation: str, text: Text) -> dict[str, str]:
        config = {"configurable": {"thread_id": f"{customer}/{conversation}"}}
        state = await app.state.agent.ainvoke(
            {"messages": [text]}, config, durability=os.environ["DURABILITY"]
        )
        return {"reply": state["messages"][-1].text}

    return app
