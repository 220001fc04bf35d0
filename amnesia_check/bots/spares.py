"""Processes started ahead. A spare imports libraries and never a bot, so no state carries over."""

import ast
import re
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from amnesia_check.bots.process import BotProcess, Call

# Slow to import, and known to do nothing else when imported.
_LIBRARY = re.compile(
    r"(langchain\w*|langgraph|openai|anthropic|groq|google\.genai|boto3"
    r"|redis|sqlalchemy|psycopg\w*|fastapi|filelock|aiosqlite)(\.|$)"
)
# Importing ollama builds a client, before a spare knows the address of the lab's model.
_INSTEAD = {"langchain_ollama": ["langchain_core.language_models.chat_models"]}
# What a client imports only when it is first used, which a restart would wait for.
_IMPORTED_LATE = {
    "openai": [["openai.resources.chat", "Chat"], ["httpcore2"]],
    "anthropic": [["anthropic.resources.messages"], ["httpcore2"]],
    "groq": [["groq.resources.chat"]],
}
# init_chat_model("anthropic:...") imports the client that it names.
_NAMED_CLIENT = re.compile(
    rb"""["'](?:azure_)?(openai|anthropic|google_genai|groq|mistralai)[:/]"""
)
IDLE_SECONDS = 120.0  # an unused spare then gives its memory back


def library_imports(file: Path, path: Sequence[Path] = ()) -> list[list[str]]:
    """The libraries that a file and its neighbours import, each as [module, *names]."""
    found, files = [], [file]
    for source in files:
        try:
            tree = ast.parse(code := source.read_bytes())
        except (OSError, SyntaxError, ValueError):
            continue  # loading the bot reports this
        imports = [[f"langchain_{name.decode()}"] for name in _NAMED_CLIENT.findall(code)]
        for node in tree.body:
            if isinstance(node, ast.Import):
                imports += [[alias.name] for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                imports.append([node.module, *(alias.name for alias in node.names)])
        for entry in imports:
            neighbours = [folder / f"{entry[0]}.py" for folder in (file.parent, *path)]
            files += [near for near in neighbours if near.is_file() and near not in files]
            if _LIBRARY.match(entry[0]):
                found.append(_INSTEAD.get(entry[0].partition(".")[0], entry))
    modules = " ".join(module for module, *_ in found)
    return found + [
        each for name, late in _IMPORTED_LATE.items() if name in modules for each in late
    ]


class Spares:
    def __init__(self, python: str = sys.executable) -> None:
        self._python = python
        self._waiting: list[BotProcess] = []
        self._lock = threading.Lock()
        self._expiry: threading.Timer | None = None

    def warm(self, imports: list[list[str]], count: int = 1) -> list[Call]:
        """Have `count` spares import these libraries. The calls end when they are ready."""
        with self._lock:
            self._waiting = [spare for spare in self._waiting if spare.alive]
            self._waiting += [BotProcess(self._python) for _ in range(count - len(self._waiting))]
            if self._expiry:
                self._expiry.cancel()
            self._expiry = threading.Timer(IDLE_SECONDS, self.close)
            self._expiry.daemon = True
            self._expiry.start()
            return [spare.send("preload", imports) for spare in self._waiting[:count]]

    def take(self) -> BotProcess:
        """A process that has never held a bot: the oldest spare, or a new one."""
        with self._lock:
            self._waiting = [spare for spare in self._waiting if spare.alive]
            return self._waiting.pop(0) if self._waiting else BotProcess(self._python)

    def start(self, imports: list[list[str]], load: Callable[[BotProcess], None]) -> BotProcess:
        """Take a process, have it import these libraries, and `load` a bot into it."""
        process = self.take()
        try:
            process.preload(imports)
            load(process)
        except BaseException:
            process.kill()
            raise
        return process

    def close(self) -> None:
        with self._lock:
            while self._waiting:
                self._waiting.pop().kill()
