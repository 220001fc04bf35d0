"""The bots that faults are tried on, ours and the stock ones, and the process that runs one."""

import asyncio
import os
import sqlite3
import threading
import warnings
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from multiprocessing.connection import Connection
from signal import raise_signal
from typing import Any

Chat = Callable[[str, str, str | None], str]
Bot = tuple[Chat, Callable[[str], list[Any]]]  # chat and stored

BEFORE_MODEL, AFTER_MODEL, AFTER_SAVE = "before the model", "after the model", "after the save"


def snippet(name: str) -> Bot:
    module = __import__(name)
    if not os.environ.get("ASYNC"):
        return module.chat, module.stored
    loop = asyncio.new_event_loop()
    return lambda *turn: loop.run_until_complete(module.achat(*turn)), module.stored


def service() -> Bot:
    from fastapi.testclient import TestClient

    import agent
    from service import app, token_for
    from session_ids import session_of

    client = TestClient(app, headers={"Authorization": f"Bearer {token_for('ana')}"})
    start = cache(client.__enter__)

    def chat(session: str, text: str, request_id: str | None) -> str:
        start()
        headers = {"Idempotency-Key": request_id} if request_id else {}
        response = client.post(f"/conversations/{session}", json={"text": text}, headers=headers)
        if response.is_error:
            raise RuntimeError(f"{response.status_code} {response.text}")
        return response.json()["reply"]

    return chat, lambda session: agent.stored(session_of("ana", session))


def stock_saver() -> Bot:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.checkpoint.sqlite import SqliteSaver

    url, agent = os.environ["DATABASE_URL"], create_agent(ChatOpenAI())
    kind: Any = SqliteSaver if url.startswith("sqlite") else PostgresSaver
    connect = partial(kind.from_conn_string, url.removeprefix("sqlite:///"))

    def chat(session: str, text: str, request_id: str | None) -> str:
        with connect() as saver:
            graph: Any = agent.copy({"checkpointer": saver})
            state = graph.invoke({"messages": [text]}, {"configurable": {"thread_id": session}})
            return state["messages"][-1].text

    def stored(session: str) -> list[Any]:
        with connect() as saver:
            saver.setup()
            saved = saver.get({"configurable": {"thread_id": session}})
            return saved["channel_values"].get("messages", []) if saved else []

    return chat, stored


def stock_history() -> Bot:
    from langchain_community import chat_message_histories as stock
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.runnables.history import RunnableWithMessageHistory
    from langchain_openai import ChatOpenAI

    @cache
    def history(session_id: str) -> Any:
        if os.environ["HISTORY_STORE"] == "redis":
            return stock.RedisChatMessageHistory(session_id, os.environ["REDIS_URL"])
        return stock.SQLChatMessageHistory(session_id, connection=os.environ["DATABASE_URL"])

    prompt = ChatPromptTemplate([("placeholder", "{history}"), ("human", "{text}")])
    chain: Any = RunnableWithMessageHistory(
        prompt | ChatOpenAI(), history, input_messages_key="text", history_messages_key="history"
    )

    def chat(session: str, text: str, request_id: str | None) -> str:
        return chain.invoke({"text": text}, {"configurable": {"session_id": session}}).text

    return chat, lambda session: history(session).messages


BOTS: dict[str, Callable[[], Bot]] = {
    "agent": partial(snippet, "agent"),
    "history_bot": partial(snippet, "history_bot"),
    "service": service,
    "stock_saver": stock_saver,
    "stock_history": stock_history,
}


def take_the_lock_out() -> None:
    import checkpoints
    import redis_history
    import sql_history
    from checkpoint_tables import replace
    from database import connect
    from turn_lock import turn_lock

    @contextmanager
    def no_lock(name: str) -> Any:
        with turn_lock(name) if name.endswith("set-up") else connect() as connection:
            yield connection

    def save_alone(_connection: Any, key: str, new: Any) -> None:
        # Saves that overlap on PostgreSQL can leave no readable record, and so no loss to count.
        with turn_lock(key) as connection:
            replace(connection, key, new)

    vars(checkpoints)["replace"] = save_alone
    vars(checkpoints)["turn_lock"] = vars(sql_history)["turn_lock"] = no_lock
    vars(redis_history)["_lease"] = lambda key: nullcontext("")
    redis_history.SAVE = redis_history.SAVE.replace("then return 0 end", "then end")


