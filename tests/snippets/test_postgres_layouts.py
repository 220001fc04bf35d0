"""The history snippets on tables that others made, and under a role that can make none."""

import json
from urllib.parse import urlsplit
from uuid import uuid4

import psycopg
import pytest
from langchain_core.messages import AIMessage, HumanMessage, message_to_dict
from langchain_openai import ChatOpenAI

import customer_history
import customer_profile
import sql_history
import threads
from migrate_histories import main
from session_ids import session_of

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def owner(model, real_postgres, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", real_postgres)
    with psycopg.connect(real_postgres, autocommit=True) as connection:
        yield connection


@pytest.fixture
def stock(owner, real_postgres):
    """A history of langchain-community's class, whose column is JSONB."""
    from langchain_community.chat_message_histories import PostgresChatMessageHistory

    history = PostgresChatMessageHistory("ana/1", real_postgres)
    history.add_messages([HumanMessage("我的订单 🫖"), AIMessage("two")])
    return history


@pytest.fixture
def uuid_session(owner):
    """A session in a table with the columns that langchain-postgres gives it."""
    session = uuid4()
    columns = "id SERIAL PRIMARY KEY, session_id UUID NOT NULL, message JSONB NOT NULL"
    owner.execute(f"CREATE TABLE chats ({columns}, created_at TIMESTAMPTZ NOT NULL DEFAULT now())")
    row = session, json.dumps(message_to_dict(HumanMessage("one")))
    owner.execute("INSERT INTO chats (session_id, message) VALUES (%s, %s)", row)
    return session


@pytest.fixture
def drop_create(owner, real_postgres, monkeypatch):
    """Call it to go on as a role that may use the tables that exist, and create nothing."""

    def drop():
        role = f"bot_{uuid4().hex}"
        owner.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'word'")
        owner.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
        owner.execute(
            f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}"
        )
        owner.execute(f"GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO {role}")
        url = urlsplit(real_postgres)
        monkeypatch.setenv(
            "DATABASE_URL", f"postgresql://{role}:word@127.0.0.1:{url.port}{url.path}"
        )

    return drop


def write(session_id, *said):
    with sql_history.session(session_id) as history:
        history.add_messages([HumanMessage(text) for text in said])


def texts(store, session_id):
    return [message.text for message in store.stored(session_id)]


def test_a_jsonb_history_is_shared_with_the_stock_class(stock):
    write("ana/1", "half \ud83d", r"C:\u0000")
    expected = ["我的订单 🫖", "two", "half \ufffd", r"C:\u0000"]
    assert texts(sql_history, "ana/1") == expected

    with pytest.raises(ValueError, match="JSONB .* NUL"):
        write("ana/1", "fine", "a\0b")
    assert [message.text for message in stock.messages] == expected

    sql_history.forget_customer("ana")
    assert stock.messages == []


def test_a_jsonb_history_is_migrated(stock, real_postgres):
    assert main([real_postgres]) == 0
    assert texts(threads, "ana/1") == ["我的订单 🫖", "two"]


def test_a_table_of_uuids_goes_on_and_refuses_other_ids(uuid_session, monkeypatch):
    monkeypatch.setenv("HISTORY_TABLE", "chats")
    write(uuid_session.hex, "two")
    assert texts(sql_history, str(uuid_session)) == ["one", "two"]

    monkeypatch.setenv("TURN_WAIT_SECONDS", "0")
    with sql_history.session(uuid_session.hex), pytest.raises(TimeoutError):
        write(str(uuid_session).upper(), "The same rows, so the same lock.")
    with pytest.raises(ValueError, match="must be a UUID"):
        write(session_of("ana", "1"), "Hello.")

    with pytest.raises(ValueError, match="name no customer"):
        sql_history.forget_customer("ana")
    sql_history.forget(uuid_session.hex)
    assert texts(sql_history, str(uuid_session)) == []
    monkeypatch.setenv("HISTORY_TABLE", 'chats" --')
    with pytest.raises(ValueError, match="HISTORY_TABLE"):
        write("ana", "Hello.")


def test_a_table_of_uuids_is_migrated(uuid_session, real_postgres):
    assert main([real_postgres, "--table", "chats"]) == 0
    assert texts(threads, str(uuid_session)) == ["one"]


def test_a_history_needs_no_create(drop_create, caplog):
    write("ana", "one")
    drop_create()
    write("ana", "two")
    assert texts(sql_history, "ana") == ["one", "two"] and "index" not in caplog.text


def test_an_agent_needs_no_create(drop_create, monkeypatch):
    import agent

    monkeypatch.setattr(agent, "agent", agent.build_agent(ChatOpenAI()))
    agent.chat("ana/1", "My order number is 4417.")
    drop_create()
    assert "4417" in agent.chat("ana/1", "What is my order number?")
    agent.forget_customer("ana")
    assert agent.stored("ana/1") == []


def test_an_index_that_cannot_be_made_is_logged(stock, drop_create, caplog):
    drop_create()
    write("ana/1", "three")
    assert len(stock.messages) == 3 and "index" in caplog.text


def remember(name):
    with customer_history.locked("ana") as db:
        customer_history.add(db, "ana", "june", [HumanMessage(name)])
        customer_profile.put(db, "ana", "june", name, "yes")
        return len(customer_history.after(db, "ana", 0)), list(customer_profile.load(db, "ana"))


def test_the_customer_tables_need_no_create(drop_create):
    remember("one")
    drop_create()
    assert remember("two") == (2, ["one", "two"])


def test_tables_that_are_missing_and_cannot_be_made_are_named(drop_create):
    drop_create()
    with pytest.raises(PermissionError, match="message_store"):
        write("ana", "one")
    with pytest.raises(PermissionError, match="customer_format"):
        remember("one")


def test_a_profile_table_that_is_out_of_date_is_refused(owner, drop_create):
    remember("one")
    owner.execute("DELETE FROM store_migrations WHERE v > 0")
    drop_create()
    with pytest.raises(PermissionError, match="store"):
        remember("two")
