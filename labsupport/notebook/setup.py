"""The first cell of every lesson."""

import atexit
import keyword
import os
import sys
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from IPython.core.getipython import get_ipython

from amnesia_check import tokens
from amnesia_check.bots import Spares
from amnesia_check.bots.worker import azure
from amnesia_check.deprecations import hide_legacy_notices
from amnesia_check.environment import LESSON_MODEL, bot_environment
from amnesia_check.errors import LabError
from amnesia_check.model import Endpoint, Prompt, Reply
from amnesia_check.model.forwarding import chosen_model
from amnesia_check.model.refusals import Rules
from amnesia_check.scratch_folder import scratch_folder
from amnesia_check.stores import Stores
from labsupport.notebook import cell_advice, old_results
from labsupport.notebook.bot import Bot
from labsupport.notebook.folder import lab_folder


class _Kernel:
    """What lasts as long as the kernel, so that running the first cell again breaks no object."""

    def __init__(self) -> None:
        cleanup = ExitStack()
        atexit.register(cleanup.close)
        self.folder = cleanup.enter_context(scratch_folder())
        self.rules = Rules()
        self.endpoint = cleanup.enter_context(Endpoint(self._respond))
        self.stores = cleanup.enter_context(ExitStack())
        self.spares = Spares()
        cleanup.callback(self.spares.close)

    def _respond(self, prompt: Prompt) -> Reply:
        if refusal := self.rules.refusal(prompt):
            raise refusal
        return chosen_model().respond(prompt)

    def save_bot(self, line: str, cell: str) -> None:
        """%%bot NAME: save this cell as a program, and call it NAME."""
        name = line.strip()
        if not name.isidentifier() or keyword.iskeyword(name):
            raise LabError(f"%%bot takes one Python name, as in `%%bot support`, not {name!r}.")
        bot = Bot(self.folder / f"{name}.py", self.spares, self.rules)
        if bot.file.exists() and bot.source.strip() != cell.strip():
            old_results.bot_changed(name)
        # The blank line stands for the %%bot line, so that an error names the cell's own line.
        bot.file.write_text(f"\n{cell}", encoding="utf-8")
        if shell := get_ipython():
            shell.user_ns[name] = bot
        bot.check_syntax()
        bot.warm()


_kernel = cache(_Kernel)


def setup(*, paired_tools: bool = False, context_tokens: int | None = None) -> Endpoint:
    """Point this kernel at the lab's model and at empty stores. Returns the model's record.

    The keywords make the model refuse, as providers do, a tool call or a result that stands alone,
    and a prompt that is longer than its context.
    """
    if context_tokens is not None and not (isinstance(context_tokens, int) and context_tokens > 0):
        raise LabError(f"context_tokens takes a whole number above 0, not {context_tokens!r}.")
    model, kernel = chosen_model(), _kernel()
    kernel.rules = Rules(paired_tools, context_tokens)
    kernel.endpoint.forget()
    kernel.stores.close()
    folder = Path(tempfile.mkdtemp(dir=kernel.folder))
    stores = kernel.stores.enter_context(Stores(folder, os.environ))
    _replace_environment(
        bot_environment(kernel.endpoint.url, stores.redis_url, stores.database_url) | LESSON_MODEL
    )
    os.environ["LAB_SCRATCH"] = str(kernel.folder)
    tokens.register()
    azure.hide_openai_address()
    hide_legacy_notices()
    if (snippets := str(lab_folder() / "snippets")) not in sys.path:
        sys.path.append(snippets)
    if (shell := get_ipython()) and shell.extension_manager:
        shell.register_magic_function(kernel.save_bot, "cell", "bot")
        shell.extension_manager.load_extension(cell_advice.__name__)
        shell.events.register("post_run_cell", old_results.look_at_files)
    print(f"Model: {model.description}.{kernel.rules.description}\n{stores.description}")
    return kernel.endpoint


def _replace_environment(wanted: dict[str, str]) -> None:
    for name in os.environ.keys() - wanted.keys():
        if not name.startswith("LAB_"):
            del os.environ[name]
    os.environ.update(wanted)
