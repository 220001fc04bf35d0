"""From a URL to a report."""

import os
import re
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from amnesia_check.audit import checkpoints, graphs, histories
from amnesia_check.audit.database import Database, open_postgres, open_sqlite
from amnesia_check.audit.report import Report
from amnesia_check.audit.thread import Thread
from amnesia_check.errors import LabError

EXPECTED = "Give a SQLite file, or a URL that starts with sqlite:///, postgresql:// or redis://."
PROGRESS_SECONDS = 2
_PACKAGES = {"psycopg": '"psycopg[binary]"', "langchain_core": "langchain-core"}


def audit(
    url: str | os.PathLike[str],
    thread: str | None = None,
    *,
    show_text: bool = False,
    show_times: bool = True,
) -> Report:
    """Find the damaged threads in a store, or tell the story of one. It only reads.

    Raises LabError when the store cannot be read.
    """
    if not isinstance(url, str | os.PathLike) or not os.fspath(url).strip():
        raise LabError(EXPECTED)
    only = None if thread is None else str(thread)
    report, unsupported = Report(show_text, show_times), list[str]()
    try:
        with closing(_with_progress(_threads(os.fspath(url).strip(), only))) as threads:
            for found in threads:
                if not show_text:
                    found.findings = [replace(finding, lost=()) for finding in found.findings]
                report.add(found, keep_story=only is not None)
                unsupported += [found.unsupported] * bool(found.unsupported)
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        package = _PACKAGES.get(package, package)
        raise LabError(f"This store needs a package. Run: pip install {package}") from None
    if only is not None and not report.threads:
        raise LabError(f"There is no thread {only!r} in this store.")
    if unsupported and len(unsupported) == report.threads:
        cause = unsupported[0].replace("Its", "the first one's", 1)
        raise LabError(f"No thread can be judged: {cause}")
    return report


def _threads(url: str, only: str | None) -> Iterator[Thread]:
    scheme, is_url, rest = url.partition("://")
    kind = scheme.partition("+")[0].lower() if is_url else ""
    if kind in ("redis", "rediss", "unix"):
        found = None
        for found in histories.in_redis(url, only):
            yield found
        if found is None and only is None:
            raise LabError("This Redis database holds no chat history of LangChain's.")
        return
    if kind in ("postgresql", "postgres"):
        opened = open_postgres(url)
    elif kind == "sqlite" and rest.startswith("/"):
        opened = open_sqlite(Path(unquote(rest[1:].partition("?")[0].removeprefix("file:"))))
    elif os.path.exists(url) or not re.search(r"://|:.*@|password=", url):
        opened = open_sqlite(Path(os.path.expanduser(url)))
    else:
        raise LabError(EXPECTED)  # without the URL, which may hold a password
    with opened as database:
        yield from _in_database(database, only)


def _in_database(database: Database, only: str | None) -> Iterator[Thread]:
    tables = database.tables()
    has_checkpoints = tables.get("checkpoints", set()) >= checkpoints.COLUMNS
    if not has_checkpoints and "thread_id" in tables.get("checkpoints", ()):
        raise LabError(
            "The table `checkpoints` is that of a shallow saver or of LangGraph 0.1, which an "
            "audit cannot read."
        )
    likely = (table for table, columns in tables.items() if columns >= histories.COLUMNS)
    history_tables = [table for table in likely if histories.is_history(database, table)]
    if not has_checkpoints and not history_tables:
        hint = " (for another schema, add ?options=-csearch_path%3DNAME)" * database.is_postgres
        raise LabError(
            f"{database.name} has no table of LangGraph checkpoints or LangChain histories{hint}."
        )
    for tree in checkpoints.trees(database, only) if has_checkpoints else ():
        yield graphs.judge(tree, with_story=only is not None)
    for table in history_tables:
        yield from histories.in_table(database, table, only)


def _with_progress(threads: Iterator[Thread]) -> Generator[Thread, None, None]:
    shown, end = time.monotonic(), "\r" if sys.stderr.isatty() else "\n"
    try:
        for number, thread in enumerate(threads, 1):
            yield thread
            if number % checkpoints.PAGE == 0 and time.monotonic() - shown >= PROGRESS_SECONDS:
                print(f"Read {number:,} threads ...", end=end, file=sys.stderr, flush=True)
                shown = time.monotonic()
    finally:
        if end == "\r":
            print(" " * 40, end=end, file=sys.stderr, flush=True)
