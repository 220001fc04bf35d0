"""Scratch stores that outlive a bot, embedded or on real servers."""

from amnesia_check.stores.scratch import Stores
from amnesia_check.stores.servers import PostgresServer, RedisServer

__all__ = ["PostgresServer", "RedisServer", "Stores"]
