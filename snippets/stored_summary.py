"""A running summary for each customer, kept in SQL so that it survives a restart.

Call these inside customer_history.locked(). The turns stay in the history: a summary loses detail.

Needs: pip install langchain-core filelock "psycopg[binary]"
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, SystemMessage, get_buffer_string

from customer_history import Turn
from database import execute
from draft_history import mend
from session_ids import session_key

INSTRUCTION = "Summarise what is known about this customer, briefly. Keep names and numbers."
MAX_TOKENS = 150


@dataclass
class Summary:
    last_turn: int = 0  # the number of the newest turn that it covers
    text: str = ""


def load(connection: Any, user_id: str) -> Summary:
    query = "SELECT last_turn, summary FROM summaries WHERE user_id = ?"
    rows = execute(connection, query, session_key(user_id))
    return Summary(*rows[0]) if rows else Summary()


def extend(connection: Any, user_id: str, turns: Sequence[Turn], model: BaseChatModel) -> None:
    """Fold in turns that the summary does not cover yet. It costs one call to the model."""
    lines = get_buffer_string([message for turn in turns for message in turn.messages])
    request = HumanMessage(f"{load(connection, user_id).text}\n\n{mend(lines)}".strip())
    reply = model.invoke([SystemMessage(INSTRUCTION), request], max_tokens=MAX_TOKENS)
    if not (text := mend(reply.text).replace("\0", "").strip()):
        raise RuntimeError("The model returned an empty summary. The stored one was kept.")
    statement = """INSERT INTO summaries VALUES (?, ?, ?, ?) ON CONFLICT (user_id) DO UPDATE SET
        session_id = excluded.session_id, last_turn = excluded.last_turn,
        summary = excluded.summary"""
    last = turns[-1]
    execute(connection, statement, session_key(user_id), last.session_id, last.number, text)


def forget(connection: Any, user_id: str) -> None:
    execute(connection, "DELETE FROM summaries WHERE user_id = ?", session_key(user_id))
