"""Every turn of a customer, in all their sessions, on SQLite or PostgreSQL.

    with locked(user_id) as connection:
        add(connection, user_id, session_id, [question, reply])

A turn is one row, so it is saved whole or not at all. Turns are numbered for each customer,
which lets a summary or an index say how far it has read.

Needs: pip install langchain-core filelock "psycopg[binary]"
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

from langchain_core.messages import BaseMessage

from customer_tables import set_up
from database import execute
from draft_history import decode, encode
from session_ids import session_key
from turn_lock import turn_lock


@dataclass
class Turn:
    number: int
    session_id: str
    day: str
    messages: list[BaseMessage]  # the question, any tool calls and results, the reply


def today() -> date:
    return datetime.now(UTC).date()


@contextmanager
def locked(user_id: str) -> Iterator[Any]:
    """One turn at a time for a customer: their sessions share a summary and an index."""
    set_up()
    with turn_lock(f"\0customer {session_key(user_id)}") as connection:
        yield connection


def add(connection: Any, user_id: str, session_id: str, messages: Sequence[BaseMessage]) -> None:
    user = session_key(user_id)
    [(last,)] = execute(connection, "SELECT max(number) FROM turns WHERE user_id = ?", user)
    lines = "\n".join(map(encode, messages))
    row = user, (last or 0) + 1, session_key(session_id), today().isoformat(), lines
    execute(connection, "INSERT INTO turns VALUES (?, ?, ?, ?, ?)", *row)


def newest(connection: Any, user_id: str, session_id: str, count: int) -> list[Turn]:
    """The last turns of one session, oldest first."""
    condition = "session_id = ? ORDER BY number DESC LIMIT ?"
    return _select(connection, user_id, condition, session_key(session_id), count)[::-1]


def after(connection: Any, user_id: str, number: int) -> list[Turn]:
    """The customer's later turns, in any session. after(..., 0) is all of them."""
    return _select(connection, user_id, "number > ? ORDER BY number", number)


def forget(connection: Any, user_id: str) -> None:
    execute(connection, "DELETE FROM turns WHERE user_id = ?", session_key(user_id))


def _select(connection: Any, user_id: str, condition: str, *values: object) -> list[Turn]:
    query = f"SELECT number, session_id, day, messages FROM turns WHERE user_id = ? AND {condition}"
    turns = []
    for number, session, day, lines in execute(connection, query, session_key(user_id), *values):
        name = f"turn {number} of customer {user_id!r}"
        turns.append(Turn(number, session, day, [decode(x, name) for x in lines.split("\n")]))
    return turns
