"""An empty Redis and an empty SQL database for one conversation."""

from pathlib import Path
from typing import Self

from labsupport.stores.embedded import EmbeddedRedis


class Stores:
    def __init__(self, folder: Path) -> None:
        self._redis = EmbeddedRedis()
        self.redis_url = self._redis.url
        self.database_url = f"sqlite:///{(folder / 'lab.db').as_posix()}"
        self.description = "Stores: fakeredis and SQLite, empty for each conversation."

    @classmethod
    def from_settings(cls, folder: Path) -> Self:
        return cls(folder)

    def close(self) -> None:
        self._redis.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
