"""Whether a thread waits for an answer. A killed turn can leave the same rows."""

from contextlib import suppress
from functools import lru_cache
from itertools import islice

from amnesia_check.audit import judging
from amnesia_check.audit.checkpoints import PAGE, Checkpoint, Saver, Tree, trees
from amnesia_check.audit.progress import Progress
from amnesia_check.audit.records import Unreadable

INTERRUPT, ERROR, RESUME = "__interrupt__", "__error__", "__resume__"
WAITING = "It waits on interrupt(), and goes on only with Command(resume=...)."
BREAKPOINT = (
    "It waits before {}, most likely for interrupt_before or interrupt_after. A turn that was "
    "stopped there looks the same."
)


def pause(tree: Tree, state: Checkpoint) -> str | None:
    asking = {write.task for write in state.writes if write.channel == INTERRUPT}
    # The interrupt's row stays when its task has been resumed, and has ended or failed.
    if asking - {write.task for write in state.writes if write.channel not in (INTERRUPT, RESUME)}:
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
            return pause(tree, parent)
        return None
    is_breakpoint = _is_breakpoint(tree, state, parent)
    return BREAKPOINT.format(", ".join(sorted(state.next_nodes))) if is_breakpoint else None


def _is_breakpoint(tree: Tree, state: Checkpoint, parent: Checkpoint | None) -> bool:
    """interrupt_before leaves no row, and nor does a kill. Earlier turns may tell which."""
    seen, last = state.record["versions_seen"], state.messages[-1:]
    if _has_passed_a_breakpoint(tree) or state.next_nodes <= _never_run_unasked(tree.saver):
        return True
    if state.next_nodes <= seen.keys() or not last or last[0].role == "user":
        return False  # the node has run without a pause, or the model has yet to answer
    if last[0].role == "assistant" and not last[0].tool_calls:
        return True
    # With durability="exit" steps go unsaved, and a killed turn would have saved nothing.
    if parent:
        return parent.metadata.get("step", 0) + 1 != state.metadata.get("step")
    return tree.parents[state.id] is None and state.is_in_first_turn and not tree.saver.is_shallow


def _has_passed_a_breakpoint(tree: Tree) -> bool:
    """It has been resumed, with nothing else to resume from. A shallow saver keeps no trace."""
    was_resumed = tree.newest[""].record["versions_seen"].get(INTERRUPT)
    return bool(was_resumed) and not (
        tree.saver.is_shallow or tree.has_had(INTERRUPT, ERROR, RESUME)
    )


@lru_cache(maxsize=1)
def _never_run_unasked(saver: Saver) -> set[str]:
    """The nodes that have run only in threads that passed a breakpoint, in a sample of threads."""
    ran: dict[bool, set[str]] = {True: set(), False: set()}
    for tree in islice(trees(saver, Progress()), PAGE):
        with suppress(Unreadable, KeyError):
            ran[_has_passed_a_breakpoint(tree)].update(tree.newest[""].record["versions_seen"])
    return ran[True] - ran[False]
