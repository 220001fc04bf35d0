"""A Redis database: which of its keys hold threads."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from operator import itemgetter
from typing import Any

from amnesia_check.audit import graphs, histories, redis_keys
from amnesia_check.audit.checkpoints import in_pages
from amnesia_check.audit.redis_checkpoints import SIDE_KEYS, RedisSaver, note_checkpoints
from amnesia_check.audit.redis_keys import batches, documents, each
from amnesia_check.audit.scan import Scan
from amnesia_check.audit.spool import Spool
from amnesia_check.audit.stored import is_history_record
from amnesia_check.audit.thread import Thread
from amnesia_check.errors import LabError
from amnesia_check.server_urls import explained

PREFIX, DOCUMENT = b"message_store:", b"ReJSON-RL"
_LIKE_A_SAVERS = re.compile(rb"checkpoints?[:$]|checkpoint_blob:")


def threads(url: str, scan: Scan) -> Iterator[Thread]:
    import redis

    failures = redis.RedisError, redis.exceptions.RedisClusterException
    options: dict[str, Any] = {"socket_timeout": 30, "socket_connect_timeout": 10}
    with explained("the URL", url, ("redis", "rediss", "unix"), *failures):
        client: Any = redis.Redis.from_url(url, **options)
        if _is_cluster(client, redis.ResponseError):
            client.close()
            client = redis.RedisCluster.from_url(url, **options)
        with closing(client):
            if scan.only is None:
                yield from _in_keys(client, client.scan_iter(count=redis_keys.PAGE), scan)
                return
            name = scan.only.encode(errors="surrogateescape")
            found = list(_in_keys(client, [PREFIX + name, name], scan))
            pattern = b"*" + re.sub(rb"([*?\[\]\\])", rb"\\\1", name) + b":*"
            found = found or list(_in_keys(client, client.scan_iter(pattern, count=5000), scan))
            yield from (thread for thread in found if thread.name == scan.only)


def _is_cluster(client: Any, refusal: type[Exception]) -> bool:
    """One node's keys are only a part of the store."""
    try:
        hello = client.execute_command("HELLO")
        return b"cluster" in (hello.values() if isinstance(hello, dict) else hello)
    except refusal:  # before Redis 6.2
        return bool(client.info("cluster").get("cluster_enabled"))


def _in_keys(client: Any, keys: Iterable[bytes], scan: Scan) -> Iterator[Thread]:
    """langchain-community keeps a list for a session, and langchain-redis a key for a message."""
    from redis.exceptions import NoPermissionError

    with closing(Spool()) as saved, closing(Spool()) as said:  # they drop a key that comes twice
        for number, page in enumerate(in_pages(keys, redis_keys.PAGE)):
            scan.progress.say("Listed {:,} keys", number * redis_keys.PAGE)
            _sort(client, page, scan, saved, said)
        is_empty = not (saved.stores() or said.stores() or scan.unread)
        if is_empty and scan.only is None:
            raise LabError("This Redis database holds no chat history and no checkpoint.")
        for page in in_pages(said.threads("lists"), redis_keys.PAGE):
            ttls = dict(zip(page, each(client, "TTL", page), strict=True))
            for key, records in _lists(client, page):
                if records:
                    yield histories.judge(_name(key), "lists", records, scan, ttls[key])
        for key in said.threads("other"):
            thread = Thread(_name(key), "lists")
            kind = said.of_thread("other", key)[0][0].decode()
            thread.note("unreadable", f"Its key holds a {kind}, and not a list.")
            yield thread
        for session in said.threads("documents"):
            rows = sorted(said.of_thread("documents", session), key=itemgetter(1))  # by time
            in_order = [key for key, _ in rows]
            stored, ttl = filter(None, documents(client, in_order)), client.ttl(in_order[0])
            yield histories.judge(_name(session, b""), "JSON documents", stored, scan, ttl)
        for store in saved.stores():
            try:
                yield from graphs.threads(saver := RedisSaver(client, saved, store), scan)
            except NoPermissionError:
                scan.pass_over(saver.store, "The user may not read all the saver's keys.", True)


def _name(key: bytes, prefix: bytes = PREFIX) -> str:
    return key.removeprefix(prefix).decode(errors="backslashreplace")


def _sort(client: Any, keys: list[bytes], scan: Scan, saved: Spool, said: Spool) -> None:
    from redis.exceptions import NoPermissionError

    def pass_over(key: bytes, reason: str) -> None:
        family = re.findall(rb"^[^:$]*[:$]|^", key)[0]
        is_known = key.startswith(PREFIX) or bool(_LIKE_A_SAVERS.match(key))
        scan.pass_over(f"{_name(family, b'')}*", reason, is_known)

    pipeline, lists, jsons = client.pipeline(transaction=False), [], []
    keys = [key for key in keys if not key.startswith(SIDE_KEYS)]
    for key in keys:
        pipeline.type(key)
    for key, kind in zip(keys, pipeline.execute(raise_on_error=False), strict=True):
        if isinstance(kind, NoPermissionError):
            pass_over(key, "The user may not read these keys.")
        elif isinstance(kind, Exception):
            raise kind
        elif kind == b"list":
            lists.append(key)
        elif kind == DOCUMENT and key.startswith(b"store:"):
            scan.has_store = True
        elif kind == DOCUMENT:
            jsons.append(key)
        elif kind != b"none" and key.startswith(PREFIX):
            said.add([("other", key, kind, None)])
        elif kind != b"none" and _LIKE_A_SAVERS.match(key):
            pass_over(key, "These keys are not in the layout of RedisSaver.")
    said.add(("lists", key, 0, None) for key in _histories_among(client, lists))
    jsons = note_checkpoints(client, jsons, saved)
    for key, record in zip(jsons, documents(client, jsons), strict=True):
        if record and is_history_record(record) and "session_id" in (fields := json.loads(record)):
            session = str(fields["session_id"]).encode(errors="backslashreplace")
            said.add([("documents", session, key, fields.get("timestamp", 0))])
        elif record and _LIKE_A_SAVERS.match(key):
            pass_over(key, "These keys are not in the layout of RedisSaver.")


def _histories_among(client: Any, lists: list[bytes]) -> Iterator[bytes]:
    yield from (key for key in lists if key.startswith(PREFIX))
    for batch, _ in batches(client, [key for key in lists if not key.startswith(PREFIX)]):
        ends = (each(client, "LINDEX", batch, end) for end in (0, -1))
        for key, *records in zip(batch, *ends, strict=True):
            if any(map(is_history_record, records)):
                yield key


def _lists(client: Any, keys: list[bytes]) -> Iterator[tuple[bytes, list[bytes]]]:
    """Each with its records, oldest first."""
    for batch, fits in batches(client, keys):
        if fits:
            for key, records in zip(batch, each(client, "LRANGE", batch, 0, -1), strict=True):
                yield key, records[::-1]
        else:  # Any record may be the large one. From the old end, a new turn shifts no index.
            at = partial(client.lindex, batch[0])
            records = [at(~index) for index in range(client.llen(batch[0]))]
            yield batch[0], [] if None in records else records  # it has expired meanwhile
