"""Use a blocking lock or session from async code, without holding up the event loop.

    from in_thread import in_thread
    import asyncio, threading

    async def turn(lock):
        async with in_thread(lock):
            print("This turn holds the lock.")

    asyncio.run(turn(threading.Lock()))

Each turn uses one thread while it waits or runs.

Needs: nothing but Python
"""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from typing import TypeVar

T = TypeVar("T")


@asynccontextmanager
async def in_thread(manager: AbstractContextManager[T]) -> AsyncIterator[T]:
    """Enter and leave `manager` off the event loop. The block itself runs on the loop."""
    # A thread of its own: in a shared pool, turns that wait would starve the one they wait for.
    thread, stack = ThreadPoolExecutor(max_workers=1), ExitStack()
    try:
        yield await asyncio.wrap_future(thread.submit(stack.enter_context, manager))
    except BaseException as error:
        # Queued behind the entry, so a lock that is won after a cancellation is still let go.
        left = thread.submit(stack.__exit__, type(error), error, error.__traceback__)
        if not isinstance(error, asyncio.CancelledError):
            await asyncio.shield(asyncio.wrap_future(left))
        raise
    else:
        await asyncio.shield(asyncio.wrap_future(thread.submit(stack.close)))
    finally:
        thread.shutdown(wait=False)
