"""From a URL to a report."""

import os
import re
from collections.abc import Collection, Generator
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import unquote

from amnesia_check.audit import mongo_store, redis_store, sql_store, times
from amnesia_check.audit.database import open_postgres, open_sqlite
from amnesia_check.audit.drawing import printable
from amnesia_check.audit.report import Report
from amnesia_check.audit.scan import Scan
from amnesia_check.audit.thread import Thread
from amnesia_check.errors import LabError
from amnesia_check.postgres_urls import is_postgres

EXPECTED = (
    "Give a SQLite file, or a URL that starts with sqlite:///, postgresql://, redis:// or "
    "mongodb://."
)
_PACKAGES = {"psycopg": '"psycopg[binary]"', "langchain_core": "langchain-core"}


def audit(
    url: str | os.PathLike[str],
    thread: str | None = None,
    *,
    show_text: bool = False,
    show_times: bool = True,
    since: str | datetime | timedelta | None = None,
    paused_for: str | timedelta = "1d",
    may_repeat: Collection[str] = (),
    _stories: int = 0,
) -> Report:
    """Find the damaged threads in a store, or tell the story of one. It only reads.

    Raises LabError when nothing in the store can be read.
    """
    if not isinstance(url, str | os.PathLike) or not os.fspath(url).strip():
        raise LabError(EXPECTED)
    if thread is not None and since is not None:
        raise LabError("--since chooses among all threads, so it does not go with --thread.")
    scan = Scan(
        only=None if thread is None else str(thread),
        since=None if since is None else times.moment(since, "--since"),
        paused_for=times.duration(paused_for, "--paused-for"),
        may_repeat=[may_repeat] if isinstance(may_repeat, str) else may_repeat,
        stories=_stories,
    )
    report, unsupported, cause = Report(scan, show_text, show_times), 0, ""
    try:
        with closing(scan.progress), closing(_threads(os.fspath(url).strip(), scan)) as threads:
            for found in threads:
                report.add(found)
                scan.progress.thread()
                unsupported += bool(found.unsupported)
                cause = cause or found.unsupported
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        package = _PACKAGES.get(package, package)
        raise LabError(f"This store needs a package. Run: pip install {package}") from None
    unread = printable("".join(f" Not read: {u.name}. {u.reason}" for u in scan.unread.values()))
    if scan.only is not None and not report.threads:
        where = "what was read of " * bool(unread)
        raise LabError(f"There is no thread {scan.only!r} in {where}this store.{unread}")
    if unread and not (report.threads or scan.has_read_checkpoints):
        raise LabError(f"No thread can be judged.{unread}")
    if unsupported and unsupported == report.threads:
        cause = cause.replace("Its", "the first one's", 1)
        raise LabError(f"No thread can be judged: {cause}")
    return report


def _threads(url: str, scan: Scan) -> Generator[Thread, None, None]:
    scheme, is_url, rest = url.partition("://")
    kind = scheme.partition("+")[0].lower() if is_url else ""
    if kind in ("redis", "rediss", "unix", "mongodb"):
        yield from (mongo_store if kind == "mongodb" else redis_store).threads(url, scan)
        return
    if is_postgres(url) and not os.path.exists(url):
        opened = open_postgres(url)
    elif kind == "sqlite" and rest.startswith("/"):
        opened = open_sqlite(Path(unquote(rest[1:].partition("?")[0].removeprefix("file:"))))
    elif os.path.exists(url) or not re.search(r"://|:.*@|password *=", url, re.IGNORECASE):
        opened = open_sqlite(Path(os.path.expanduser(url)))
    else:
        raise LabError(EXPECTED)  # without the URL, which may hold a password
    with opened as database:
        yield from sql_store.threads(database, scan)
