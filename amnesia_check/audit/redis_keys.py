"""Requests to Redis that are small enough for a nearly full server."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

# Redis counts a reply against `maxmemory` until it is sent, and evicts keys to make room for it.
REQUEST_BYTES = 64 * 1024
PAGE = 250  # keys, where each reply is short


def each(client: Any, command: str, keys: Sequence[Any], *arguments: object) -> list[Any]:
    replies = []
    for start in range(0, len(keys), PAGE):
        pipeline = client.pipeline(transaction=False)
        for key in keys[start : start + PAGE]:
            pipeline.execute_command(command, key, *arguments)
        replies += pipeline.execute()
    return replies


def batches(client: Any, keys: list[bytes]) -> Iterator[tuple[list[bytes], bool]]:
    """Groups of keys, and whether their values fit one request. If not, the group is one key."""
    pipeline = client.pipeline(transaction=False)
    for key in keys:
        pipeline.memory_usage(key, samples=0)
    batch, total = list[bytes](), 0
    # A server may lack the command or refuse it. Each value then counts as large.
    for key, size in zip(keys, pipeline.execute(raise_on_error=False), strict=True):
        if isinstance(size, Exception):
            size.__traceback__ = None  # a cycle, which would hold the pipeline's memory
        is_small = isinstance(size, int) and size <= REQUEST_BYTES
        if batch and (not is_small or total + size > REQUEST_BYTES):
            yield batch, True
            batch, total = [], 0
        if is_small:
            batch.append(key)
            total += size
        else:
            yield [key], False
    yield from [(batch, True)] if batch else []


def documents(client: Any, keys: Iterable[bytes]) -> Iterator[bytes | None]:
    for batch, _ in batches(client, list(keys)):
        yield from each(client, "JSON.GET", batch, ".")
