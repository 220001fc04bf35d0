r"""agent.py as a web service. Any number of workers may share its DATABASE_URL.

    export SERVICE_SECRET=...   # long and random
    uvicorn service:app --workers 4
    curl localhost:8000/conversations/1 --json '{"text": "Hello"}' -H "Idempotency-Key: 1" \
        -H "Authorization: Bearer $(python service.py ana)"

Needs: pip install fastapi uvicorn langchain langchain-openai langgraph-checkpoint-sqlite langgraph-checkpoint-postgres filelock "psycopg[binary]"
"""  # noqa: E501

import hmac
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import Body, Depends, FastAPI, Header, HTTPException

import agent
import checkpoints
from memory_check import check_memory_reaches_prompt
from request_ids import RequestIdReused
from session_ids import session_of
from token_budget import OverBudget


def token_for(customer: str) -> str:
    """A stand-in for your login: the customer's id, signed. It never expires."""
    if not (secret := os.environ.get("SERVICE_SECRET")):
        raise RuntimeError("Set SERVICE_SECRET to a long random string.")
    signature = hmac.new(secret.encode(), customer.encode(), "sha256").hexdigest()
    return f"{quote(customer, safe='')}.{signature}"


async def logged_in(authorization: Annotated[str, Header()] = "") -> str:
    """Put your own login here. What it returns decides whose sessions the caller can reach."""
    token = authorization.removeprefix("Bearer ")
    customer = unquote(token.rpartition(".")[0])
    if not customer or not hmac.compare_digest(token.encode(), token_for(customer).encode()):
        raise HTTPException(401, "Send a valid bearer token.", {"WWW-Authenticate": "Bearer"})
    return customer


@asynccontextmanager
async def check_at_start(app: FastAPI) -> AsyncIterator[None]:
    token_for("start-up")  # fails without a secret
    checkpoints.stored("start-up")  # fails without the database
    check_memory_reaches_prompt(
        lambda model, history, text: agent.build_agent(model).invoke(
            {"messages": [*history.messages, ("user", text)]}
        )
    )
    yield


app = FastAPI(lifespan=check_at_start)
Customer = Annotated[str, Depends(logged_in)]


@app.post("/conversations/{conversation}")
async def take_turn(
    customer: Customer,
    conversation: str,
    text: Annotated[str, Body(embed=True, min_length=1)],
    idempotency_key: Annotated[str | None, Header(max_length=200)] = None,
) -> dict[str, str]:
    try:
        return {
            "reply": await agent.achat(session_of(customer, conversation), text, idempotency_key)
        }
    except RequestIdReused as error:
        raise HTTPException(409, str(error)) from error
    except OverBudget as error:
        raise HTTPException(413, str(error)) from error
    except TimeoutError as error:
        raise HTTPException(503, str(error), {"Retry-After": "1"}) from error


@app.get("/conversations/{conversation}")
def read_history(customer: Customer, conversation: str) -> list[dict[str, str]]:
    messages = agent.stored(session_of(customer, conversation))
    return [{"role": m.type, "text": m.text} for m in messages if m.type in ("human", "ai")]


@app.delete("/me", status_code=204)
def forget_me(customer: Customer) -> None:
    checkpoints.forget_customer(customer)


if __name__ == "__main__":
    print(token_for(sys.argv[1]))
