"""A thread's checkpoints as its turns in time."""

from amnesia_check.audit.branches import Branch
from amnesia_check.audit.checkpoints import Tree
from amnesia_check.audit.judging import absent
from amnesia_check.audit.records import Stored, Unreadable
from amnesia_check.audit.thread import Row, Thread, in_turns


def story(tree: Tree, thread: Thread, live: list[str], branches: list[Branch]) -> list[Row]:
    """What each checkpoint added to the one before it. A row ends where a branch leaves it."""
    rows: list[tuple[Row, Row | None]] = []  # each with the one that it continues
    forks: dict[str | None, tuple[Row | None, list[Stored]]] = {
        b.fork: (None, []) for b in branches
    }
    now = {message.id or message for message in thread.messages}
    # A branch can leave another branch, which then has the newer tip.
    for branch in [None, *sorted(branches, key=lambda b: b.ids[-1], reverse=True)]:
        last, before = forks[branch.fork] if branch else (None, [])
        said, lost = (set(branch.said), set(branch.lost)) if branch else (set(), set())
        goes_on = False
        for checkpoint in filter(None, map(tree.load, branch.ids if branch else live)):
            try:
                added, before = absent(checkpoint.messages, before), checkpoint.messages
                time = str(checkpoint.record.get("ts", ""))[:23].replace("T", " ")
            except Unreadable as error:
                thread.note_unreadable("An older checkpoint", error)
                added = []
            for turn in in_turns(m for m in added if not branch or m in said):
                state = "live" if any((m.id or m) in now for m in turn) else "removed"
                if branch:
                    state = "recovered" if lost.isdisjoint(turn) else "lost"
                is_reply = turn[0].role in ("assistant", "tool")
                if last and goes_on and is_reply and last.state == state:
                    last.messages, last.checkpoint = last.messages + turn, checkpoint.id
                else:
                    rows.append((Row(turn, state, time, checkpoint.id), last))
                    last, goes_on = rows[-1][0], True
            if checkpoint.id in forks:
                forks[checkpoint.id], goes_on = (last, before), False
    rows.sort(key=lambda pair: pair[0].time)
    numbers = {id(row): number for number, (row, _) in enumerate(rows, 1)}
    for row, continued in rows:
        row.after = numbers.get(id(continued))
    return [row for row, _ in rows]
