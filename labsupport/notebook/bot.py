"""A `%%bot` cell: a program in a file."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from amnesia_check.bots import BotError, BotProcess, Call, Spares, library_imports
from amnesia_check.bots.addresses import addresses_in
from amnesia_check.bots.worker.reporting import describe
from amnesia_check.errors import LabError
from amnesia_check.model.refusals import Rules
from amnesia_check.panes import drawing
from amnesia_check.panes.views import check_view
from labsupport.notebook import old_results
from labsupport.notebook.chat import Chat
from labsupport.notebook.folder import lab_folder

START_TIMEOUT = 60.0  # for the bot's own lines, once its libraries are imported
_THE_LABS_OWN = "OPENAI_BASE_URL", "REDIS_URL", "DATABASE_URL"


@dataclass(frozen=True)
class Bot:
    file: Path
    spares: Spares
    rules: Rules = field(default_factory=Rules)

    def __fspath__(self) -> str:
        return str(self.file)

    def __repr__(self) -> str:
        return f"<bot {self.file.stem}>"

    @property
    def source(self) -> str:
        return self.file.read_text(encoding="utf-8")

    @property
    def path(self) -> list[Path]:
        return [lab_folder() / "snippets"]

    @contextmanager
    def run(
        self, show: bool | str = True, view: str | None = None, **settings: object
    ) -> Iterator[Chat]:
        """A conversation from nothing, with `settings` as environment variables.

        At its end it shows the panes of every session, or of the one that `show` names.
        """
        check_view(view)
        with closing(self.chat(settings)) as chat:
            yield chat
            for session in chat.sessions:
                chat.look(session)
        if show:
            shown = [show] if isinstance(show, str) else chat.sessions
            old_results.show(
                drawing.conversation(chat.transcript, shown, view=view), self.file.stem
            )

    def chat(self, settings: Mapping[str, object]) -> Chat:
        return Chat(partial(self.start, named=[*settings]), settings, self.rules)

    def check_syntax(self) -> None:
        try:
            compile(self.source, self.file, "exec", dont_inherit=True)
        except SyntaxError as error:
            raise BotError(describe(error, [])) from None

    def warm(self, count: int = 1) -> list[Call]:
        return self.spares.warm(library_imports(self.file, self.path), count)

    def start(
        self, folder: Path, environment: Mapping[str, str], named: Iterable[str] = ()
    ) -> BotProcess:
        """Load the bot into a process that has never held one.

        It may reach the lab's model and stores, and the addresses in the `named` settings.
        """
        imports = library_imports(self.file, self.path)
        urls = (environment[name] for name in (*_THE_LABS_OWN, *named))
        allowed = [address for url in urls for address in addresses_in(url)]
        if embeddings := environment.get("LAB_EMBEDDINGS"):
            environment = {**environment, **_downloaded(embeddings, *self.path)}
        how = self.file, folder, environment, self.path, START_TIMEOUT
        try:
            return self.spares.start(imports, lambda new: new.load(*how, allowed=allowed))
        finally:
            self.spares.warm(imports)


@cache
def _downloaded(embeddings: str, snippets: Path) -> dict[str, str]:
    """Fetch the local embedding model for bots, which may not. They report what went wrong."""
    usual = os.path.join(tempfile.gettempdir(), "fastembed_cache")
    place = {"FASTEMBED_CACHE_PATH": os.environ.get("FASTEMBED_CACHE_PATH", usual)}
    fetch = [sys.executable, "-c", "import embedding_model; embedding_model.embeddings()"]
    environment = os.environ | place | {"LAB_EMBEDDINGS": embeddings}
    subprocess.run(fetch, cwd=snippets, env=environment, capture_output=True)
    return place | {"HF_HUB_OFFLINE": "1"}


def require_bot(bot: object) -> None:
    if not isinstance(bot, Bot):
        raise LabError(f"This takes the name of a %%bot cell, not a {type(bot).__name__}.")
