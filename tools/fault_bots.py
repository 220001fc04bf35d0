"""The bots that faults are tried on, ours and the stock ones, and the process that runs one."""

import asyncio
import json
import os
import warnings
from collections.abc import Callable
from contextlib import aclosing, contextmanager, nullcontext
from functools import cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from uuid import uuid4

from tripwire import AFTER_SAVE, Tripwire

Chat = Callable[[str, str, str | None], str]
Bot = tuple[Chat, Callable[[str], list[Any]]]  # chat and stored

# Besides questions, a bot on one_turn.py takes "Approve ID" and "Stop QUESTION".
APPROVE, STOP, WAITING = "Approve ", "Stop ", "Waiting for "
HELPDESK = Path(__file__).with_name("helpdesk.py")
_kept_open: list[Any] = []  # a saver's connection closes when its context manager is collected


def snippet(name: str) -> Bot:
    module = __import__(name)
    if not os.environ.get("ASYNC"):
        return module.chat, module.stored
    loop = asyncio.new_event_loop()
    return lambda *turn: loop.run_until_complete(module.achat(*turn)), module.stored


def refund() -> str:
    """Pay the customer back, once that is approved."""
    from langgraph.types import interrupt

    return f"Refunded: {interrupt('Refund 40?')}"


def with_refunds(checkpointer: Any = None, middleware: Any = ()) -> Any:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    return create_agent(ChatOpenAI(), [refund], middleware=middleware, checkpointer=checkpointer)


def on_one_turn(turn: Any, aturn: Any, loop: asyncio.AbstractEventLoop) -> Chat:
    """`turn` gives a Reply, and `aturn` streams one."""
    from langchain_openai import ChatOpenAI
    from langgraph.types import Command

    async def never_ending(*args: Any, whole: Any = ChatOpenAI._astream, **kwargs: Any) -> Any:
        async for chunk in whole(*args, **kwargs):
            yield chunk
            if chunk.text:
                await asyncio.Event().wait()

    async def first_piece(*arguments: Any, **options: Any) -> str:
        async with aclosing(aturn(*arguments, **options)) as pieces:
            return await anext(pieces)

    def chat(session: str, text: str, request_id: str | None) -> str:
        if text.startswith(STOP):
            setattr(ChatOpenAI, "_astream", never_ending)  # noqa: B010
            stream = first_piece(session, text.removeprefix(STOP), request_id=request_id)
            return loop.run_until_complete(stream)
        approval: Any = Command(resume={text.removeprefix(APPROVE): True})
        reply = turn(session, approval if text.startswith(APPROVE) else text, request_id=request_id)
        return WAITING + "".join(reply.approvals) if reply.approvals else reply.text

    return chat


def agent_snippet() -> Bot:
    import agent

    if os.environ.get("ASYNC"):
        return snippet("agent")
    agent.agent = with_refunds(middleware=agent.memory(agent.model))
    return on_one_turn(agent.turn, agent.aturn, asyncio.new_event_loop()), agent.stored


def own_graph() -> Bot:
    """one_turn.py alone, on a stock saver with a single connection."""
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    import one_turn

    url, loop = os.environ["DATABASE_URL"], asyncio.new_event_loop()
    on_sqlite, is_async = url.startswith("sqlite"), bool(os.environ.get("ASYNC"))
    kinds = (SqliteSaver, AsyncSqliteSaver) if on_sqlite else (PostgresSaver, AsyncPostgresSaver)
    opening: Any = kinds[is_async].from_conn_string(url.removeprefix("sqlite:///"))
    _kept_open.append(opening)
    done: Any = loop.run_until_complete if is_async else lambda result: result
    saver = done(opening.__aenter__() if is_async else opening.__enter__())
    done(saver.setup())
    graph, wait = with_refunds(saver), float(os.environ["TURN_WAIT_SECONDS"])
    invoke, read = (
        (one_turn.ainvoke, one_turn.aread) if is_async else (one_turn.invoke, one_turn.read)
    )

    def turn(*arguments: Any, **options: Any) -> Any:
        return done(invoke(graph, *arguments, wait=wait, **options))

    chat = on_one_turn(turn, partial(one_turn.astream, graph), loop)
    return chat, lambda session: done(read(graph, session)).state.get("messages", [])


