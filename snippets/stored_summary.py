"""A running summary for each customer, kept in SQL so that it survives a restart.

Call these inside customer_history.locked(). The turns stay in the history: a summary loses detail.
Each update is a call to the model. A summary that is empty or cut off is not stored.

Needs: pip install langchain langchain-openai "filelock>=3.24" "psycopg[binary]"
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel

from customer_history import Turn
from database import execute
from session_ids import session_key
from whole_summary import budget_for, summarise


@dataclass
class Summary:
    last_turn: int = 0  # the number of the newest turn that it covers
    text: str = ""


def load(connection: Any, user_id: str) -> Summary:
    query = "SELECT last_turn, summary FROM summaries WHERE user_id = ?"
    rows = execute(connection, query, session_key(user_id))
    return Summary(*rows[0]) if rows else Summary()


def extend(connection: Any, user_id: str, turns: Sequence[Turn], model: BaseChatModel) -> None:
    """Fold in turns that it does not cover yet. A summary that is empty or cut off raises."""
    messages = [message for turn in turns for message in turn.messages]
    text = summarise(model, messages, load(connection, user_id).text, budget_for(model))
    statement = """INSERT INTO summaries VALUES (?, ?, ?, ?) ON CONFLICT (user_id) DO UPDATE SET
        session_id = excluded.session_id, last_turn = excluded.last_turn,
        summary = excluded.summary"""
    last = turns[-1]
    execute(connection, statement, session_key(user_id), last.session_id, last.number, text)


def forget(connection: Any, user_id: str) -> None:
    execute(connection, "DELETE FROM summaries WHERE user_id = ?", session_key(user_id))
