"""Read a streamed reply part of the way and close it, as a customer's Stop button does."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Iterator
from typing import Any

from amnesia_check.bots.worker.reporting import text_of

# This counts rounds of the event loop and not seconds, so a busy machine gets as many.
CATCH_UP_ROUNDS = 60
_reading: set[asyncio.Task[Any]] = set()


def stop_reading(reply: Any, words: str) -> Any:
    """Gives the text that was shown, and whether it was cut off once it held `words`."""
    if inspect.isawaitable(reply) or inspect.isasyncgen(reply):
        return _until_hung_up(reply, words)
    if not isinstance(reply, Iterator):
        return text_of(reply), False
    shown = ""
    for piece in reply:
        shown += text_of(piece)
        if shown.strip() and words in shown:
            getattr(reply, "close", lambda: None)()
            return shown, True
    return shown, False


def hang_up() -> bool:
    """Stop reading now. False for a sync bot, which cannot hear of that before its next piece."""
    tasks = list(_reading)
    for task in tasks:
        task.get_loop().call_soon_threadsafe(task.cancel)
    return bool(tasks)


async def _until_hung_up(reply: Any, words: str) -> Any:
    task: Any = asyncio.current_task()
    _reading.add(task)
    try:
        return await _stop_async(reply, words)
    except asyncio.CancelledError:
        return "", True
    finally:
        _reading.discard(task)


async def _stop_async(reply: Any, words: str) -> Any:
    if inspect.isawaitable(reply):
        reply = await reply
    if not inspect.isasyncgen(reply):
        return stop_reading(reply, words)
    shown = ""
    async for piece in reply:
        shown += text_of(piece)
        if shown.strip() and words in shown:
            # Let the bot's tasks catch up with the model, as they do before a customer clicks.
            # Python 3.11 drops a cancellation that meets a task just as its next word arrives.
            for _ in range(CATCH_UP_ROUNDS):
                await asyncio.sleep(0.001)
            await reply.aclose()
            return shown, True
    return shown, False
