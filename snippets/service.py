r"""agent.py as a web service. Any number of workers may share its DATABASE_URL.

    export SERVICE_SECRET=...   # long and random
    uvicorn service:app --workers 4
    curl localhost:8000/conversations/1 --json '{"text": "Hello"}' -H "Idempotency-Key: 1" \
        -H "Authorization: Bearer $(python service.py ana)"

A turn waits for a busy session, or with `?wait=0` is refused at once. The routes are at /docs.

Needs: pip install fastapi uvicorn langchain langchain-openai langgraph-checkpoint-sqlite langgraph-checkpoint-postgres "filelock>=3.24" "psycopg[binary]"
"""  # noqa: E501

import asyncio
import hmac
import json
import logging
import math
import os
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote, unquote

from fastapi import Body, Depends, FastAPI, Header, HTTPException, Path, Query, Request
from fastapi.encoders import jsonable_encoder
from fastapi.responses import StreamingResponse
from langgraph.types import Command
from starlette.background import BackgroundTask
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

import agent
from answers import InvalidAnswer, answer_to, yes_or_no
from carried_threads import delete_expired
from memory_check import check_memory_reaches_prompt
from one_turn import Conflict, Reply
from session_ids import session_of
from token_budget import OverBudget
from turn_lock import wait_seconds

EXPIRY_SECONDS = 60
under_way: Counter[str] = Counter()  # the turns of each customer, waiting or running


def token_for(customer: str) -> str:
    """A stand-in for your login: the customer's id and an expiry, signed."""
    expires = int(time.time() + float(os.environ.get("TOKEN_SECONDS", "3600")))
    return _signed(f"{quote(customer, safe='')}.{expires}")


def _signed(claim: str) -> str:
    if not (secret := os.environ.get("SERVICE_SECRET")):
        raise RuntimeError("Set SERVICE_SECRET to a long random string.")
    return (
        f"{claim}.{hmac.new(secret.encode(), f'expiring {claim}'.encode(), 'sha256').hexdigest()}"
    )


async def logged_in(authorization: Annotated[str, Header()] = "") -> str:
    """Put your own login here. What it returns decides whose sessions the caller can reach."""
    token = authorization.removeprefix("Bearer ")
    claim = token.rpartition(".")[0]
    customer, _, expires = claim.rpartition(".")
    is_ours = hmac.compare_digest(token.encode(), _signed(claim).encode())
    if not (is_ours and customer and time.time() < int(expires)):
        detail = "Send a valid bearer token that has not expired."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    return unquote(customer)


@asynccontextmanager
async def check_at_start(app: FastAPI) -> AsyncIterator[None]:
    token_for("start-up")  # fails without a secret
    agent.stored("start-up")  # fails without the database
    check_memory_reaches_prompt(
        lambda model, history, text: agent.build_agent(model).invoke(
            {"messages": [*history.messages, ("user", text)]}
        )
    )
    expiring = asyncio.create_task(expire_migrated_threads())
    yield
    expiring.cancel()


async def expire_migrated_threads() -> None:
    """A checkpointer has no TTL, and a session that came from Redis may have had one."""
    while True:
        await asyncio.sleep(EXPIRY_SECONDS)
        try:
            await asyncio.to_thread(delete_expired)
        except Exception:
            logging.getLogger(__name__).exception("Expired threads were not deleted.")


app = FastAPI(lifespan=check_at_start)
app.add_middleware(RequestBodyLimitMiddleware, int(os.environ.get("MAX_BODY_BYTES", "1000000")))
Customer = Annotated[str, Depends(logged_in)]
Text = Annotated[str, Body(embed=True, min_length=1)]
RequestId = Annotated[str | None, Header(max_length=200)]


@contextmanager
def refusals() -> Iterator[None]:
    try:
        yield
    except Conflict as error:
        raise HTTPException(409, str(error)) from error
    except InvalidAnswer as error:
        raise HTTPException(422, str(error)) from error
    except OverBudget as error:
        raise HTTPException(413, str(error)) from error
    except TimeoutError as error:
        raise HTTPException(503, str(error), {"Retry-After": "1"}) from error


@dataclass(frozen=True)
class Client:
    hang_up: Callable[[], Awaitable[object]]  # ends when the client has gone
    wait: float

    async def begin(self, *turn: Any, streams: bool = False) -> tuple[Any, Any]:
        """The first item of agent.aturn(), and the rest. Who hangs up leaves the queue."""
        started = asyncio.Event()
        items = agent.aturn(
            *turn,
            node="model" if streams else None,
            wait=min(self.wait, wait_seconds()),
            queue=int(os.environ.get("TURN_QUEUE", "20")),
            on_start=started.set,
        )
        first, hung_up = asyncio.ensure_future(anext(items)), asyncio.ensure_future(self.hang_up())
        await asyncio.wait([first, hung_up], return_when=asyncio.FIRST_COMPLETED)
        hung_up.cancel()
        # Closing a stream is the Stop button. Any other turn that has begun ends, for its retry.
        if (streams or not started.is_set()) and first.cancel():
            await asyncio.wait([first])
            raise HTTPException(499, "The client has hung up.")
        with refusals():
            return await first, items

    async def answer(self, *turn: Any) -> dict[str, Any]:
        reply, rest = await self.begin(*turn)
        await rest.aclose()
        return as_json(reply)


