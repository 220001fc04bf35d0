"""What lesson 06 says about the libraries and its switches, where no cell shows it."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from lint_bot_cells import bot_cells
from refresh_notebooks import NOTEBOOKS

TELL, ASK = "My order number is 4417.", "What is my order number?"
TURN = {"messages": [("user", TELL)]}, {"configurable": {"thread_id": "ana"}}


def graph_on(saver):
    builder = StateGraph(MessagesState).add_node("answer", lambda state: {})
    return builder.add_edge(START, "answer").compile(checkpointer=saver)


def test_the_saver_writes_from_another_thread():
    saver = SqliteSaver(sqlite3.connect(":memory:"))

    with closing(saver.conn), pytest.raises(sqlite3.ProgrammingError, match="same thread"):
        graph_on(saver).invoke(*TURN)


def test_from_conn_string_closes_its_connection():
    with SqliteSaver.from_conn_string(":memory:") as saver:
        graph_on(saver).invoke(*TURN)

    with pytest.raises(sqlite3.ProgrammingError, match="closed"):
        graph_on(saver).invoke(*TURN)


def test_the_sync_saver_raises_under_ainvoke():
    with SqliteSaver.from_conn_string(":memory:") as saver, ThreadPoolExecutor() as pool:
        run = pool.submit(asyncio.run, graph_on(saver).ainvoke(*TURN))
        with pytest.raises(NotImplementedError, match="AsyncSqliteSaver"):
            run.result()


@pytest.fixture
def switchboard(model, monkeypatch, tmp_path):
    source = bot_cells(NOTEBOOKS / "06_langgraph_without_checkpointer.ipynb")["switchboard"]
    monkeypatch.chdir(tmp_path)
    bot = {}

    def with_fault(fault):
        monkeypatch.setenv("FAULT", fault)
        exec(source, bot)
        return bot

    yield with_fault
    bot["connection"].close()


@pytest.mark.parametrize(
    ("fault", "sent", "stored", "checkpoints"),
    [
        ("none", 3, 4, 6),
        ("in memory", 3, 4, 6),
        ("no checkpointer", 1, 0, 0),
        ("wrong graph", 1, 0, 0),
        ("new thread_id", 1, 0, 6),
        ("misspelt update", 2, 2, 6),
        ("no reducer", 1, 1, 6),
    ],
)
def test_each_switch_leaves_its_mark(switchboard, model, fault, sent, stored, checkpoints):
    bot = switchboard(fault)

    bot["chat"]("ana", TELL)
    bot["chat"]("ana", ASK)

    assert len(model.prompts[-1].messages) == sent
    assert len(bot["stored"]("ana")) == stored
    assert bot["details"]("ana").count("step") == checkpoints


def test_the_switch_without_a_thread_id_is_loud(switchboard):
    with pytest.raises(ValueError, match="thread_id"):
        switchboard("no thread_id")["chat"]("ana", TELL)
