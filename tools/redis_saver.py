"""The real Redis savers on fakeredis, which has the JSON commands and no search index."""

from typing import Any

# fakeredis looks for jsonpath-ng as it is imported, so these need a process of their own.
PINS = (
    "langgraph-checkpoint-redis==0.5.2",
    "redisvl==0.30.0",
    "python-ulid==4.2.0",
    "jsonpath-ng==1.18.0",
    "ml-dtypes==0.7.0",
)


def redis_saver(kind: str, url: str, **options: Any) -> Any:
    import redis
    from langgraph.checkpoint import redis as savers  # type: ignore[attr-defined]

    saver = getattr(savers, kind)(redis_client=redis.from_url(url), **options)
    saver.cluster_mode = False  # this and the registry are what setup() makes, beside the index
    saver._key_registry = savers.SyncCheckpointKeyRegistry(saver._redis)
    return saver
