"""LangChain's chat histories, in SQL tables and in Redis."""

import json
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain, islice
from typing import Any

from amnesia_check.audit import judging
from amnesia_check.audit.database import Database
from amnesia_check.audit.records import Unreadable, from_history
from amnesia_check.audit.thread import Row, Thread, in_turns
from amnesia_check.errors import LabError
from amnesia_check.server_urls import explained

COLUMNS = {"id", "session_id", "message"}
STOCK, PREFIX, DOCUMENT = "message_store", b"message_store:", b"ReJSON-RL"
PAGE = 500  # rows or keys
# Redis counts a reply against `maxmemory` until it is sent, and evicts keys to make room for it.
REQUEST_BYTES = 64 * 1024


def _judge(name: str, store: str, records: Iterable[Any], ttl: int | None = None) -> Thread:
    thread = Thread(name, store, ttl=ttl)
    for number, record in enumerate(records, 1):
        try:
            thread.messages.append(from_history(record))
        except Unreadable as error:
            thread.note("unreadable", f"Record {number} {error}.")
    if not thread.findings:  # a gap would look like any of these
        thread.note("unanswered_tool_call", judging.unanswered(thread.messages))
        doubled = judging.doubled(thread.messages, is_history=True)
        thread.note("doubled", doubled)
        thread.note("out_of_order", None if doubled else judging.parted(thread.messages))
    thread.story = [Row(turn, after=n or None) for n, turn in enumerate(in_turns(thread.messages))]
    return thread


def _is_record(value: Any) -> bool:
    """Tells a history under a name of the user's own from a log or a queue."""
    with suppress(ValueError, TypeError, LookupError, RecursionError):
        fields = json.loads(value)
        return fields["type"] in ("human", "ai", "system", "tool") and "content" in fields["data"]
    return False


def _selecting(database: Database, table: str) -> tuple[str, str]:
    quoted = '"' + table.replace('"', '""') + '"'
    return f"CAST(message AS {'TEXT' if database.is_postgres else 'BLOB'})", quoted


def is_history(database: Database, table: str) -> bool:
    sample = "SELECT {} FROM {} LIMIT 20".format(*_selecting(database, table))
    return table == STOCK or any(_is_record(record) for (record,) in database.rows(sample))


def in_table(database: Database, table: str, only: str | None) -> Iterator[Thread]:
    message, quoted = _selecting(database, table)
    if only is not None:
        is_uuid = judging.UUID.fullmatch(only)  # a column of UUIDs raises for any other text
        column = "session_id" if is_uuid or not database.is_postgres else "session_id::text"
        found = database.rows(
            f"SELECT {message} FROM {quoted} WHERE {column} = ? ORDER BY id", only
        )
        yield from [_judge(only, table, (record for (record,) in found))] if found else []
        return
    # The stock table has no index on session_id, so one pass by id finds each session's rows.
    sessions: dict[str, array[int]] = defaultdict(lambda: array("q"))
    listing = (
        f"SELECT id, CAST(session_id AS TEXT) FROM {quoted} {{}} ORDER BY id LIMIT {10 * PAGE}"
    )
    page = database.rows(listing.replace("{}", ""))
    if page and not isinstance(page[0][0], int):
        raise LabError(f"The ids in the table {quoted} are no numbers, so its order is unknown.")
    while page:
        for row, session in page:
            sessions[session or ""].append(row)
        page = database.rows(listing.replace("{}", "WHERE id > ?"), page[-1][0])

    def records() -> Iterator[Any]:
        for rows in _pages(chain.from_iterable(sessions.values())):
            among = ", ".join(map(str, rows))
            found = dict(database.rows(f"SELECT id, {message} FROM {quoted} WHERE id IN ({among})"))
            yield from (found.get(row, ...) for row in rows)

    stream = records()
    for session, rows in sessions.items():
        if kept := [record for record in islice(stream, len(rows)) if record is not ...]:
            yield _judge(session, table, kept)


def _pages(items: Iterable[Any]) -> Iterator[list[Any]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, PAGE)), [])


def in_redis(url: str, only: str | None) -> Iterator[Thread]:
    import redis

    failures = redis.RedisError, redis.exceptions.RedisClusterException
    options: dict[str, Any] = {"socket_timeout": 30, "socket_connect_timeout": 10}
    with explained("the URL", url, ("redis", "rediss", "unix"), *failures):
        client: Any = redis.Redis.from_url(url, **options)
        if _is_cluster(client, redis.ResponseError):
            client.close()
            client = redis.RedisCluster.from_url(url, **options)
        with closing(client):
            if only is None:
                yield from _in_keys(client, client.scan_iter(count=PAGE))
                return
            name = only.encode(errors="surrogateescape")
            found = list(_in_keys(client, [PREFIX + name, name]))
            pattern = b"*" + re.sub(rb"([*?\[\]\\])", rb"\\\1", name) + b":*"
            found = found or list(_in_keys(client, client.scan_iter(pattern, count=10 * PAGE)))
            yield from (thread for thread in found if thread.name == only)


