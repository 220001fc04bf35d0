"""What the tools returned to a customer, with the day, so that a later session can compare.

Call these inside customer_history.locked().

Needs: pip install langchain-core filelock "psycopg[binary]"
"""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

import customer_history
from database import execute
from draft_history import mend
from session_ids import session_key


def add(connection: Any, user_id: str, session_id: str, turn: Sequence[BaseMessage]) -> None:
    """Keep the result of each call that succeeded in this turn."""
    calls = {call["id"]: call for m in turn if isinstance(m, AIMessage) for call in m.tool_calls}
    user, day = session_key(user_id), customer_history.today().isoformat()
    for message in turn:
        if isinstance(message, ToolMessage) and message.status == "success":
            call = calls[message.tool_call_id]
            query = "SELECT max(number) FROM tool_results WHERE user_id = ?"
            [(last,)] = execute(connection, query, user)
            asked = f"{call['name']}({json.dumps(call['args'], ensure_ascii=False)})"
            result = message.text.replace("\0", "")  # PostgreSQL's text cannot hold it
            row = user, (last or 0) + 1, session_key(session_id), day, mend(asked), mend(result)
            execute(connection, "INSERT INTO tool_results VALUES (?, ?, ?, ?, ?, ?)", *row)


def newest(connection: Any, user_id: str, count: int) -> list[str]:
    """The last results as lines for a prompt, oldest first. The day marks one as old."""
    query = """SELECT day, tool_call, result FROM tool_results
        WHERE user_id = ? ORDER BY number DESC LIMIT ?"""
    rows = execute(connection, query, session_key(user_id), count)
    return [f"On {day}, {call} returned {result}" for day, call, result in reversed(rows)]


def forget(connection: Any, user_id: str) -> None:
    execute(connection, "DELETE FROM tool_results WHERE user_id = ?", session_key(user_id))
