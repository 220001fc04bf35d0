"""Every turn of a customer, in all their sessions, on SQLite or PostgreSQL.

    with locked(user_id) as connection:
        add(connection, user_id, session_id, [question, reply])

A turn is one row, so it is saved whole or not at all. Turns are numbered for each customer,
which lets a summary or an index say how far it has read. A turn is known by its question's id.

It does not read `message_store`, and nothing expires. The hybrid stores a turn both here and in its
thread.

Needs: pip install langchain-core "filelock>=3.24" "psycopg[binary]"
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cache
from itertools import pairwise
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from database import database_url, execute, execute_if_allowed, has_table
from draft_history import decode, encode
from session_ids import session_key
from turn_lock import SET_UP, turn_lock

VERSION = 1
TABLES = {
    "turns": """user_id TEXT, number INTEGER, session_id TEXT, day TEXT, messages TEXT,
        PRIMARY KEY (user_id, number)""",
    "summaries": "user_id TEXT PRIMARY KEY, session_id TEXT, last_turn INTEGER, summary TEXT",
}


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
    """One writer at a time for a customer: their sessions share a summary and an index."""
    _set_up(database_url())
    with turn_lock(f"\0customer {session_key(user_id)}") as connection:
        yield connection


def add(connection: Any, user_id: str, session_id: str, messages: Sequence[BaseMessage]) -> None:
    user = session_key(user_id)
    [(last,)] = execute(connection, "SELECT max(number) FROM turns WHERE user_id = ?", user)
    lines = "\n".join(map(encode, messages))
    row = user, (last or 0) + 1, session_key(session_id), today().isoformat(), lines
    execute(connection, "INSERT INTO turns VALUES (?, ?, ?, ?, ?)", *row)


def add_new_turns(
    connection: Any, user_id: str, session_id: str, thread: Sequence[BaseMessage]
) -> None:
    """Add each turn of the session's thread that is not here yet."""
    known = {turn.messages[0].id for turn in of_session(connection, user_id, session_id)}
    starts = [at for at, message in enumerate(thread) if message.type == "human"]
    for start, end in pairwise([*starts, len(thread)]):
        if thread[start].id not in known:
            add(connection, user_id, session_id, thread[start:end])


def merged(turns: Sequence[Turn], thread: Sequence[Any]) -> list[Any]:
    """The thread, after those of the session's turns that were stored before it had one."""
    known = {message.id for message in thread}
    earlier = [turn.messages for turn in turns if turn.messages[0].id not in known]
    return [message for messages in [*earlier, thread] for message in messages]


def of_session(connection: Any, user_id: str, session_id: str) -> list[Turn]:
    return _select(connection, user_id, "session_id = ? ORDER BY number", session_key(session_id))


def after(connection: Any, user_id: str, number: int) -> list[Turn]:
    """The customer's later turns, in any session. after(..., 0) is all of them."""
    return _select(connection, user_id, "number > ? ORDER BY number", number)


def tool_results(connection: Any, user_id: str, count: int, skip: Sequence[int] = ()) -> list[str]:
    """The last results that succeeded, oldest first, as lines. The day marks one as old."""
    condition, lines = "messages LIKE ? ORDER BY number DESC LIMIT ?", []
    turns = _select(connection, user_id, condition, '%"status": "success"%', count + len(skip))
    for turn in (turn for turn in reversed(turns) if turn.number not in skip):
        calls = {call["id"]: call for m in turn.messages for call in getattr(m, "tool_calls", [])}
        for result in turn.messages:
            if isinstance(result, ToolMessage) and result.status == "success":
                call = calls[result.tool_call_id]
                asked = f"{call['name']}({json.dumps(call['args'], ensure_ascii=False)})"
                lines.append(f"On {turn.day}, {asked} returned {result.text}")
    return lines[-count:]


def forget(connection: Any, user_id: str) -> None:
    # Earlier releases kept a second copy of each tool result, in a table of its own.
    for table in ["turns", *["tool_results"] * has_table(connection, "tool_results")]:
        execute(connection, f"DELETE FROM {table} WHERE user_id = ?", session_key(user_id))


def _select(connection: Any, user_id: str, condition: str, *values: object) -> list[Turn]:
    query = f"SELECT number, session_id, day, messages FROM turns WHERE user_id = ? AND {condition}"
    turns = []
    for number, session, day, lines in execute(connection, query, session_key(user_id), *values):
        name = f"turn {number} of customer {user_id!r}"
        messages = [decode(line, name) for line in lines.split("\n")]
        messages[0].id = messages[0].id or f"turn:{number}"
        turns.append(Turn(number, session, day, messages))
    return turns


@cache
def _set_up(url: str) -> None:
    """Once per process, and under a lock, since replicas start together."""
    with turn_lock(SET_UP) as connection:
        _create(connection, "customer_format", "version INTEGER")
        [(version,)] = execute(connection, "SELECT max(version) FROM customer_format")
        if version is None:
            for table, columns in TABLES.items():
                _create(connection, table, columns)
            execute(connection, "INSERT INTO customer_format VALUES (?)", VERSION)
        elif version > VERSION:
            raise RuntimeError(f"These tables have version {version}; this code reads {VERSION}.")


def _create(connection: Any, table: str, columns: str) -> None:
    execute_if_allowed(connection, f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
    if not has_table(connection, table):
        cure = "Enter customer_history.locked() once as a role that may create it."
        raise PermissionError(f"The table {table} is missing. {cure}")
