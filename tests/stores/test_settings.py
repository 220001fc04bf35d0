import socket
import traceback
from urllib.parse import urlsplit

import psycopg
import pytest
import redis
import sqlalchemy

from amnesia_check.errors import LabError
from amnesia_check.stores import RedisServer, Stores
from real_servers import start_or_skip


def test_the_default_is_embedded(tmp_path):
    with Stores(tmp_path, {}) as stores:
        assert stores.description.startswith("Stores: fakeredis and SQLite")
        assert stores.database_url.startswith("sqlite:///")
        assert redis.Redis.from_url(stores.redis_url).keys() == []


@pytest.mark.parametrize("protocol", [2, 3])
def test_the_users_keys_are_neither_seen_nor_touched(real_redis, tmp_path, protocol):
    theirs = redis.Redis.from_url(real_redis)
    theirs.rpush("message_store:ana", "theirs")
    with Stores(tmp_path, {"LAB_REDIS_URL": real_redis}) as stores:
        ours = redis.Redis.from_url(stores.redis_url, protocol=protocol)
        assert ours.keys() == list(ours.scan_iter()) == []
        assert ours.delete("other", "message_store:ana") == 0
        with ours.lock("lock", timeout=60):
            ours.pipeline().rpush("message_store:ana", "我").expire(
                "message_store:ana", 99
            ).execute()
        assert ours.lrange("message_store:ana", 0, -1) == ["我".encode()]
        assert ours.keys() == list(ours.scan_iter("message_*")) == [b"message_store:ana"]
        for command in ["FLUSHDB", "FLUSHALL", "RANDOMKEY", "SELECT 1", "MOVE a 1", "SCRIPT FLUSH"]:
            with pytest.raises(redis.ResponseError, match="keeps to its own keys"):
                ours.execute_command(*command.split())
        theirs.set("written meanwhile", 1)
    assert sorted(theirs.keys()) == [b"message_store:ana", b"written meanwhile"]
    assert theirs.lrange("message_store:ana", 0, -1) == [b"theirs"]
    assert theirs.ttl("message_store:ana") == -1


def test_a_redis_password_is_used_and_not_passed_on(tmp_path):
    with start_or_skip(RedisServer) as server:
        redis.Redis.from_url(server.url).config_set("requirepass", "s3cret")
        url = f"redis://:s3cret@127.0.0.1:{server.port}/0"
        with Stores(tmp_path, {"LAB_REDIS_URL": url}) as stores:
            assert redis.Redis.from_url(stores.redis_url).incr("count") == 1
            assert "s3cret" not in stores.redis_url + stores.description


def test_the_users_tables_are_neither_seen_nor_touched(real_postgres, tmp_path):
    with psycopg.connect(real_postgres, autocommit=True) as theirs:
        theirs.execute("CREATE TABLE message_store AS SELECT 'theirs' AS message")
        url = real_postgres.replace("postgresql:", "postgresql+psycopg:") + "?sslmode=disable"
        with Stores(tmp_path, {"LAB_DATABASE_URL": url}) as stores:
            assert urlsplit(url).password not in stores.database_url + stores.description
            with psycopg.connect(stores.database_url) as ours:
                ours.execute("DROP TABLE IF EXISTS message_store")
                ours.execute("CREATE TABLE ours (id int)")
            engine = sqlalchemy.create_engine(stores.database_url)
            assert sqlalchemy.inspect(engine).get_table_names() == ["ours"]
            engine.dispose()
        assert theirs.execute("SELECT * FROM message_store").fetchall() == [("theirs",)]
        assert not theirs.execute("SELECT 1 FROM pg_namespace WHERE nspname ~ 'amnesia'").fetchall()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "setting, scheme", [("LAB_REDIS_URL", "redis"), ("LAB_DATABASE_URL", "postgresql")]
)
@pytest.mark.parametrize(
    "form",
    [
        "{scheme}://ana:s3cret@{place}/0",
        "{scheme}://ana:s3cret%zz@{place}/0",
        "{scheme}://ana:a@s3cret@{place}/0",
        "{scheme}://ana:s3cret/a@{place}/0",
        "{scheme}://{place}/0?password=s3cret&nonsense=1",
        "mysql://ana:s3cret@{place}/0",
    ],
)
def test_a_bad_url_is_explained_without_its_password(setting, scheme, form, tmp_path):
    with socket.socket() as deaf:  # ours, and it accepts nothing
        deaf.bind(("127.0.0.1", 0))
        url = form.format(scheme=scheme, place=f"127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(LabError, match=setting) as caught:
            Stores(tmp_path, {setting: url})
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))


def test_an_unknown_kind_is_refused(tmp_path):
    with pytest.raises(LabError, match="embedded or real, not 'yes'"):
        Stores(tmp_path, {"LAB_STORES": "yes"})
