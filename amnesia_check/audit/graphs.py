"""Judge the thread of a graph: where it stands, what it holds, and what it has lost."""

import re
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from amnesia_check.audit import judging
from amnesia_check.audit.branches import dead_branches, live_line, note_lost_turns
from amnesia_check.audit.checkpoints import PAGE, Checkpoint, Tree, trees
from amnesia_check.audit.database import Database
from amnesia_check.audit.records import Unreadable, load
from amnesia_check.audit.story import story
from amnesia_check.audit.thread import Thread

INTERRUPT, ERROR, RESUME = "__interrupt__", "__error__", "__resume__"
WAITING = "It waits on interrupt(), and goes on only with Command(resume=...)."
BREAKPOINT = (
    "It waits before {}, most likely for interrupt_before or interrupt_after. A turn that was "
    "stopped there looks the same."
)
NO_ERROR = (
    " No error was saved, so the turn was killed or stopped, is still running, or waits at "
    "interrupt_before."
)


def judge(tree: Tree, with_story: bool) -> Thread:
    thread, record = Thread(tree.name, "checkpoints"), "Its newest checkpoint"
    if not (newest := tree.newest.get("")):
        thread.is_unfinished = True  # only a subgraph has saved so far
        return thread
    try:
        thread.messages = newest.messages
        pause = _pause(tree, newest)
        thread.note("paused", pause)
        thread.is_unfinished = bool(newest.next_nodes) and not pause and newest.source != "update"
        _judge_messages(thread, newest, bool(pause), "")
        record = "An older checkpoint"
        live = live_line(tree, thread)
        branches = dead_branches(tree, live)
        note_lost_turns(tree, thread, live, branches)
        if with_story:
            thread.story = story(tree, thread, live, branches)
        record = "A subgraph's newest checkpoint"
        for space, own in sorted(tree.newest.items()):
            if space and "messages" in own.record["channel_versions"]:
                # A tool that hands over to the parent leaves its result there.
                results = {message.tool_call_id for message in thread.messages}
                handed_over = all(call.id in results for call in judging.open_calls(own.messages))
                where = f"In the memory of the subgraph {space}: "
                _judge_messages(thread, own, bool(pause) or handed_over, where)
    except Unreadable as error:
        thread.note_unreadable(record, error)
    return thread


def _judge_messages(thread: Thread, state: Checkpoint, may_be_open: bool, where: str) -> None:
    if evidence := judging.unanswered(state.messages, but_the_last=may_be_open):
        why = _why_open(state) if not may_be_open and judging.open_calls(state.messages) else ""
        thread.note("unanswered_tool_call", where + evidence + why)
    if evidence := judging.doubled(state.messages):
        thread.note("doubled", where + evidence)


def _why_open(state: Checkpoint) -> str:
    mended = " one_turn.py adds a result when the next turn comes." * ("one_turn" in state.metadata)
    for _, channel, kind, value in state.writes:
        if channel == ERROR:
            # Only its class: an error's message may quote the customer.
            name = re.match(r"(\w+)\(", str(load(kind, value)))
            return f" The last turn ended in {name[1] if name else 'an error'}.{mended}"
    return mended or NO_ERROR * bool(state.next_nodes)


def _pause(tree: Tree, state: Checkpoint) -> str | None:
    asking = {task for task, channel, *_ in state.writes if channel == INTERRUPT}
    # The interrupt's row stays when its task has been resumed, and has ended or failed.
    if asking - {task for task, channel, *_ in state.writes if channel not in (INTERRUPT, RESUME)}:
        return WAITING
    # Where one_turn.py has deleted the parent, a stopped turn would look like a breakpoint.
    is_pruned = "one_turn" in state.metadata and "one_turn_keep" not in state.metadata
    if state.writes or not state.next_nodes or is_pruned:
        return None
    parent = None
    with suppress(Unreadable):
        older = tree.parents.get(state.id)
        if older and older < state.id and (found := tree.load(older)):
            parent = found if found.record and found.metadata else None
    if state.source == "update":  # an edit of a paused thread leaves it paused
        if parent and (parent.next_nodes == state.next_nodes or judging.open_calls(state.messages)):
            return _pause(tree, parent)
        return None
    is_breakpoint = _is_breakpoint(tree, state, parent)
    return BREAKPOINT.format(", ".join(sorted(state.next_nodes))) if is_breakpoint else None


def _is_breakpoint(tree: Tree, state: Checkpoint, parent: Checkpoint | None) -> bool:
    """interrupt_before leaves no row, and nor does a kill. Earlier turns may tell which."""
    seen, last = state.record["versions_seen"], state.messages[-1:]
    if _has_passed_a_breakpoint(tree) or state.next_nodes <= _never_run_unasked(tree.database):
        return True
    if state.next_nodes <= seen.keys() or not last or last[0].role == "user":
        return False  # the node has run without a pause, or the model has yet to answer
    if last[0].role == "assistant" and not last[0].tool_calls:
        return True
    # With durability="exit" steps go unsaved, and a killed turn would have saved nothing.
    if parent:
        return parent.metadata.get("step", 0) + 1 != state.metadata.get("step")
    return tree.parents[state.id] is None


def _has_passed_a_breakpoint(tree: Tree) -> bool:
    """It has been resumed, with nothing else to resume from."""
    was_resumed = tree.newest[""].record["versions_seen"].get(INTERRUPT)
    return bool(was_resumed) and not tree.has_had(INTERRUPT, ERROR, RESUME)


@lru_cache(maxsize=1)
def _never_run_unasked(database: Database) -> set[str]:
    """The nodes that have run only in threads that passed a breakpoint, in a sample of threads."""
    ran: dict[bool, set[str]] = {True: set(), False: set()}
    for tree in islice(trees(database, None), PAGE):
        with suppress(Unreadable, KeyError):
            ran[_has_passed_a_breakpoint(tree)].update(tree.newest[""].record["versions_seen"])
    return ran[True] - ran[False]
