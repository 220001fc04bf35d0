"""What the user asked for, checked before anything starts."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from amnesia_check import postgres_urls
from amnesia_check.bots.worker.drivers import postgres_addresses
from amnesia_check.checks.table import EVERY_CHECK, SEQUENCES
from amnesia_check.engine.named_tools import NamedTools
from amnesia_check.engine.steps import Step
from amnesia_check.errors import LabError
from amnesia_check.server_urls import explained

TURNS = 30
MOST_TURNS = 1000
TIMEOUT = 60.0
CONTEXT_TOKENS = 128_000
LEAST_CONTEXT, MOST_CONTEXT = 500, 2_000_000
_USUAL_PORTS = {"redis": 6379, "rediss": 6379, "postgres": 5432, "postgresql": 5432, "mysql": 3306}
Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Plan:
    bot: Location
    checks: tuple[str, ...] = EVERY_CHECK
    turns: int = TURNS
    timeout: float = TIMEOUT
    python: Location | None = None
    cwd: Location | None = None
    redis_url: str | None = None
    database_url: str | None = None
    allow: Sequence[str] = ()
    tools: NamedTools = field(default_factory=dict)
    context_tokens: int = CONTEXT_TOKENS
    hosted: bool = False
    context: Mapping[str, Any] = field(default_factory=dict)
    requests: Mapping[str, Any] = field(default_factory=dict)  # to an app, by the worker's `act`
    forget: str = ""  # the message that deletes a session, or the request as it was written
    explore: float = 0
    seed: int = 0
    replay: Sequence[Sequence[Step]] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    path: Sequence[Path] = ()  # for a lesson's bot, in place of the folders of a project
    further_processes: int = 0  # that the caller will need after the checks
    is_exercise: bool = False  # its options are fixed, so a verdict gives no advice on them

    def __post_init__(self) -> None:
        if not isinstance(self.turns, int) or not 1 <= self.turns <= MOST_TURNS:
            raise LabError(f"--turns takes a number from 1 to {MOST_TURNS}, not {self.turns!r}.")
        if not 0 < self.timeout <= 86_400:
            raise LabError(f"--timeout takes seconds, above 0 and up to a day, not {self.timeout}.")
        if self.context_tokens not in range(LEAST_CONTEXT, MOST_CONTEXT + 1):
            raise LabError(
                f"--context-tokens takes a number from {LEAST_CONTEXT} to {MOST_CONTEXT}, not "
                f"{self.context_tokens!r}."
            )
        if not 0 <= self.explore <= 86_400:
            raise LabError(f"--explore takes seconds, up to a day, not {self.explore}.")
        if not isinstance(self.seed, int):
            raise LabError(f"--seed takes a whole number, not {self.seed!r}.")
        if (self.explore or self.seed or self.replay) and SEQUENCES not in self.checks:
            raise LabError("--explore, --seed and --replay are for `sequences`, which is left out.")
        if self.replay and (self.explore or self.checks != (SEQUENCES,)):
            raise LabError("--replay plays its file alone. Leave out --only and --explore.")
        if self.cwd and not os.path.isdir(os.path.expanduser(self.cwd)):
            raise LabError(f"--cwd: no such folder: {self.cwd}")

    def interpreter(self) -> str:
        found = shutil.which(os.path.expanduser(self.python or sys.executable))
        if not found:
            raise LabError(f"--python: {self.python} is not a program. Try .venv/bin/python.")
        return os.path.abspath(found)  # not resolved: the link is what selects an environment

    def allowed(self) -> list[tuple[str, int]]:
        given = [self.allow] if isinstance(self.allow, str) else self.allow
        urls = {"--redis-url": self.redis_url, "--database-url": self.database_url}
        on_postgres = []
        if postgres_urls.is_postgres(url := self.database_url or ""):
            del urls["--database-url"]
            with explained("--database-url", url, ("postgresql", "dsn")):
                on_postgres = postgres_addresses(postgres_urls.parameters(url))
        return [
            *(address_of(item if item[:1] == "/" else f"//{item}", "--allow") for item in given),
            *(address_of(url, option) for option, url in urls.items() if url),
            *on_postgres,
        ]


def address_of(url: str, option: str = "A store") -> tuple[str, int]:
    """Host and port, or a file's path and 0. An error never repeats the URL: it has a password."""
    try:
        parts = urlsplit(url)
        if parts.scheme or option == "--allow":
            if not parts.hostname and parts.path:
                return parts.path, 0
            port = parts.port or _USUAL_PORTS.get(parts.scheme.partition("+")[0])
            if parts.hostname and (port or parts.scheme):
                return parts.hostname, port or 0
    except ValueError:
        pass
    form = "HOST:PORT" if option == "--allow" else "a URL: SCHEME://HOST:PORT/DATABASE"
    raise LabError(f"{option} takes {form}.")
