"""Why a thread forked: two turns overlapped, or somebody went back on purpose."""

from amnesia_check.audit.checkpoints import Tree
from amnesia_check.audit.judging import absent
from amnesia_check.audit.stored import Stored
from amnesia_check.audit.thread import questions
from amnesia_check.audit.times import model_called_at, saved_at

OVERLAP = "Two turns overlapped, and the one that saved last won."
EITHER = "Two turns may have overlapped, though an edit could leave the same rows."
CLOCK = "It was saved by a clock that was behind, so it never counted as the newest."
ON_PURPOSE = "The thread was taken up at an earlier point."
# In seconds: how long a load takes, how long a person needs for an edit, and how long a turn runs.
LOADING, EDITING, RUNNING = 1, 3, 600


def cause(tree: Tree, fork: str | None, first: str, rival: str | None) -> str:
    """`first` and `rival` both continue the fork."""
    if fork == tree.newest[""].id:
        return CLOCK
    if not rival:
        return EITHER
    earlier, later = sorted([first, rival])
    sources = {each: tree.sources.get(each) for each in (earlier, later)}
    if "fork" in sources.values():
        return ON_PURPOSE
    edits = (tree.load(each) for each in sources if sources[each] == "update")
    if any(edit and edit.is_a_repair for edit in edits):  # beside a turn that took no lock
        return OVERLAP
    if sources[later] != "loop":
        return _of_a_new_run(tree, fork, earlier, later)
    is_mid_turn = tree.sources.get(fork or "") == "input" or not questions(
        _added(tree, fork, later)
    )
    if sources[earlier] == "input" and is_mid_turn:
        return OVERLAP  # the earlier one began in the middle of the later one's turn
    return _of_two_ends(tree, fork, earlier, later)


def _added(tree: Tree, fork: str | None, checkpoint: str) -> list[Stored]:
    before, after = (each.messages if each else [] for each in map(tree.load, (fork, checkpoint)))
    return absent(after, before)


def _of_a_new_run(tree: Tree, fork: str | None, earlier: str, later: str) -> str:
    """The later one's id tells when it began."""
    gap, start = saved_at(later) - saved_at(earlier), tree.load(fork)
    is_mid_turn = bool(start and (start.next_nodes or start.source == "input"))
    is_whole_turn = tree.sources.get(earlier) == "loop" and not is_mid_turn  # durability="exit"
    if not is_whole_turn and later < tree.end_of_run(earlier):
        return OVERLAP if gap < EDITING else EITHER
    if tree.sources.get(later) != "input" or gap >= LOADING:
        return ON_PURPOSE
    if start and start.next_nodes:
        # It loaded the thread just before the other turn's last save, unless it redoes that turn.
        end = tree.load(tree.end_of_run(later)) or start
        is_edited = absent(start.messages[-1:], end.messages)
        is_run_again = end.source == "loop" and not questions(absent(end.messages, start.messages))
        return ON_PURPOSE if is_edited or is_run_again else OVERLAP
    # Nobody edits that often. Among so many turns, a save can lag behind a whole turn.
    times = [saved_at(some[-1]) for some in tree.children.values() if len(some) > 1]
    is_a_burst = sum(abs(time - saved_at(later)) < LOADING for time in times) > 3
    return EITHER if is_a_burst else ON_PURPOSE


def _of_two_ends(tree: Tree, fork: str | None, earlier: str, later: str) -> str:
    """With durability="exit" a turn is saved only as it ends. Its reply may tell when it began."""
    said = _added(tree, fork, later)
    asked, others = ([m.text for m in questions(s)] for s in (said, _added(tree, fork, earlier)))
    if not asked and not others:
        return OVERLAP if tree.sources.get(earlier) == "update" else ON_PURPOSE
    began = next(filter(None, (model_called_at(message.id) for message in said)), None)
    if began and began < saved_at(earlier):
        return OVERLAP
    is_after = (began or saved_at(later) - RUNNING) > saved_at(earlier) + EDITING
    return ON_PURPOSE if is_after or asked == others else EITHER
