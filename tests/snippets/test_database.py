"""DATABASE_URL, as people write it for SQLAlchemy, libpq and asyncpg."""

import shutil
import subprocess
import sys

import psycopg
import pytest
import sqlalchemy

import database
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


@pytest.fixture
def visit_from(tmp_path, monkeypatch):
    """visit_from(folder) adds a row in a process with no DATABASE_URL, and counts the rows."""
    (code := tmp_path / "code").mkdir()
    shutil.copy(database.__file__, code)
    monkeypatch.setenv("PYTHONPATH", str(code))
    monkeypatch.delenv("DATABASE_URL", raising=False)
    program = """from database import connect, execute
with connect() as db:
    execute(db, "CREATE TABLE IF NOT EXISTS visits (n)")
    execute(db, "INSERT INTO visits VALUES (1)")
    print(len(execute(db, "SELECT * FROM visits")))"""

    def visit(name):
        (folder := tmp_path / name).mkdir(exist_ok=True)
        run = subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True)
        return (run.stdout + run.stderr).decode().splitlines()[-1]

    return visit


def test_a_process_in_another_folder_opens_the_same_database(visit_from, tmp_path):
    assert [visit_from(name) for name in ("shop", "cron", "shop")] == ["1", "2", "3"]
    assert list((tmp_path / "cron").iterdir()) == []
    (tmp_path / "shop/memory.db").unlink()
    assert [visit_from(name) for name in ("cron", "shop")] == ["1", "2"]


def test_the_file_of_an_earlier_release_goes_on_and_a_second_one_is_named(
    visit_from, tmp_path, monkeypatch
):
    with monkeypatch.context() as earlier:
        earlier.setenv("DATABASE_URL", "sqlite:///memory.db")
        visit_from("shop"), visit_from("stray")
    assert [visit_from(name) for name in ("shop", "cron")] == ["2", "3"]
    assert "Name one in DATABASE_URL" in visit_from("stray")


def test_no_file_is_made_whose_place_cannot_be_noted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DATABASE_URL", raising=False)
    monkeypatch.setattr(database, "NOTE", tmp_path / "no such folder" / "note", raising=False)
    with pytest.raises(ValueError, match="Set DATABASE_URL"):
        database.database_url()
    (tmp_path / "memory.db").touch()
    assert database.sqlite_path() == str(tmp_path / "memory.db")


def test_a_relative_path_says_when_it_starts_an_empty_database(read_at, tmp_path, caplog):
    for _ in range(2):
        read_at("sqlite:///shop.db", "SELECT 1")
    assert caplog.text.count(str(tmp_path / "shop.db")) == 1
