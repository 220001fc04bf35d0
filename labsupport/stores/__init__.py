"""Scratch stores that outlive a bot, embedded or on real servers."""

from labsupport.stores.scratch import Stores
from labsupport.stores.servers import PostgresServer, RedisServer

__all__ = ["PostgresServer", "RedisServer", "Stores"]
