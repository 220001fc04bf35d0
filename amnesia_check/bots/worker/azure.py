"""LangChain's Azure clients raise when OPENAI_API_BASE is set, and other bots need it."""

from __future__ import annotations

import os
import threading
from functools import cache, partial, wraps
from typing import Any

from amnesia_check.bots.worker.patching import after_import

_CLIENTS = {
    "chat_models": "AzureChatOpenAI",
    "embeddings": "AzureOpenAIEmbeddings",
    "llms": "AzureOpenAI",
}
_hiding = threading.RLock()


@cache
def hide_openai_address() -> None:
    """Hide the variable from each of these clients, for as long as it is being built."""
    for kind, client in _CLIENTS.items():
        after_import(f"langchain_openai.{kind}.azure", partial(_hide_from, client))


def _hide_from(name: str, module: Any) -> None:
    client = getattr(module, name)
    build = client.__init__

    @wraps(build)
    def build_without_it(*args: Any, **kwargs: Any) -> None:
        with _hiding:
            address = os.environ.pop("OPENAI_API_BASE", None)
            try:
                build(*args, **kwargs)
            finally:
                if address is not None:
                    os.environ["OPENAI_API_BASE"] = address

    client.__init__ = build_without_it
