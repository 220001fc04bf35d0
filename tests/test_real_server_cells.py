"""Cells on real Redis and PostgreSQL. nbval runs them on the stand-ins, or lets them skip."""

import os
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from amnesia_check.stores import PostgresServer, RedisServer

LESSON = Path(__file__).parents[1] / "notebooks" / "09_tests_that_catch_it.ipynb"


def printed_by(keep, settings, then=""):
    """Run the lesson's first cell and the tagged cells that `keep` accepts. Their asserts hold."""
    notebook = nbformat.read(LESSON, as_version=4)
    first, *rest = (cell for cell in notebook.cells if cell.cell_type == "code")
    tagged = [cell for cell in rest if "real-servers" in cell.metadata.get("tags", ())]
    notebook.cells = [first, *filter(keep, tagged), nbformat.v4.new_code_cell(then)]
    client = NotebookClient(notebook, timeout=600, startup_timeout=180)
    client.execute(cwd=str(LESSON.parent), env=os.environ | settings)
    return "".join(output.get("text", "") for cell in notebook.cells for output in cell.outputs)


def test_the_cells_hold_on_real_servers():
    for server in (RedisServer, PostgresServer):
        if not server.available():
            pytest.skip(f"needs a real server: install {server.package}")

    printed = printed_by(lambda cell: True, {"LAB_STORES": "real"})

    assert "a throw-away Redis" in printed
    assert "SKIPPED" not in printed
    evicted, refused = (line for line in printed.splitlines() if line.startswith("FAILED"))
    assert "test_outlives_a_full_cache[Redis] - assert []" in evicted
    assert "[PostgreSQL]" in refused and "operator does not exist: text = integer" in refused


def test_a_missing_server_is_named_and_the_stand_in_still_runs():
    printed = printed_by(
        lambda cell: "breakable" not in cell.source and "on_servers" not in cell.source,
        {},
        then='os.environ["PATH"] = ""\nrun_pytest("test_stores.py::test_keeps_text_and_ttl");',
    )

    assert "PASSED test_stores.py::test_keeps_text_and_ttl[fakeredis]" in printed
    assert "SKIPPED test_stores.py::test_keeps_text_and_ttl[Redis]" in printed
    assert "no redis-server here" in printed


def test_lesson_18_pays_twice_and_then_once_on_postgresql():
    if not PostgresServer.available():
        pytest.skip(f"needs a real server: install {PostgresServer.package}")
    notebook = nbformat.read(LESSON.with_name("18_the_refund_paid_twice.ipynb"), as_version=4)
    end = next(at for at, cell in enumerate(notebook.cells) if "## Exercise" in cell.source)
    notebook.cells[end:] = map(
        nbformat.v4.new_code_cell,
        [
            'assert [row["Payments"] for row in payments(broken)] == [2, 2, 2, 2]',
            "import psycopg\nwith fixed.run(show=False) as chat:\n    chat.say('Hello')\n"
            "    with psycopg.connect(chat.database_url) as db:\n"
            "        assert db.execute('SELECT * FROM checkpoints').fetchall()",
        ],
    )
    client = NotebookClient(notebook, timeout=600, startup_timeout=180)
    client.execute(cwd=str(LESSON.parent), env=os.environ | {"LAB_STORES": "real"})