def service() -> Bot:
    from fastapi.testclient import TestClient

    import agent
    from service import app, token_for
    from session_ids import session_of

    agent.agent = with_refunds(middleware=agent.memory(agent.model))
    client = TestClient(app, headers={"Authorization": f"Bearer {token_for('ana')}"})
    start = cache(client.__enter__)

    def chat(session: str, text: str, request_id: str | None) -> str:
        start()
        headers = {"Idempotency-Key": request_id} if request_id else {}
        route, body = f"/conversations/{session}", {"text": text}
        if text.startswith(APPROVE):
            route, body = f"{route}/approvals/{text.removeprefix(APPROVE)}", {"answer": "yes"}
        response = client.post(route, json=body, headers=headers)
        if response.is_error:
            raise RuntimeError(f"{response.status_code} {response.text}")
        approvals = response.json().get("approvals")
        return WAITING + "".join(approvals) if approvals else response.json()["reply"]

    return chat, lambda session: agent.stored(session_of("ana", session))


def with_the_fix(source: str) -> str:
    """The helpdesk's source, with the two lines and their imports."""
    for before, after in {
        "import os\n": "import os\nimport one_turn\nfrom agent_memory import memory\n",
        "= [HumanInTheLoopMiddleware(": "= [*memory(model), HumanInTheLoopMiddleware(",
        "app.state.agent =": "agent = one_turn.wrap(agent)\n        app.state.agent =",
    }.items():
        assert source.count(before) == 1, before
        source = source.replace(before, after)
    return source


def helpdesk_app(is_fixed: bool) -> Any:
    source, module = HELPDESK.read_text(encoding="utf-8"), {"__name__": "helpdesk"}
    exec(compile(with_the_fix(source) if is_fixed else source, HELPDESK, "exec"), module)
    return module["app"]


def helpdesk(is_fixed: bool) -> Bot:
    from fastapi.testclient import TestClient
    from langchain_core.messages import HumanMessage

    client = TestClient(helpdesk_app(is_fixed)).__enter__()

    def chat(session: str, text: str, request_id: str | None) -> str:
        if text.startswith(APPROVE):
            response = client.post(f"/{session}/decisions", json={"type": "approve"})
        else:
            response = client.post(f"/{session}/messages", json={"content": text, "id": request_id})
        events = [json.loads(line) for line in response.iter_lines()]
        return "".join(WAITING if "approve" in each else each.get("text", "") for each in events)

    return chat, lambda session: [*map(HumanMessage, client.get(f"/{session}/messages").json())]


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
    "own_graph": own_graph,
    "agent": agent_snippet,
    "history_bot": partial(snippet, "history_bot"),
    "service": service,
    "helpdesk": partial(helpdesk, True),
    "stock_helpdesk": partial(helpdesk, False),
    "stock_saver": stock_saver,
    "stock_history": stock_history,
}


def take_the_lock_out() -> None:
    import redis_history
    import sql_history
    from database import connect
    from turn_lease import Lease
    from turn_lock import turn_lock
    from turn_saver import HeldSaver

    @contextmanager
    def no_lock(name: str) -> Any:
        with turn_lock(name) if name.endswith("set-up") else connect() as connection:
            yield connection

    def lock_of_its_own(lease: Any, *args: Any, make: Any = Lease.__init__) -> None:
        make(lease, *args)
        lease.name = uuid4().hex

    setattr(Lease, "__init__", lock_of_its_own)  # noqa: B010
    # Deletions that overlap can leave no readable record, and so no loss to count.
    setattr(HeldSaver, "_tidying", lambda saver: [])  # noqa: B010
    vars(sql_history)["turn_lock"] = no_lock
    vars(redis_history)["_lease"] = lambda key: nullcontext("")
    redis_history.SAVE = redis_history.SAVE.replace("then return 0 end", "then end")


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
        if tripwire and turn and environment.get("COUNT_FROM_THE_START"):
            tripwire.start_counting()
        try:
            result = "ok", chat(session, *turn) if turn else [m.text for m in stored(session)]
        except Exception as error:
            result = "error", f"{type(error).__name__}: {error}"
        if tripwire and turn:
            tripwire.reach(AFTER_SAVE)
        parent.send(result)
