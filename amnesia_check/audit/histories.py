"""Judge a chat history, which is one list of messages with no earlier states."""

from collections.abc import Iterable
from typing import Any

from amnesia_check.audit import doubles, judging, tool_runs
from amnesia_check.audit.records import Unreadable
from amnesia_check.audit.scan import Scan
from amnesia_check.audit.stored import from_history
from amnesia_check.audit.thread import Row, Thread, in_turns


def judge(
    name: str, store: str, records: Iterable[Any], scan: Scan, ttl: int | None = None
) -> Thread:
    thread, scan.has_no_times = Thread(name, store, ttl=ttl), True
    messages = thread.messages
    for number, record in enumerate(records, 1):
        try:
            messages += from_history(record)
        except Unreadable as error:
            thread.note("unreadable", f"Record {number} {error}.")
    if not thread.findings:  # a gap would look like any of these
        judging.note_unpaired(thread, messages)
        doubled = doubles.doubled(messages, is_history=True)
        thread.note("doubled", doubled)
        thread.note("out_of_order", None if doubled else judging.parted(messages))
        tool_runs.note(thread, [] if doubled else tool_runs.repeated(messages), scan)
    if scan.only is not None or (thread.findings and scan.stories):
        thread.story = [Row(turn, after=n or None) for n, turn in enumerate(in_turns(messages))]
    return thread
