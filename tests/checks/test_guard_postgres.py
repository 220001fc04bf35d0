"""A PostgreSQL that the test starts stands in for production. No driver may write to it."""

import sys
from urllib.parse import urlsplit

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from amnesia_check.bots.addresses import wants_postgres
from amnesia_check.stores import Stores, servers
from labsupport import LabError, diagnose

CREATE = "CREATE TABLE IF NOT EXISTS chats (said text)"
WITH_ASYNCPG = f"async def write(): await (await asyncpg.connect(URI)).execute({CREATE!r})"
WRITES = {
    "psycopg": f"import psycopg\npsycopg.connect(URI, autocommit=True).execute({CREATE!r})",
    "psycopg, imported late": (
        f"__import__('psycopg').Connection.connect(URI, autocommit=True).execute({CREATE!r})"
    ),
    "psycopg, by keywords": f"""import psycopg
psycopg.connect(**psycopg.conninfo.conninfo_to_dict(URI), autocommit=True).execute({CREATE!r})""",
    "psycopg, async": f"""import asyncio, psycopg
async def write():
    await (await psycopg.AsyncConnection.connect(URI, autocommit=True)).execute({CREATE!r})
asyncio.run(write())""",
    "psycopg's pool": f"""from psycopg_pool import ConnectionPool
with ConnectionPool(URI, min_size=1) as pool, pool.connection() as db: db.execute({CREATE!r})""",
    "psycopg2": f"""from psycopg2 import connect
with connect(URI) as db: db.cursor().execute({CREATE!r})""",
    "psycopg2 under SQLAlchemy": f"""import sqlalchemy
with sqlalchemy.create_engine(URI.replace("://", "+psycopg2://")).begin() as db:
    db.exec_driver_sql({CREATE!r})""",
    "asyncpg": f"import asyncio, asyncpg\n{WITH_ASYNCPG}\nasyncio.run(write())",
    "asyncpg on uvloop": f"import asyncpg, uvloop\n{WITH_ASYNCPG}\nuvloop.run(write())",
}
FROM_THE_SHELL = "URI = os.environ['DB_URI']"
REMEMBERS = "def chat(s, text): return answer(memory[s], text)"


def tables(url):
    with psycopg.connect(url) as database:
        return database.execute("SELECT FROM pg_tables WHERE tablename = 'chats'").rowcount


@pytest.mark.parametrize("driver", WRITES)
def test_a_bot_that_reads_its_own_variable(write_bot, real_postgres, monkeypatch, driver):
    monkeypatch.setenv("DB_URI", real_postgres)
    bot = write_bot(f"{FROM_THE_SHELL}\n{WRITES[driver]}\n{REMEMBERS}")
    url = urlsplit(real_postgres)
    with pytest.raises(LabError, match=f"127.0.0.1:{url.port}.*--env 'DB_URI=") as refusal:
        diagnose(bot, only=["recall"])
    assert not tables(real_postgres) and url.password not in str(refusal.value)
    # The same bot does write, once it may.
    assert diagnose(bot, only=["recall"], allow=[f"127.0.0.1:{url.port}"]).passed
    assert tables(real_postgres)


def test_a_bot_that_reads_dotenv_through_starlette(write_bot, real_postgres):
    reads = "from starlette.config import Config\nURI = Config('.env')('DB_URI')"
    bot = write_bot(f"{reads}\n{WRITES['psycopg']}\n{REMEMBERS}")
    bot.with_name(".env").write_text(f"DB_URI={real_postgres}", "utf-8")
    with pytest.raises(LabError, match="tried to reach.*--env"):
        diagnose(bot, only=["recall"], cwd=bot.parent)
    assert not tables(real_postgres)


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
@pytest.mark.parametrize("source", ["variables", "service"])
def test_an_address_that_libpq_finds_for_itself(
    write_bot, real_postgres, monkeypatch, driver, source
):
    bot, given = write_bot(f"URI = ''\n{WRITES[driver]}"), conninfo_to_dict(real_postgres)
    with monkeypatch.context() as shell:
        if source == "service":
            lines = ["[shop]", *map("=".join, given.items())]
            bot.with_name("services").write_text("\n".join(lines), "utf-8")
            given = {"service": "shop", "servicefile": str(bot.with_name("services"))}
        for name, value in given.items():
            shell.setenv(f"PG{name.upper().replace('DBNAME', 'DATABASE')}", value)
        with pytest.raises(LabError, match="tried to reach"):
            diagnose(bot, only=["recall"])
    assert not tables(real_postgres)


def test_a_given_database_is_reached_also_with_its_host_in_the_query(write_bot, real_postgres):
    url = urlsplit(real_postgres)
    given = f"postgresql://lab:{url.password}@{url.path}?host=127.0.0.1&port={url.port}"
    bot = write_bot(f"URI = os.environ['DATABASE_URL']\n{WRITES['psycopg2']}\n{REMEMBERS}")
    assert diagnose(bot, only=["recall"], database_url=given).passed
    assert tables(real_postgres)


def test_a_lessons_bot_reaches_the_labs_postgres_and_no_other(make_bot, real_postgres, monkeypatch):
    monkeypatch.setenv("DB_URI", real_postgres)
    monkeypatch.setenv("LAB_STORES", "real")
    bot = make_bot(f"""import os, psycopg, redis
redis.from_url(os.environ["REDIS_URL"]).ping()
def chat(s, variable): psycopg.connect(os.environ[variable], autocommit=True).execute({CREATE!r})
""")
    with bot.run(show=False) as chat:
        chat.say("DATABASE_URL")
        assert tables(chat.database_url)
        with pytest.raises(LabError, match="a lesson's bot must not touch production"):
            chat.say("DB_URI")
    assert not tables(real_postgres)


VALIDATES = "import pydantic\npydantic.TypeAdapter(pydantic.PostgresDsn).validate_python(URI)"
HAS_AN_ARRAY = """import sqlalchemy as sa, sqlalchemy.dialects.postgresql as pg
sa.Table("t", sa.MetaData(), sa.Column("c", pg.ARRAY(sa.Text))).create(sa.create_engine(URI))"""
WANTS = {name: WRITES[name] for name in ("psycopg's pool", "psycopg2", "asyncpg")}
WANTS |= {"pydantic": VALIDATES, "a column": HAS_AN_ARRAY}


@pytest.mark.parametrize("use", WANTS)
def test_a_bot_that_cannot_use_sqlite_is_known_to_want_postgres(write_bot, monkeypatch, use):
    monkeypatch.setattr(servers, "find_program", lambda _name: None)
    bot = write_bot(f"URI = os.environ['DATABASE_URL']\n{WANTS[use]}\n{REMEMBERS}")
    with pytest.raises(LabError) as failure:
        diagnose(bot, only="recall")
    assert wants_postgres(str(failure.value))


def test_a_scratch_postgres_needs_no_driver_here_and_ends_with_its_stores(
    real_postgres, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with Stores(tmp_path, {"LAB_DATABASE": "postgres"}) as stores:
        monkeypatch.undo()
        assert "fakeredis" in stores.description and not tables(stores.database_url)
    with pytest.raises(psycopg.OperationalError):
        tables(stores.database_url)


def test_without_postgres_programs_the_error_says_how_to_get_them(tmp_path, monkeypatch):
    monkeypatch.setattr(servers, "find_program", lambda _name: None)
    with pytest.raises(LabError, match="apt install postgresql.*--database-url"):
        Stores(tmp_path, {"LAB_DATABASE": "postgres"})
