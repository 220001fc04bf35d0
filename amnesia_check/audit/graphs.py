"""Judge the thread of a graph: where it stands, what it holds, and what it has lost."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress

from amnesia_check.audit import doubles, judging, no_reducer, pauses, tool_runs
from amnesia_check.audit.branches import dead_branches, live_line, note_losses
from amnesia_check.audit.checkpoints import Checkpoint, Saver, Tree, trees
from amnesia_check.audit.records import Unreadable, forget_decoded, load
from amnesia_check.audit.scan import Scan
from amnesia_check.audit.story import story
from amnesia_check.audit.thread import Thread
from amnesia_check.audit.times import first_id_at, saved_at

NO_ERROR = (
    " No error was saved, so the turn was killed or stopped, is still running, or waits at "
    "interrupt_before."
)


def threads(saver: Saver, scan: Scan) -> Iterator[Thread]:
    # With no new checkpoint, a pause can grow too long, and an approved tool can fail.
    least = None if scan.since is None else first_id_at(scan.since - scan.paused_for)
    for tree in trees(saver, scan.progress, scan.only, least):
        try:
            if _is_wanted(tree, scan):
                yield judge(tree, scan=scan)
        finally:
            forget_decoded()
    scan.has_read_checkpoints = True


def _is_wanted(tree: Tree, scan: Scan) -> bool:
    newest = tree.newest.get("")
    if scan.since is None or not newest or saved_at(max(tree.parents)) >= scan.since:
        return True
    with suppress(Unreadable):
        return bool(newest.writes or newest.next_nodes)
    return True


def judge(tree: Tree, scan: Scan) -> Thread:
    thread, record = Thread(tree.name, tree.saver.store), "Its newest checkpoint"
    if not (newest := tree.newest.get("")):
        thread.is_unfinished = True  # only a subgraph has saved so far
        return thread
    try:
        thread.messages = newest.messages
        thread.checkpoint, thread.channel = newest.id, newest.channel
        pause = pauses.pause(tree, newest)
        if pause and scan.paused_for and time.time() - saved_at(newest.id) < scan.paused_for:
            thread.set_apart("waiting")
        else:
            thread.note("paused", pause)
        thread.is_unfinished = bool(newest.next_nodes) and not pause and newest.source != "update"
        repeats = _judge_messages(thread, newest, bool(pause))
        record = "An older checkpoint"
        live = live_line(tree, thread)
        branches = dead_branches(tree, live)
        note_losses(tree, thread, live, branches)
        thread.note("no_reducer", no_reducer.evidence(tree, live))
        repeats += tool_runs.across(tree, branches)
        record = "A subgraph's newest checkpoint"
        for space, own in sorted(tree.newest.items()):
            if space and "messages" in own.record["channel_versions"]:
                # A tool that hands over to the parent leaves its result there.
                results = {message.tool_call_id for message in thread.messages}
                handed_over = all(call.id in results for call in judging.open_calls(own.messages))
                repeats += _judge_messages(thread, own, bool(pause) or handed_over)
        tool_runs.note(thread, repeats, scan)
        if scan.only is not None or (thread.findings and scan.stories):
            thread.story = story(tree, thread, live, branches)
    except Unreadable as error:
        thread.note_unreadable(record, error)
    return thread


def _judge_messages(thread: Thread, state: Checkpoint, may_be_open: bool) -> tool_runs.Repeats:
    messages = state.messages
    where = f"In the memory of the subgraph {state.space}: " * bool(state.space)
    # one_turn.py gives results only among LangChain's own messages.
    gets_results = "one_turn" in state.metadata and not state.is_a_repair
    gets_results = gets_results and any("additional_kwargs" in item for item in state.items)
    why = _why_open(state) if not may_be_open and judging.open_calls(messages) else ""
    judging.note_unpaired(thread, messages, may_be_open, gets_results, f"{where}{{}}{why}")
    if evidence := doubles.doubled(messages):
        surplus = [] if state.space else state.places_of(doubles.surplus(messages))
        thread.note("doubled", where + evidence, surplus=tuple(surplus))
    return tool_runs.repeated(messages)


def _why_open(state: Checkpoint) -> str:
    for write in state.writes:
        if write.channel == pauses.ERROR:
            # Only its class: an error's message may quote the customer.
            name = re.match(r"(\w+)\(", str(load(write.kind, write.value)))
            return f" The last turn ended in {name[1] if name else 'an error'}."
    return NO_ERROR * bool(state.next_nodes)
