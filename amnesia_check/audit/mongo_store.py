"""A MongoDB server: which of its collections hold threads."""

from collections.abc import Iterator
from typing import Any

from amnesia_check.audit import graphs
from amnesia_check.audit.mongo_checkpoints import KEY, MongoSaver
from amnesia_check.audit.scan import Scan
from amnesia_check.audit.thread import Thread
from amnesia_check.errors import LabError
from amnesia_check.server_urls import explained

_UNAUTHORIZED = 13
_THE_SERVERS_OWN = {"admin", "config", "local"}


def threads(url: str, scan: Scan) -> Iterator[Thread]:
    import pymongo

    failure = pymongo.errors.PyMongoError
    with explained("the URL", url, ("mongodb",), failure):
        wait: Any = {} if "timeoutms=" in url.lower() else {"serverSelectionTimeoutMS": 10_000}
        client: Any = pymongo.MongoClient(url, appname="labsupport audit", **wait)
        with client:
            named = client.get_default_database("admin").name
            savers = [] if named in _THE_SERVERS_OWN else _savers(client[named], scan)
            if not savers:  # MongoDBSaver ignores the URL's database, which may be only for login
                others = sorted({*client.list_database_names()} - {named, *_THE_SERVERS_OWN})
                savers = [saver for name in others for saver in _savers(client[name], scan)]
            if not savers and not scan.unread:
                raise LabError("This MongoDB server has no collection of LangGraph checkpoints.")
            for saver in savers:
                yield from graphs.threads(saver, scan)


def _savers(database: Any, scan: Scan) -> list[MongoSaver]:
    """A bot may name its collections, so each is known by a document, or else by its index."""
    from pymongo.errors import OperationFailure

    samples, denied = dict[str, Any](), []
    listed = database.list_collections(authorizedCollections=True, nameOnly=True)
    for name in sorted(each["name"] for each in listed if each["type"] == "collection"):
        try:
            indexed = (index["key"] for index in database[name].list_indexes())
            samples[name] = database[name].find_one() or max(indexed, key=len, default={})
        except OperationFailure as error:
            if error.code != _UNAUTHORIZED:
                raise
            denied.append(name)
            scan.pass_over(f"{database.name}.{name}", "The user may not read it.", "checkp" in name)

    def having(*fields: str) -> list[str]:
        return [name for name, sample in samples.items() if sample.keys() >= {*fields}]

    scan.has_store |= bool(having("namespace", "key", "value"))
    for name in {*having("SessionId", "History"), *having("sessionId", "messages")}:
        scan.pass_over(f"{database.name}.{name}", "An audit reads no history on MongoDB.", True)
    savers, writes = [], having(*KEY, "task_id")
    pairs = {n: n.replace("checkpoints", "checkpoint_writes") for n in having(*KEY, "checkpoint")}
    spare = [name for name in writes if name not in pairs.values()]
    for name, usual in pairs.items():
        if usual == name or usual not in {*samples, *denied}:
            usual = spare[0] if len(spare) == 1 else ""
        if usual and usual not in denied:
            savers.append(MongoSaver(f"{database.name}.{name}", database[name], database[usual]))
        else:  # without them, a pause and a failure look alike
            reason = "Its collection of writes cannot be found or read."
            scan.pass_over(f"{database.name}.{name}", reason, True)
    return savers
