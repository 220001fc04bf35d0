"""Scratch stores that outlive a bot."""

from labsupport.stores.scratch import Stores

__all__ = ["Stores"]
