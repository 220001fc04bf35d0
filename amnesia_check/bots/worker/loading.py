"""Import a bot, and the libraries that it will want."""

from __future__ import annotations

import gc
import importlib
import importlib.machinery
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


def _is_installed(name: str) -> bool:
    return name in sys.modules or importlib.util.find_spec(name) is not None


def load_module(source: str, project: list[str]) -> ModuleType:
    """Import a file, given by its absolute path, or a module, given by its name."""
    file = Path(source)
    # A project's modules come before libraries, as under `python bot.py`. But a bot that is
    # called redis.py must be able to import redis, so it also loads under a name of our own.
    shadows = file.is_absolute() and file.stem.isidentifier() and _is_installed(file.stem)
    at = len(sys.path) if shadows else 0
    sys.path[at:at] = project
    if not file.is_absolute():
        return importlib.import_module(source)
    sys.path.append(str(file.parent))
    loader = importlib.machinery.SourceFileLoader("the_bot", source)
    spec = importlib.util.spec_from_file_location(loader.name, source, loader=loader)
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module
