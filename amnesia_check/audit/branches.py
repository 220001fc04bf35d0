"""Which checkpoints the newest descends from, and what was said on the others."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field

from amnesia_check.audit import forks
from amnesia_check.audit.checkpoints import Checkpoint, Tree
from amnesia_check.audit.judging import absent, absent_at
from amnesia_check.audit.stored import Stored
from amnesia_check.audit.thread import Loss, Thread, counted, in_turns, questions

_SPEAKERS = "user", "assistant"


@dataclass
class Branch:
    fork: str | None  # the checkpoint that it leaves
    rival: str | None  # another that continues the fork
    ids: list[str]  # oldest first
    tip: Checkpoint
    new: list[int]  # the places in the tip of what was said on it
    cause: str = forks.ON_PURPOSE
    lost_at: list[int] = field(default_factory=list)  # those that belong on the live branch
    recovered: set[Stored] = field(default_factory=set)

    @property
    def said(self) -> list[Stored]:
        return [self.tip.messages[at] for at in self.new]

    @property
    def lost(self) -> list[Stored]:
        return [self.tip.messages[at] for at in self.lost_at]


def live_line(tree: Tree, thread: Thread) -> list[str]:
    """The newest checkpoint and its ancestors, oldest first."""
    newest, in_order = tree.newest[""], list[str]()
    line = {(at := newest.id): None}
    while parent := tree.parents[at]:
        if parent not in tree.parents or parent in line:
            thread.is_pruned = thread.is_pruned or parent not in line
            in_order = in_order or sorted(tree.parents)
            older = [c for c in in_order[: bisect_left(in_order, parent)][::-1] if c not in line]
            if not (parent := _before_gap(tree, at, older)):
                break
        line[at := parent] = None
    if len(line) == 1 and newest.source == "loop":  # prune() also clears the parent's id
        thread.is_pruned |= tree.saver.is_shallow or len(questions(thread.messages)) > 1
    return list(reversed(line))


def _before_gap(tree: Tree, child: str, older: list[str]) -> str | None:
    """Deleting a checkpoint cuts the line. It goes on at the newest older one that fits."""
    after = messages_at(tree.load(child))
    for candidate in older:
        before = messages_at(tree.load(candidate))
        if after[: len(before)] == before:
            return candidate
        # A summary takes the oldest questions, though it may spare the first. A branch has a newer
        # question that is gone while an older one is there.
        gone_since = set(absent(asked := questions(before), after))
        if not asked or asked[-1] not in gone_since or gone_since >= set(asked[len(asked) > 2 :]):
            return candidate
    return None


def messages_at(checkpoint: Checkpoint | None) -> list[Stored]:
    return checkpoint.messages if checkpoint else []


def dead_branches(tree: Tree, live: list[str]) -> list[Branch]:
    """Newest first, so a branch that leaves another dead branch stands after it."""
    branches, known, is_live = list[Branch](), set(live), set(live).__contains__
    for tip_id in sorted(tree.parents.keys() - known, reverse=True):
        ids, at = list[str](), tip_id
        while at in tree.parents and at not in known:
            known.add(at)
            ids.insert(0, at)
            at = tree.parents[at] or ""
        tree.read_ahead(filter(None, [tip_id, at] if ids else []))
        if not ids or not (tip := tree.load(tip_id)):
            continue
        fork = tree.load(at or None)
        is_a_start = not at and (first := tree.load(ids[0])) and first.is_in_first_turn
        before = messages_at(fork) if fork or is_a_start else tree.newest[""].messages
        rivals = (c for c in tree.children[at or None] if c != ids[0])
        rival = max(rivals, key=lambda c: (is_live(c), c), default=None)
        branch = Branch(at if fork else None, rival, ids, tip, absent_at(tip.messages, before))
        # What was lost from a branch that somebody left on purpose went with that branch.
        if branch.new and not any(at in b.ids and b.cause == forks.ON_PURPOSE for b in branches):
            cause = forks.cause(tree, branch.fork, ids[0], rival)
            is_known = fork or is_a_start or cause == forks.ON_PURPOSE
            branch.cause = cause if is_known else forks.EITHER
        _find_lost(tree, live, branch, before, branches)
        branches.append(branch)
    return branches


def _find_lost(
    tree: Tree, live: list[str], branch: Branch, before: list[Stored], others: list[Branch]
) -> None:
    """What the live branch has ever had is not lost, though it may have been edited or removed."""
    now, messages = tree.newest[""].messages, branch.tip.messages
    edits = [c for c in live if c > branch.ids[0] and tree.sources.get(c) == "update"]
    added = [
        message
        for edit in tree.each(edits)
        for message in absent(edit.messages, messages_at(tree.load(tree.parents[edit.id])))
    ]
    known = {m.id for some in (now, before, added, *(b.lost for b in others)) for m in some}
    # Without ids, the same words on the live branch are another turn's, unless an edit added them.
    put_back = Counter(message for message in added if not message.id)
    for at in branch.new:
        message = messages[at]
        if message.id in known if message.id else put_back[message] > 0:
            put_back[message] -= 1
            branch.recovered.add(message)
        elif branch.cause != forks.ON_PURPOSE and message.role in (*_SPEAKERS, "tool"):
            asked = next((n for n in range(at, -1, -1) if messages[n].role == "user"), at)
            lines = [now, *(b.tip.messages for b in others if messages[asked] in b.lost)]
            if asked in (at, *branch.lost_at) or _awaits_reply(messages, asked, lines):
                branch.lost_at.append(at)
    if not any(message.role in _SPEAKERS for message in branch.lost):
        branch.lost_at = []


def _awaits_reply(messages: list[Stored], asked: int, lines: list[list[Stored]]) -> bool:
    """A reply is not missed if its question has since been edited, removed or answered."""
    question = messages[asked]
    for line in lines:
        places = [at for at, message in enumerate(line) if message == question]
        for at in places[messages[:asked].count(question) :][:1]:
            return not any(m.is_reply for m in absent(in_turns(line[at:])[0], messages[asked:]))
    return False


def note_losses(tree: Tree, thread: Thread, live: list[str], branches: list[Branch]) -> None:
    for branch in branches:
        is_left = (m.role in _SPEAKERS and m not in branch.recovered for m in branch.said)
        if not branch.lost and any(is_left):
            thread.set_apart("edited")
    if not (losing := sorted((b for b in branches if b.lost), key=lambda branch: branch.ids)):
        return
    lost = [message for branch in losing for message in branch.lost]
    numbers = {"question": len(questions(lost)), "reply": sum(m.is_reply for m in lost)}
    what = " and ".join(counted(n, noun) for noun, n in numbers.items() if n) or "a tool call"
    where = "a dead branch" if len(losing) == 1 else f"{len(losing)} dead branches"
    causes = " ".join(dict.fromkeys(branch.cause for branch in losing))
    losses = tuple(
        Loss(b.tip.id, tuple(b.tip.places_of(b.lost_at)), _is_certain(tree, b, live, branches))
        for b in losing
    )
    thread.note("lost_turn", f"Lost on {where}: {what}. {causes}", lost=tuple(lost), losses=losses)


def _is_certain(tree: Tree, branch: Branch, live: list[str], branches: list[Branch]) -> bool:
    """A customer who has cleared the thread since meant this turn to go too."""
    if branch.cause == forks.EITHER:
        return False
    for trunk in (other for other in branches if branch.fork in other.ids):
        return _is_certain(tree, trunk, live, branches)
    now = tree.newest[""].messages
    from_the_fork = (tree.load(each) for each in live if each >= (branch.fork or ""))
    around = next(filter(None, map(messages_at, from_the_fork)), [])
    left = {message.id or message for message in now if message.role != "system"}
    is_summarised = any(message.role == "summary" for message in now)
    return is_summarised or any((message.id or message) in left for message in around)
