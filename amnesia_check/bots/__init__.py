"""A bot in a process of its own, which can really be killed."""

from amnesia_check.bots.process import BotError, BotProcess, BotRaised, BotTimeout, Call
from amnesia_check.bots.spares import Spares, library_imports

__all__ = ["BotError", "BotProcess", "BotRaised", "BotTimeout", "Call", "Spares", "library_imports"]
