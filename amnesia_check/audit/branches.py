"""Which checkpoints the newest descends from, and what was said on the others."""

from dataclasses import dataclass

from amnesia_check.audit.checkpoints import Checkpoint, Tree
from amnesia_check.audit.judging import absent
from amnesia_check.audit.records import Stored
from amnesia_check.audit.thread import Thread, counted

OVERLAP = "Two turns overlapped, and the one that saved last won."
DELIBERATE = (
    "This could be a deliberate edit or replay: the thread was taken up at an earlier point."
)
EITHER = "Most likely two turns overlapped, though an edit or a replay could leave the same rows."
CLOCK = "It was saved by a clock that was behind, so it never counted as the newest."


@dataclass
class Branch:
    fork: str | None  # the checkpoint that it leaves
    ids: list[str]  # oldest first
    said: list[Stored]
    lost: list[Stored]  # those that nobody has put back


def live_line(tree: Tree, thread: Thread) -> list[str]:
    """The newest checkpoint and its ancestors, oldest first."""
    line = {(at := tree.newest[""].id): None}
    while parent := tree.parents[at]:
        if parent not in tree.parents or parent in line:
            thread.is_pruned = thread.is_pruned or parent not in line
            if not (parent := _before_gap(tree, at, parent, line)):
                break
        line[at := parent] = None
    if len(line) == 1 and tree.newest[""].source == "loop":  # prune() also clears the parent's id
        thread.is_pruned |= sum(message.role == "user" for message in thread.messages) > 1
    return list(reversed(line))


def _before_gap(tree: Tree, child: str, gone: str, line: dict[str, None]) -> str | None:
    """Deleting a checkpoint cuts the line. It goes on at the newest older one that fits."""
    for older in sorted((c for c in tree.parents if c < gone and c not in line), reverse=True):
        before, after = (messages_at(tree.load(each)) for each in (older, child))
        asked = [message for message in before if message.role == "user"]
        # A summary takes the oldest questions, though it may spare the first. A branch has a newer
        # question that is gone while an older one is there.
        gone_since = set(absent(asked, after))
        if not asked or asked[-1] not in gone_since or gone_since >= set(asked[len(asked) > 2 :]):
            return older
    return None


def dead_branches(tree: Tree, live: list[str]) -> list[Branch]:
    branches, known = [], set(live)
    for tip in sorted(tree.parents.keys() - known, reverse=True):
        ids, at = [], tip
        while at in tree.parents and at not in known:
            known.add(at)
            ids.append(at)
            at = tree.parents[at] or ""
        if ids:
            fork, now = tree.load(at or None), tree.newest[""].messages
            said = absent(messages_at(tree.load(tip)), messages_at(fork) if fork else now)
            gone = set(absent(said, now))
            # Without ids, the same words on the live branch are another turn's.
            lost = [message for message in said if message in gone or not message.id]
            lost = lost if any(m.role in ("user", "assistant") for m in lost) else []
            branches.append(Branch(fork.id if fork else None, ids[::-1], said, lost))
    return sorted(branches, key=lambda branch: branch.ids)


def messages_at(checkpoint: Checkpoint | None) -> list[Stored]:
    return checkpoint.messages if checkpoint else []


def note_lost_turns(tree: Tree, thread: Thread, live: list[str], branches: list[Branch]) -> None:
    if not (losing := [branch for branch in branches if branch.lost]):
        return
    lost = [message for branch in losing for message in branch.lost]
    questions = sum(message.role == "user" for message in lost)
    replies = sum(message.role == "assistant" and not message.tool_calls for message in lost)
    counts = [counted(n, noun) for n, noun in ((questions, "question"), (replies, "reply")) if n]
    causes = dict.fromkeys(_cause(tree, branch, live) for branch in losing)
    where = "a dead branch" if len(losing) == 1 else f"{len(losing)} dead branches"
    what = " and ".join(counts) or "a tool call"
    thread.note("lost_turn", f"Lost on {where}: {what}. {' '.join(causes)}", lost)


def _cause(tree: Tree, branch: Branch, live: list[str]) -> str:
    if branch.fork == live[-1]:
        return CLOCK
    rivals = [c for c in tree.parents if tree.parents[c] == branch.fork and c != branch.ids[0]]
    rival = tree.load(max(rivals, key=lambda c: (c in live, c), default=None))
    if not rival or not (first := tree.load(branch.ids[0])):
        return EITHER
    if rival.id < branch.ids[-1] and rival.source != "fork":
        return OVERLAP
    if rival.source == "input" and (fork := tree.load(branch.fork)) and fork.next_nodes:
        return OVERLAP  # it began in the middle of another turn
    if rival.source != "loop":  # it began when the dead branch had ended
        return DELIBERATE
    return OVERLAP if first.source == "input" else EITHER
