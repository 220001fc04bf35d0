"""Fixtures for Redis, PostgreSQL and PgBouncer: one server a process, an empty database a test."""

import pytest

from amnesia_check.stores import PostgresServer, RedisServer
from pooler import PgBouncer


def start_or_skip(kind, **options):
    if not kind.available():
        pytest.skip(f"needs a real server: install {kind.package}")
    return kind(**options)


@pytest.fixture(scope="session")
def redis_server():
    with start_or_skip(RedisServer) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    with start_or_skip(PostgresServer) as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer_server(postgres_server):
    with start_or_skip(PgBouncer, postgres=postgres_server) as server:
        yield server


@pytest.fixture
def pgbouncer(pgbouncer_server):
    """As real_postgres, through a pooler in transaction mode."""
    return pgbouncer_server.new_url()


@pytest.fixture
def real_redis(redis_server):
    return redis_server.new_url()


@pytest.fixture
def real_postgres(postgres_server):
    return postgres_server.new_url()


def logged_in(url, user, password="word"):
    """The URL with this login in place of its own."""
    return f"{url.partition('//')[0]}//{user}:{password}@{url.rpartition('@')[2]}"
