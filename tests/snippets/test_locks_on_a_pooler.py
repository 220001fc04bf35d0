"""session_lock.py, and what is built on it, through a real PgBouncer in transaction mode."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import psycopg
import pytest

import sql_history
from database import connect, execute
from session_lock import session_lock
from turn_lock import turn_lock

LOCKS = """SELECT count(*) FROM pg_locks JOIN pg_database ON database = oid
    WHERE locktype = 'advisory' AND datname = current_database()"""


@pytest.fixture
def url(pgbouncer, monkeypatch):
    """The pool has several server connections, as one that is in use has."""
    monkeypatch.setenv("DATABASE_URL", pgbouncer)
    monkeypatch.setenv("TURN_WAIT_SECONDS", "60")
    with ExitStack() as clients:
        for _ in range(4):
            clients.enter_context(psycopg.connect(pgbouncer)).execute("SELECT 1")
    return pgbouncer


def query(statement):
    with connect() as connection:
        return execute(connection, statement)


def test_fifty_turns_leave_no_lock(url):
    for number in range(50):
        with session_lock(str(number), url):
            pass
    assert query(LOCKS) == [(0,)]


def test_a_second_turn_is_kept_out_whichever_server_connection_it_gets(url):
    with session_lock("ana", url):
        for _ in range(10):
            with pytest.raises(TimeoutError), session_lock("ana", url, wait=0):
                pass


def test_overlapping_turns_each_see_all_earlier_ones(url, monkeypatch):
    monkeypatch.setenv("TURN_WAIT_SECONDS", "20")
    together = threading.Barrier(4)

    def turns(_):
        together.wait()
        for _ in range(5):
            with sql_history.session("ana") as history:
                history.add_user_message(str(len(history.messages)))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(turns, range(4)))
    assert [m.text for m in sql_history.stored("ana")] == [str(n) for n in range(20)]


@pytest.mark.parametrize("opened", [connect, lambda: turn_lock("ana")], ids=["plain", "locked"])
def test_a_statement_that_is_often_repeated_is_not_prepared(url, opened):
    for _ in range(5):
        with opened() as connection:
            assert [execute(connection, "SELECT ?::int", n) for n in range(12)][-1] == [(11,)]


def test_no_setting_stays_on_the_servers_connections(url):
    with session_lock("ana", url):
        pass
    changed = "SELECT name FROM pg_settings WHERE source = 'session' AND name ~ 'keepalive|timeout'"
    assert [query(changed) for _ in range(8)] == [[]] * 8


def test_a_holder_that_dies_frees_its_session_and_saves_nothing(url):
    query("CREATE TABLE said (text TEXT)")
    with pytest.raises(psycopg.OperationalError), session_lock("ana", url) as connection:
        execute(connection, "INSERT INTO said VALUES ('half a turn')")
        connection.close()
    with session_lock("ana", url, wait=10) as connection:
        assert execute(connection, "SELECT * FROM said") == []


def test_a_turn_that_caught_an_error_is_saved_or_raises(url):
    query("CREATE TABLE said (text TEXT)")
    with session_lock("ana", url) as connection:
        execute(connection, "INSERT INTO said VALUES ('kept')")
        with suppress(psycopg.DataError):
            execute(connection, "SELECT 1 / 0")
    with pytest.raises(psycopg.InternalError), session_lock("ana", url) as connection:
        connection.execute("INSERT INTO said VALUES ('rolled back')")
        with suppress(psycopg.DataError):
            connection.execute("SELECT 1 / 0")
    assert query("SELECT * FROM said") == [("kept",)]


def test_a_store_can_be_set_up_in_the_middle_of_a_turn(url):
    from langgraph.store.postgres import PostgresStore

    query("CREATE TABLE said (text TEXT)")
    with turn_lock("ana") as turn:
        execute(turn, "SELECT * FROM said WHERE text = ?", "anything")
        with turn_lock("\0set-up") as connection:
            PostgresStore(connection).setup()
    assert query("SELECT count(*) FROM store") == [(0,)]


def test_a_slow_model_outlasts_the_servers_limit_on_idle_transactions(real_postgres):
    url = f"{real_postgres}?options=-cidle_in_transaction_session_timeout%3D500"
    with session_lock("ana", url) as connection, closing(psycopg.connect(real_postgres)) as other:
        other.execute("SELECT pg_sleep(1)")
        assert execute(connection, LOCKS) == [(1,)]
