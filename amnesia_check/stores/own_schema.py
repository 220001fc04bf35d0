"""A schema of the lab's own in a PostgreSQL database that may hold other people's tables."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlencode, urlsplit

import psycopg
from psycopg.conninfo import conninfo_to_dict


class OwnSchema:
    """`url` sees this schema alone, and names a file in place of the password."""

    def __init__(self, url: str, folder: Path) -> None:
        parts = urlsplit(url)
        self._server_url = "postgresql:" + url.partition(":")[2]  # less SQLAlchemy's driver name
        self._name = f"amnesia_lab_{secrets.token_hex(6)}"
        self._run(f"CREATE SCHEMA {self._name}")
        given = {name: str(value) for name, value in conninfo_to_dict(self._server_url).items()}
        query = {k: v for k, v in given.items() if f"&{k}=" in f"&{parts.query}"}
        query["options"] = f"{given.get('options', '')} -csearch_path={self._name}".strip()
        self._password_file = None
        if password := given.get("password"):
            handle, self._password_file = tempfile.mkstemp(prefix=".pgpass-", dir=folder)
            with os.fdopen(handle, "w", encoding="utf-8") as file:
                file.write("*:*:*:*:" + password.replace("\\", "\\\\").replace(":", "\\:"))
            query["passfile"] = self._password_file
        query.pop("password", None)
        place = (f"{parts.username}@" if parts.username else "") + parts.netloc.rpartition("@")[2]
        self.url = f"postgresql://{place}{parts.path}?{urlencode(query, quote_via=quote)}"

    def _run(self, statement: str) -> None:
        with psycopg.connect(self._server_url, autocommit=True, connect_timeout=10) as connection:
            connection.execute("SET lock_timeout = '5s'")
            connection.execute(statement)

    def close(self) -> None:
        if self._password_file:
            Path(self._password_file).unlink(missing_ok=True)
        with suppress(psycopg.OperationalError):  # the server may be gone
            self._run(f"DROP SCHEMA IF EXISTS {self._name} CASCADE")