def _is_cluster(client: Any, refusal: type[Exception]) -> bool:
    """One node's keys are only a part of the store."""
    try:
        hello = client.execute_command("HELLO")
        return b"cluster" in (hello.values() if isinstance(hello, dict) else hello)
    except refusal:  # before Redis 6.2
        return bool(client.info("cluster").get("cluster_enabled"))


def _each(client: Any, command: str, keys: list[bytes], *arguments: object) -> list[Any]:
    pipeline = client.pipeline(transaction=False)
    for key in keys:
        pipeline.execute_command(command, key, *arguments)
    return pipeline.execute()


def _batches(client: Any, keys: list[bytes]) -> Iterator[tuple[list[bytes], bool]]:
    """Groups of keys, and whether their values fit one request. If not, the group is one key."""
    pipeline = client.pipeline(transaction=False)
    for key in keys:
        pipeline.memory_usage(key, samples=0)
    batch, total = list[bytes](), 0
    # A server may lack the command or refuse it. Each value then counts as large.
    for key, size in zip(keys, pipeline.execute(raise_on_error=False), strict=True):
        is_small = isinstance(size, int) and size <= REQUEST_BYTES
        if batch and (not is_small or total + size > REQUEST_BYTES):
            yield batch, True
            batch, total = [], 0
        if is_small:
            batch.append(key)
            total += size
        else:
            yield [key], False
    yield from [(batch, True)] if batch else []


def _lists(client: Any, keys: list[bytes]) -> Iterator[tuple[bytes, list[bytes]]]:
    """Each list that is a history, with its records, oldest first."""

    def is_history(key: bytes, ends: Iterable[Any]) -> bool:
        return key.startswith(PREFIX) or any(map(_is_record, ends))

    for batch, fits in _batches(client, keys):
        if fits:
            for key, records in zip(batch, _each(client, "LRANGE", batch, 0, -1), strict=True):
                if is_history(key, records[:1] + records[-1:]):
                    yield key, records[::-1]
        elif is_history(key := batch[0], map(partial(client.lindex, key), (0, -1))):
            # Any record may be the large one. From the old end, a new turn shifts no index.
            records = [client.lindex(key, ~index) for index in range(client.llen(key))]
            yield key, [] if None in records else records  # it has expired meanwhile


def _documents(client: Any, keys: list[bytes]) -> Iterator[Any]:
    for batch, _ in _batches(client, keys):
        yield from _each(client, "JSON.GET", batch, ".")


def _in_keys(client: Any, keys: Iterable[bytes]) -> Iterator[Thread]:
    """langchain-community keeps a list for a session, and langchain-redis a key for a message."""

    def name_of(key: bytes) -> str:
        return key.removeprefix(PREFIX).decode(errors="backslashreplace")

    seen: set[bytes] = set()  # SCAN may give a key twice
    documents: dict[str, list[tuple[float, bytes]]] = defaultdict(list)
    for page in _pages(keys):
        typed = zip(page, _each(client, "TYPE", page), strict=True)
        kinds = {key: kind for key, kind in typed if key not in seen}
        lists, jsons = ([k for k in kinds if kinds[k] == kind] for kind in (b"list", DOCUMENT))
        if any(key.startswith(b"checkpoint:") for key in jsons):
            raise LabError(
                "This holds the checkpoints of a RedisSaver, which an audit cannot read."
            )
        seen.update(lists, jsons)
        ttls = dict(zip(lists, _each(client, "TTL", lists), strict=True))
        for key, records in _lists(client, lists):
            if records:
                yield _judge(name_of(key), "lists", records, ttls[key])
        for key, record in zip(jsons, _documents(client, jsons), strict=True):
            if _is_record(record) and "session_id" in (fields := json.loads(record)):
                documents[str(fields["session_id"])].append((fields.get("timestamp", 0), key))
        for key, kind in kinds.items():
            if key.startswith(PREFIX) and kind not in (b"list", b"none", DOCUMENT):
                thread = Thread(name_of(key), "lists")
                thread.note("unreadable", f"Its key holds a {kind.decode()}, and not a list.")
                yield thread
    for session, found in documents.items():
        in_order = [key for _, key in sorted(found)]
        stored = filter(None, _documents(client, in_order))
        yield _judge(session, "JSON documents", stored, client.ttl(in_order[0]))
