"""DATABASE_URL, as people write it for SQLAlchemy, libpq and asyncpg."""

import psycopg
import pytest
import sqlalchemy

from database import connect, execute
from turn_lock import turn_lock


@pytest.fixture
def read_at(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def read(url, query="SELECT text FROM said"):
        monkeypatch.setenv("DATABASE_URL", url)
        with connect() as connection:
            return execute(connection, query)

    return read


@pytest.mark.parametrize(
    "url",
    [
        "sqlite:///caf%C3%A9.db",
        "sqlite:///café and tea.db",
        "sqlite:///file:x.db?uri=true",
        "sqlite:///file:caf%C3%A9.db?mode=rwc&uri=true",
        "sqlite+pysqlite:///x.db?timeout=5",
        "sqlite:///100%25.db",
        "sqlite:///no#1.db",
    ],
)
def test_a_sqlite_url_opens_the_file_that_sqlalchemy_wrote(url, read_at, tmp_path):
    engine = sqlalchemy.create_engine(url)
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE said AS SELECT 'one' AS text")
    engine.dispose()
    assert read_at(url) == [("one",)] and len(list(tmp_path.iterdir())) == 1


def test_a_file_that_the_first_release_named_literally_is_still_found(read_at, tmp_path):
    read_at("sqlite:///old.db", "CREATE TABLE said AS SELECT 'one' AS text")
    (tmp_path / "old.db").rename(tmp_path / "caf%C3%A9.db")
    assert read_at("sqlite:///caf%C3%A9.db") == [("one",)]
    (tmp_path / "café.db").touch()
    with pytest.raises(ValueError, match="could mean"):
        read_at("sqlite:///caf%C3%A9.db")


def test_the_ssl_option_of_asyncpg_is_obeyed(read_at, real_postgres):
    url = real_postgres.replace("postgresql://", "postgresql+asyncpg://")
    assert read_at(f"{url}?ssl=prefer", "SELECT 1") == [(1,)]
    with pytest.raises(psycopg.OperationalError, match="SSL was required"):  # the server has none
        read_at(f"{url}?ssl=require", "SELECT 1")


@pytest.mark.parametrize("url", ["sqlite://", "sqlite:///:memory:", "mysql://ana:s3cret@db/shop"])
def test_a_database_that_would_forget_or_is_unknown_is_refused(url, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", url)
    with pytest.raises(ValueError, match="DATABASE_URL must be") as caught, turn_lock("ana"):
        pass
    assert "s3cret" not in str(caught.value)
