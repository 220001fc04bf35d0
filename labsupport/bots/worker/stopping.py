"""Read a streamed reply part of the way and close it, as a customer's Stop button does."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any

from labsupport.bots.worker.reporting import text_of


def stop_reading(reply: Any, words: str) -> Any:
    """Gives the text that was shown, and whether it was cut off once it held `words`."""
    if inspect.isawaitable(reply) or inspect.isasyncgen(reply):
        return _stop_async(reply, words)
    if not isinstance(reply, Iterator):
        return text_of(reply), False
    shown = ""
    for piece in reply:
        shown += text_of(piece)
        if shown.strip() and words in shown:
            getattr(reply, "close", lambda: None)()
            return shown, True
    return shown, False


async def _stop_async(reply: Any, words: str) -> Any:
    if inspect.isawaitable(reply):
        reply = await reply
    if not inspect.isasyncgen(reply):
        return stop_reading(reply, words)
    shown = ""
    async for piece in reply:
        shown += text_of(piece)
        if shown.strip() and words in shown:
            await reply.aclose()
            return shown, True
    return shown, False
