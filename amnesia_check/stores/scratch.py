"""An empty Redis and an empty SQL database for one conversation."""

import atexit
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, Self

from amnesia_check.errors import LabError
from amnesia_check.server_urls import explained
from amnesia_check.stores.embedded import EmbeddedRedis
from amnesia_check.stores.servers import PostgresServer, RedisServer


class Stores:
    """fakeredis and SQLite, unless `settings` asks for real servers.

    LAB_DATABASE=postgres changes the database alone, and needs no driver in this process.
    """

    def __init__(self, folder: Path, settings: Mapping[str, str] | None = None) -> None:
        settings = settings or {}
        if (kind := settings.get("LAB_STORES") or "embedded") not in ("embedded", "real"):
            raise LabError(f"LAB_STORES must be embedded or real, not {kind!r}.")
        self._opened = ExitStack()
        try:
            first = self._open_redis(settings.get("LAB_REDIS_URL"), kind == "real")
            url = settings.get("LAB_DATABASE_URL")
            if settings.get("LAB_DATABASE") == "postgres" and not url:
                second = self._open_own_postgres()
            else:
                second = self._open_database(url, kind == "real", folder)
        except BaseException:
            self.close()
            raise
        self.description = f"Stores: {first} and {second}, empty for each conversation."

    def _open_redis(self, url: str | None, real: bool) -> str:
        if url:
            import redis  # slow to import, and a diagnosis does without it

            from amnesia_check.stores.own_keys import OwnKeys

            with explained("LAB_REDIS_URL", url, ("redis", "rediss", "unix"), redis.RedisError):
                self.redis_url = self._use(OwnKeys(url))
            return "the lab's own keys at LAB_REDIS_URL"
        self.redis_url = _shared(RedisServer).new_url() if real else self._use(EmbeddedRedis())
        return "a throw-away Redis" if real else "fakeredis"

    def _open_database(self, url: str | None, real: bool, folder: Path) -> str:
        if not url and not real:
            self.database_url = f"sqlite:///{(folder / 'lab.db').as_posix()}"
            return "SQLite"
        import psycopg  # slow to import, and the default lab does without it

        from amnesia_check.stores.own_schema import OwnSchema

        if not url:
            self.database_url = self._use(OwnSchema(_shared(PostgresServer).url, folder))
            return "a throw-away PostgreSQL"
        with explained("LAB_DATABASE_URL", url, ("postgresql", "postgres"), psycopg.Error):
            self.database_url = self._use(OwnSchema(url, folder))
        return "the lab's own schema at LAB_DATABASE_URL"

    def _open_own_postgres(self) -> str:
        if not PostgresServer.available():
            raise LabError(
                "The bot needs PostgreSQL, whose programs (initdb and postgres) are not on the "
                "PATH. Install them with `apt install postgresql`, `brew install postgresql` or "
                "`conda install postgresql`, or give a test server as --database-url."
            )
        self.database_url = self._use(PostgresServer())
        return "a throw-away PostgreSQL"

    def _use(self, store: Any) -> str:
        self._opened.callback(store.close)
        return store.url

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@cache
def _shared(kind: type) -> Any:
    """One server of a kind for this process."""
    server = kind()
    atexit.register(server.close)
    return server
