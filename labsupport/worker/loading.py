"""Import a bot, and the libraries that it will want."""

from __future__ import annotations

import gc
import importlib
import importlib.util
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType


def preload(imports: list[list[str]]) -> None:
    """Import libraries ahead of the bot. Each entry is a module and names to take from it."""
    gc.disable()  # collecting while importing takes a fifth of the time and frees nothing
    for module, *names in imports:
        # The bot's own import reports what is missing, with its line.
        with suppress(Exception):
            __import__(module, fromlist=names)
    gc.freeze()
    gc.enable()


def load_module(file: str) -> ModuleType:
    # Last on the path and under a name of our own, so that a `redis.py` can import redis.
    sys.path.append(str(Path(file).parent))
    spec = importlib.util.spec_from_file_location("the_bot", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
