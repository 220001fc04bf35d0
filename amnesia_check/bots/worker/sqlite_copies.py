"""Give a bot a scratch copy of each SQLite file of the user's, which all its processes share."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, Callable
from urllib.parse import quote, unquote, urlsplit

from amnesia_check.bots.worker.patching import after_import

_JOURNALS = re.compile(r"-(wal|shm|journal)$")
_exists = os.path.exists  # as it is before install() changes it


def install(scratch: Path, writable: list[str]) -> None:
    """Files at or below these paths, and below the working folder, are used as they are."""
    copies = _Copies(scratch, [*writable, "."])

    def redirect(driver: Any) -> None:
        connect = driver.connect

        @wraps(connect)
        def connect_to_copy(database: Any, *args: Any, **options: Any) -> Any:
            return connect(copies.database(database), *args, **options)

        driver.connect = driver.dbapi2.connect = connect_to_copy

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event == "sqlite3.connect" and copies.database(args[0]) != args[0]:
            raise PermissionError(
                f"the lab refused to open {args[0]}. Open it with sqlite3.connect(), which gets a "
                "scratch copy, or opt in with --allow and its path"
            )

    for name in ("sqlite3", "pysqlite3"):
        after_import(name, redirect)
    sys.addaudithook(audit)
    # A bot may look for its file before it makes its tables, or delete it to start afresh.
    for owner, names in [(os.path, "exists isfile getsize"), (Path, "exists is_file")]:
        for name in names.split():
            setattr(owner, name, _on(copies.seen, getattr(owner, name)))
    for owner, name in [(os, "remove"), (os, "unlink"), (Path, "unlink")]:
        setattr(owner, name, _on(copies.to_delete, getattr(owner, name)))


def _on(choose: Callable[[str], Path | None], function: Any) -> Any:
    @wraps(function)
    def on_the_copy(path: Any, *args: Any, **options: Any) -> Any:
        copy = None
        if options.get("dir_fd") is None:
            with suppress(TypeError, ValueError):  # it is no path, and `function` will say so
                copy = choose(os.fsdecode(path))
        return function(copy or path, *args, **options)

    return on_the_copy


class _Copies:
    def __init__(self, scratch: Path, writable: list[Any]) -> None:
        self._folder = os.path.join(scratch, "sqlite")
        self._writable = [os.path.realpath(path) for path in (scratch, *writable)]

    def database(self, given: Any) -> Any:
        """What to open in place of this path or URI."""
        name = os.fsdecode(given)
        if not name.startswith("file:"):
            copy = name not in ("", ":memory:") and self._copied(name)
            return str(copy) if copy else given
        uri = urlsplit(name)
        path = re.sub(r"^/(?=\w:)", "", unquote(uri.path))  # a drive of Windows
        if path in ("", ":memory:") or re.search("mode=memory|vfs=memdb", uri.query):
            return given
        copy = self._copied(path)
        return f"file:{quote(copy.as_posix(), '/:')}?{uri.query}" if copy else given

    def seen(self, path: str) -> Path | None:
        """Its place among the copies, once the bot has opened or deleted that database."""
        copy = self._place(path) if _exists(self._folder) else None
        return copy if copy and _exists(copy.parent) else None

    def to_delete(self, path: str) -> Path | None:
        if self._place(path) and os.path.isfile(database := _JOURNALS.sub("", path)):
            with suppress(OSError), open(database, "rb") as file:
                if file.read(16) == b"SQLite format 3\0":
                    return self._copied(path)
        return self.seen(path)

    def _place(self, path: str) -> Path | None:
        real = Path(os.path.realpath(path))
        database = Path(_JOURNALS.sub("", str(real)))
        if any(map(database.is_relative_to, self._writable)):
            return None
        return Path(self._folder, hashlib.sha256(bytes(database)).hexdigest()[:16], real.name)

    def _copied(self, path: str) -> Path | None:
        copy = self._place(path)
        if copy and not _exists(copy.parent):
            os.makedirs(self._folder, exist_ok=True)
            draft = tempfile.mkdtemp(dir=self._folder)
            database = _JOURNALS.sub("", os.path.realpath(path))
            # By bytes: even to read a file, SQLite may write beside it or roll its journal back.
            for file in filter(_exists, (database + end for end in ("", "-wal", "-journal"))):
                shutil.copyfile(file, os.path.join(draft, os.path.basename(file)))
            Path(draft, ".copied").touch()  # an empty folder could be renamed over
            with suppress(OSError):  # another process was first
                os.rename(draft, copy.parent)
        return copy
