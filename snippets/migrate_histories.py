"""Carry Redis or SQL chat histories into the checkpointer of agent.py, at DATABASE_URL.

    python migrate_histories.py redis://localhost:6379/0 --dry-run
    python migrate_histories.py postgresql://localhost/shop --table message_store

It reads the Redis (a server or a cluster), SQL and PostgreSQL histories of langchain-community,
and the table of langchain-postgres. It names the sessions of langchain-redis, and leaves them.
Give a source that has a password as SOURCE_URL, since other users can read a command line.

A session is carried whole or not at all, so the command can be killed and run again. A later run
adds only what the source has gained, and never brings back a thread that was deleted. A key's TTL
goes with it: each run deletes the threads whose time is up, and --expire does only that.

Exit 0: all is carried. 1: it names sessions that it left behind. 2: it could not go on.

It reads only the stock record format, and does not merge into a thread that differs. Do not reshard
a cluster while it runs.

Needs: pip install langchain langgraph-checkpoint-sqlite langgraph-checkpoint-postgres "filelock>=3.24" redis "psycopg[binary]"
"""  # noqa: E501

import argparse
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages, message_chunk_to_message

import carried_threads
import draft_history
import legacy_histories
import one_turn
from database import connect, has_table, sqlite_path
from legacy_histories import History
from session_ids import session_key
from turn_lock import wait_seconds

PASSWORD = re.compile(r"://[^/@]*:[^/@]+@|[?&]password=")


class LeftBehind(Exception):
    pass


class Deleted(Exception):
    pass


ONE_SESSION_ONLY = (
    LeftBehind,
    draft_history.UnreadableRecord,
    one_turn.UnreadableRecord,
    one_turn.Unsupported,
    one_turn.Busy,
)


@dataclass
class Outcome:
    session_id: str
    status: str  # "carried", "already there", "deleted since" or "left behind"
    added: int = 0
    problem: str = ""
    expires: bool = False


def migrate(histories: Iterable[History], dry_run: bool = False) -> Iterator[Outcome]:
    """Carries one session for each outcome that you take."""
    if not dry_run:
        carried_threads.set_up()
    # A dry run makes neither a file nor a table.
    is_new = bool((path := sqlite_path()) and not Path(path).exists())
    with nullcontext() if is_new else connect() as connection:
        is_new = dry_run and (is_new or not has_table(connection, "checkpoints"))
        graph = None if is_new else one_turn.wrap(carried_threads.graph())
        for history in histories:
            try:
                added = (_rehearse if dry_run else _carry)(connection, graph, history)
            except ONE_SESSION_ONLY as error:
                yield Outcome(history.session_id, "left behind", problem=str(error))
            except Deleted:
                yield Outcome(history.session_id, "deleted since")
            else:
                status = "carried" if added else "already there"
                yield Outcome(history.session_id, status, added, expires=history.ttl is not None)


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


def _missing(connection: Any, graph: Any, key: str, old: list[BaseMessage]) -> list[BaseMessage]:
    if not (saved := graph.checkpointer.get_tuple({"configurable": {"thread_id": key}})):
        if carried_threads.was_carried(connection, key):
            raise Deleted
        return old
    thread = convert_to_messages(saved.checkpoint["channel_values"].get("messages", []))
    for position, pair in enumerate(zip(old, thread, strict=False), start=1):
        ours, theirs = [(m.type, m.content, getattr(m, "tool_calls", None)) for m in pair]
        if ours != theirs:
            raise LeftBehind(f"Its thread exists, and differs from it at message {position}.")
    if (missing := old[len(thread) :]) and saved.pending_writes:
        raise LeftBehind("Its thread holds a turn that is paused or unfinished.")
    return missing


def _carry(connection: Any, graph: Any, history: History) -> int:
    old, key = _messages(history), session_key(history.session_id)
    with one_turn.locked(graph, key, wait_seconds()) as held:
        if missing := _missing(connection, held, key, old):
            held.update_state({"configurable": {"thread_id": key}}, {"messages": missing}, "old")
        # Only now: after a kill, a note with no thread would pass for a deletion.
        carried_threads.note(connection, key, len(old), history.ttl)
    return len(missing)


def _rehearse(connection: Any, graph: Any, history: History) -> int:
    old, key = _messages(history), session_key(history.session_id)
    return len(_missing(connection, graph, key, old) if graph else old)


def _run(options: argparse.Namespace, source: str, sessions: Counter[str]) -> None:
    added = expiring = 0
    histories = legacy_histories.read(source, options.prefix, options.table)
    for outcome in migrate(histories, options.dry_run):
        sessions[outcome.status] += 1
        added, expiring = added + outcome.added, expiring + outcome.expires
        if outcome.problem:
            line = f"Left behind {outcome.session_id!r}: {outcome.problem}"
            encoding = sys.stdout.encoding or "utf-8"
            print(line.encode(encoding, "backslashreplace").decode(encoding))
    if not sessions.total():
        raise LookupError("The source holds no history. Check the URL, --prefix and --table.")
    counts = ", ".join(f"{count} {status}" for status, count in sessions.items())
    start = "Dry run, nothing written. " if options.dry_run else ""
    print(f"{start}Sessions: {counts}. Messages added: {added}.")
    if expiring:
        print(f"{expiring} of them expire. Run this command with --expire every day.")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", nargs="?", help="a redis://, sqlite:/// or postgresql:// URL")
    parser.add_argument("--prefix", default="message_store:", help="the key_prefix in Redis")
    parser.add_argument("--table", default="message_store", help="the table_name in SQL")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--dry-run", action="store_true", help="read it all, and write nothing")
    mode("--expire", action="store_true", help="only delete the threads whose time is up")
    options = parser.parse_args(arguments)
    if arguments is None and PASSWORD.search(options.source or ""):
        parser.error("The process list shows this password to all. Give the URL as SOURCE_URL.")
    if not (source := options.source or os.environ.get("SOURCE_URL", "")) and not options.expire:
        parser.error("Name the source, here or as SOURCE_URL.")

    sessions = Counter({"carried": 0, "already there": 0, "left behind": 0})
    try:
        if not options.expire:
            _run(options, source, sessions)
        if not options.dry_run and (deleted := carried_threads.delete_expired()):
            print(f"Deleted {deleted} threads whose time was up.")
    except Exception as error:  # each driver has errors of its own
        print(f"Stopped after {sessions.total()} sessions: {error}", file=sys.stderr)
        return 2
    return 1 if sessions["left behind"] else 0


if __name__ == "__main__":
    sys.exit(main())
