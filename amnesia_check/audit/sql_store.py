"""A SQLite or PostgreSQL database: which of its tables hold threads."""

from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from typing import Any

from amnesia_check.audit import graphs, histories
from amnesia_check.audit.checkpoints import in_pages
from amnesia_check.audit.database import Database, Refused, Tables
from amnesia_check.audit.judging import UUID
from amnesia_check.audit.scan import Scan
from amnesia_check.audit.spool import Spool
from amnesia_check.audit.sql_checkpoints import COLUMNS, SqlSaver
from amnesia_check.audit.stored import is_history_record
from amnesia_check.audit.thread import Thread
from amnesia_check.errors import LabError

PAGE = 500  # rows
STOCK = "checkpoints", "message_store", "langchain_chat_histories", "n8n_chat_histories"
_OTHER_SCHEMA = "add ?options=-csearch_path%3DNAME"


def threads(database: Database, scan: Scan) -> Iterator[Thread]:
    tables, elsewhere = database.tables()
    scan.has_store = tables.get("store", {}).keys() >= {"prefix", "key", "value"}
    for table in _likely(elsewhere):
        reason = f"Its schema is not on the search path: {_OTHER_SCHEMA}."
        scan.pass_over(table, reason, False)
    if not _likely(tables) and not scan.unread:
        raise LabError(
            f"{database.name} has no table of LangGraph checkpoints or LangChain histories."
        )
    for table in sorted(_likely(tables), key=lambda name: name != "checkpoints"):
        try:
            yield from _in_table(database, tables, table, scan)
        except Refused as error:
            scan.pass_over(table, f"The database says: {error}.", table in STOCK)


def _likely(tables: Tables) -> list[str]:
    marks = {"thread_id", "checkpoint"}, {"session_id", "message"}
    return [name for name, columns in tables.items() if any(columns.keys() >= m for m in marks)]


def _in_table(database: Database, tables: Tables, table: str, scan: Scan) -> Iterator[Thread]:
    columns = tables[table].keys()
    if "checkpoint" in columns and "thread_id" in columns:
        if table == "checkpoints" and columns >= COLUMNS:
            yield from graphs.threads(SqlSaver(database, tables), scan)
        else:
            scan.pass_over(table, "It is of LangGraph 0.1, or of a saver of another kind.", True)
        return
    quoted = '"' + table.replace('"', '""') + '"'
    message = f"CAST(message AS {'TEXT' if database.is_postgres else 'BLOB'})"
    if not (sample := database.rows(f"SELECT {message} FROM {quoted} LIMIT 20")):
        return
    if table not in STOCK and not any(is_history_record(record) for (record,) in sample):
        scan.pass_over(table, "Its first rows are no messages of LangChain's.", False)
    elif "id" not in columns or not _is_numbered(database, quoted):
        scan.pass_over(table, "Its rows have no numbers as ids, so their order is unknown.", True)
    else:
        for name, records in _sessions(database, quoted, message, scan):
            yield histories.judge(name, table, records, scan)


def _is_numbered(database: Database, quoted: str) -> bool:
    ends = (f"SELECT id FROM {quoted} ORDER BY id {way} LIMIT 1" for way in ("ASC", "DESC"))
    return all(isinstance(row, int) for end in ends for (row,) in database.rows(end))


def _sessions(
    database: Database, quoted: str, message: str, scan: Scan
) -> Iterator[tuple[str, list[Any]]]:
    if (only := scan.only) is not None:
        is_uuid = UUID.fullmatch(only)  # a column of UUIDs raises for any other text
        column = "session_id" if is_uuid or not database.is_postgres else "session_id::text"
        query = f"SELECT {message} FROM {quoted} WHERE {column} = ? ORDER BY id"
        if found := database.rows(query, only):
            yield only, [record for (record,) in found]
        return

    def records(spool: Spool) -> Iterator[tuple[str, Any]]:
        for rows in in_pages(spool.in_order(""), PAGE):
            among = ", ".join(str(row) for _, row in rows)
            found = dict(database.rows(f"SELECT id, {message} FROM {quoted} WHERE id IN ({among})"))
            yield from ((session, found[row]) for session, row in rows if row in found)

    # The stock table has no index on session_id, so one pass by id finds each session's rows.
    with closing(Spool()) as spool:
        select, after, listed = f"SELECT id, CAST(session_id AS TEXT) FROM {quoted}", "", 0
        while page := database.rows(f"{select} {after} ORDER BY id LIMIT {10 * PAGE}"):
            spool.add(("", session or "", row, None) for row, session in page)
            after, listed = f"WHERE id > {page[-1][0]:d}", listed + len(page)
            scan.progress.say("Listed {:,} rows", listed)
        for session, pairs in groupby(records(spool), itemgetter(0)):
            yield session, [record for _, record in pairs]