async def admit(
    request: Request,
    customer: Customer,
    wait: Annotated[float | None, Query(ge=0, description="Seconds to wait if busy")] = None,
) -> AsyncIterator[Client]:
    """No customer may take more than half of MAX_TURNS."""
    most = int(os.environ.get("MAX_TURNS", "1000"))
    if under_way.total() >= most or under_way[customer] >= most / 2:
        raise HTTPException(503, "Too many turns are under way.", {"Retry-After": "1"})
    under_way[customer] += 1
    try:
        # The body has been read, so all that is left to receive is the end of the connection.
        yield Client(request.receive, math.inf if wait is None else wait)
    finally:
        under_way[customer] -= 1
        if not under_way[customer]:
            del under_way[customer]


Admitted = Annotated[Client, Depends(admit)]


def as_json(reply: Reply) -> dict[str, Any]:
    waiting = {"approvals": jsonable_encoder(reply.approvals)} if reply.approvals else {}
    return {"reply": agent.reply_text(reply).encode(errors="replace").decode(), **waiting}


@app.post("/conversations/{conversation}")
async def take_turn(
    customer: Customer,
    client: Admitted,
    conversation: str,
    text: Text,
    idempotency_key: RequestId = None,
) -> dict[str, Any]:
    """The reply, and `approvals` if the turn has paused. A typed yes or no answers
    those, and any other message cancels them."""
    return await client.answer(session_of(customer, conversation), text, idempotency_key)


@app.post("/conversations/{conversation}/stream")
async def stream_turn(
    customer: Customer,
    client: Admitted,
    conversation: str,
    text: Text,
    idempotency_key: RequestId = None,
) -> StreamingResponse:
    """Server-sent events: `text` for each piece, then `done` with the reply, or `error`."""
    session_id = session_of(customer, conversation)
    first, rest = await client.begin(session_id, text, idempotency_key, streams=True)

    def event(item: str | Reply) -> str:
        name, data = ("text", {"text": item}) if isinstance(item, str) else ("done", as_json(item))
        return f"event: {name}\ndata: {json.dumps(data)}\n\n"

    async def events() -> AsyncIterator[str]:
        try:
            yield event(first)
            async for item in rest:
                yield event(item)
        except Exception:  # the status has been sent
            logging.getLogger(__name__).exception("A streamed turn failed.")
            yield 'event: error\ndata: {"detail": "The turn failed. Send it again."}\n\n'

    async def stop() -> None:
        await rest.aclose()

    return StreamingResponse(
        events(), media_type="text/event-stream", background=BackgroundTask(stop)
    )


@app.get("/conversations/{conversation}/approvals")
def read_approvals(customer: Customer, conversation: str) -> dict[str, Any]:
    return jsonable_encoder(agent.approvals(session_of(customer, conversation)))


@app.post("/conversations/{conversation}/approvals/{approval}")
async def answer_approval(
    customer: Customer,
    client: Admitted,
    conversation: str,
    approval: Annotated[str, Path(pattern="^[0-9a-f]{32}$")],
    answer: Annotated[Any, Body(embed=True)],
) -> dict[str, Any]:
    """Yes or no, true or false, or the decisions of HumanInTheLoopMiddleware."""
    # The customer answers. If your staff must, put their login on this route, and give
    # agent.aturn() keep_paused=True, so that a customer's typed yes decides nothing.
    session_id = session_of(customer, conversation)
    if (approves := yes_or_no(answer)) is None:
        waiting = await asyncio.to_thread(agent.approvals, session_id)
        if approval in waiting:
            with refusals():
                answer_to(waiting[approval], answer)
    resume = {approval: answer if approves is None else approves}
    return await client.answer(session_id, Command(resume=resume))


@app.get("/conversations/{conversation}")
def read_history(customer: Customer, conversation: str) -> list[dict[str, str]]:
    messages = agent.stored(session_of(customer, conversation))
    spoken = [m for m in messages if m.additional_kwargs.get("lc_source") != "summarization"]
    return [{"role": m.type, "text": m.text} for m in spoken if m.type in ("human", "ai")]


@app.delete("/me", status_code=204)
def forget_me(customer: Customer) -> None:
    with refusals():
        agent.forget_customer(customer)


if __name__ == "__main__":
    print(token_for(sys.argv[1]))