class Tripwire:
    """Sends this process a signal at one point of a turn.

    A point is a name, or a number n: just before the nth command to the store after the model.
    """

    def __init__(self, point: str | int, signal: int, parent: Connection) -> None:
        import psycopg
        import redis
        from langchain_openai import ChatOpenAI
        from langgraph.checkpoint.sqlite import SqliteSaver

        self._point, self._signal, self._parent = point, signal, parent
        self._commands: int | None = None
        self._tripped = False
        self._between_writes = threading.RLock()
        model: Any = ChatOpenAI
        generate, agenerate, connect = model._generate, model._agenerate, sqlite3.connect

        def watched(*args: Any, **kwargs: Any) -> Any:
            self.reach(BEFORE_MODEL)
            return self._answered(generate(*args, **kwargs))

        async def awatched(*args: Any, **kwargs: Any) -> Any:
            self.reach(BEFORE_MODEL)
            return self._answered(await agenerate(*args, **kwargs))

        def traced(*args: Any, **kwargs: Any) -> Any:
            connection = connect(*args, **kwargs)
            connection.set_trace_callback(lambda statement: self._count())
            return connection

        @contextmanager
        def whole_write(*args: Any, cursor: Any = SqliteSaver.cursor, **kwargs: Any) -> Any:
            with self._between_writes, cursor(*args, **kwargs) as opened:
                yield opened

        model._generate, model._agenerate = watched, awatched
        setattr(SqliteSaver, "cursor", whole_write)  # noqa: B010
        vars(sqlite3)["connect"] = vars(sqlite3.dbapi2)["connect"] = traced
        self._count_calls(redis.connection.AbstractConnection, "send_packed_command")
        self._count_calls(psycopg.Cursor, "execute", "executemany")
        self._count_calls(psycopg.Connection, "commit")
        self._count_calls(psycopg.Transaction, "__exit__")

    def reach(self, point: str | int) -> None:
        if point in (self._point, AFTER_SAVE) and not self._tripped:
            self._tripped = True
            self._parent.send(("tripped", point))
            raise_signal(self._signal)  # to this thread, which os.kill would let run on

    def _answered(self, result: Any) -> Any:
        # A stock saver writes in the background, and a pause inside a write locks the whole file.
        with self._between_writes:
            self.reach(AFTER_MODEL)
        self._commands = 0
        return result

    def _count(self) -> None:
        if self._commands is not None:
            self._commands += 1
            self.reach(self._commands)

    def _count_calls(self, owner: type, *names: str) -> None:
        def counted(method: Any) -> Any:
            def call(*args: Any, **kwargs: Any) -> Any:
                self._count()
                return method(*args, **kwargs)

            return call

        for name in names:
            setattr(owner, name, counted(getattr(owner, name)))


def serve(
    parent: Connection, name: str, environment: dict[str, str], trip: tuple[str | int, int] | None
) -> None:
    os.environ.clear()
    os.environ.update(environment)
    warnings.showwarning = lambda *args, **kwargs: None  # the stock classes are deprecated
    tripwire = Tripwire(*trip, parent) if trip else None
    chat, stored = BOTS[name]()
    if environment.get("WITHOUT_LOCK"):
        take_the_lock_out()
    parent.send(("ok", None))
    while True:
        try:
            session, *turn = parent.recv()
        except EOFError:
            return
        try:
            result = "ok", chat(session, *turn) if turn else [m.text for m in stored(session)]
        except Exception as error:
            result = "error", f"{type(error).__name__}: {error}"
        if tripwire and turn:
            tripwire.reach(AFTER_SAVE)
        parent.send(result)
