"""Carry Redis or SQL chat histories into the checkpointer of agent.py, at DATABASE_URL.

    python migrate_histories.py redis://localhost:6379/0 --dry-run
    python migrate_histories.py postgresql://localhost/shop --table message_store

It reads the Redis (a server or a cluster), SQL and PostgreSQL histories of langchain-community,
and the table of langchain-postgres. It names the sessions of langchain-redis, and leaves them.

A session is carried whole or not at all, so the command can be killed and run again. A later run
adds only what the source has gained. Exit 0: all is carried. 1: it names sessions that it left
behind. 2: it could not go on.

Needs: pip install langgraph langgraph-checkpoint-sqlite langgraph-checkpoint-postgres filelock redis "psycopg[binary]"
"""  # noqa: E501

import argparse
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages, message_chunk_to_message
from langgraph.graph import START, MessagesState, StateGraph

import checkpoint_tables
import checkpoints
import draft_history
import legacy_histories
from database import connect, execute, sqlite_path
from legacy_histories import History
from session_ids import session_key

# It is never run: update_state() only needs a graph with a `messages` channel.
GRAPH = StateGraph(MessagesState).add_node("old", lambda _: {}).add_edge(START, "old").compile()


class LeftBehind(Exception):
    pass


ONE_SESSION_ONLY = (
    LeftBehind,
    draft_history.UnreadableRecord,
    checkpoints.UnreadableRecord,
    checkpoints.Unsupported,  # such as a thread that waits for an approval
)


@dataclass
class Outcome:
    session_id: str
    status: str  # "carried", "already there" or "left behind"
    added: int = 0
    problem: str = ""


def migrate(histories: Iterable[History], dry_run: bool = False) -> Iterator[Outcome]:
    """Carries one session for each outcome that you take."""
    for history in histories:
        try:
            added = len((_rehearse if dry_run else _carry)(history.session_id, _messages(history)))
        except ONE_SESSION_ONLY as error:
            yield Outcome(history.session_id, "left behind", problem=str(error))
        else:
            yield Outcome(history.session_id, "carried" if added else "already there", added)


def _messages(history: History) -> list[BaseMessage]:
    if history.problem:
        raise LeftBehind(history.problem)
    messages: dict[str, BaseMessage] = {}
    for position, (name, record) in enumerate(history.records, start=1):
        # A streamed reply was stored as a chunk.
        message = message_chunk_to_message(draft_history.decode(record, name))
        if message.type == "remove":
            raise LeftBehind(f"Cannot carry {name}: it is an order to delete, not a message.")
        # A message replaces an earlier one with its id, and gets a random id if it has none.
        while not message.id or message.id in messages:
            message.id = f"migrated:{position}:{message.id or ''}"
        messages[message.id] = message
    return list(messages.values())


def _missing(old: Sequence[BaseMessage], thread: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    for position, pair in enumerate(zip(old, convert_to_messages(thread), strict=False), start=1):
        ours, theirs = [(m.type, m.content, getattr(m, "tool_calls", None)) for m in pair]
        if ours != theirs:
            raise LeftBehind(f"Its thread exists, and differs from it at message {position}.")
    return old[len(thread) :]


def _carry(session_id: str, old: list[BaseMessage]) -> Sequence[BaseMessage]:
    with checkpoints.session(GRAPH, session_id) as thread:
        if missing := _missing(old, thread.messages):
            thread.graph.update_state(thread.config, {"messages": missing}, as_node="old")
    return missing


def _rehearse(session_id: str, old: list[BaseMessage]) -> Sequence[BaseMessage]:
    """Reads the target as it is. checkpoints.stored() would create its file and tables."""
    if (path := sqlite_path()) and not Path(path).exists():
        return old
    listed = "SELECT 1 FROM sqlite_master WHERE name = ?" if path else "SELECT to_regclass(?)"
    with connect() as connection:
        exists = any(row[0] for row in execute(connection, listed, "checkpoints"))
        saved: Any = exists and checkpoint_tables.load(connection, session_key(session_id))
    missing = _missing(old, saved.checkpoint["channel_values"].get("messages", []) if saved else [])
    if missing and saved and saved.pending_writes:
        raise LeftBehind("Its thread holds a turn that is paused or unfinished.")
    return missing


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", help="a redis://, sqlite:/// or postgresql:// URL")
    parser.add_argument("--prefix", default="message_store:", help="the key_prefix in Redis")
    parser.add_argument("--table", default="message_store", help="the table_name in SQL")
    parser.add_argument("--dry-run", action="store_true", help="read it all, and write nothing")
    options = parser.parse_args(arguments)

    sessions, added = Counter({"carried": 0, "already there": 0, "left behind": 0}), 0
    try:
        histories = legacy_histories.read(options.source, options.prefix, options.table)
        for outcome in migrate(histories, options.dry_run):
            sessions[outcome.status] += 1
            added += outcome.added
            if outcome.problem:
                line = f"Left behind {outcome.session_id!r}: {outcome.problem}"
                encoding = sys.stdout.encoding or "utf-8"
                print(line.encode(encoding, "backslashreplace").decode(encoding))
        if not sessions.total():
            raise LookupError("The source holds no history. Check the URL, --prefix and --table.")
    except Exception as error:  # each driver has errors of its own
        print(f"Stopped after {sessions.total()} sessions: {error}", file=sys.stderr)
        return 2
    counts = ", ".join(f"{count} {status}" for status, count in sessions.items())
    start = "Dry run, nothing written. " if options.dry_run else ""
    print(f"{start}Sessions: {counts}. Messages added: {added}.")
    return 1 if sessions["left behind"] else 0


if __name__ == "__main__":
    sys.exit(main())
