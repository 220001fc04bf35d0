"""A thread's checkpoints as its turns in time."""

from amnesia_check.audit.branches import Branch
from amnesia_check.audit.checkpoints import Tree
from amnesia_check.audit.judging import absent
from amnesia_check.audit.records import Unreadable
from amnesia_check.audit.stored import Stored
from amnesia_check.audit.thread import Row, Thread, in_turns


def story(tree: Tree, thread: Thread, live: list[str], branches: list[Branch]) -> list[Row]:
    """What each checkpoint added to the one before it. A row ends where a branch leaves it."""
    rows: list[tuple[str, Row, Row | None]] = []  # with its first id, and the row that it continues
    forks: dict[str | None, tuple[Row | None, list[Stored]]] = {
        b.fork: (None, []) for b in branches
    }
    now = {message.id or message for message in thread.messages}
    for branch in [None, *branches]:
        last, before = forks[branch.fork] if branch else (None, [])
        said, previous, goes_on = set(branch.said if branch else ()), branch and branch.fork, False
        for checkpoint in tree.each(branch.ids if branch else live):
            try:
                added, before = absent(checkpoint.messages, before), checkpoint.messages
                time = str(checkpoint.record.get("ts", ""))[:23].replace("T", " ")
                is_a_step = checkpoint.source == "loop"
                follows_a_gap = tree.parents[checkpoint.id] != previous
                follows_a_gap |= not (previous or checkpoint.is_in_first_turn)
            except Unreadable as error:
                thread.note_unreadable("An older checkpoint", error)
                added = []
            for turn in (turns := in_turns(m for m in added if not branch or m in said)):
                state = "live" if any((m.id or m) in now for m in turn) else "removed"
                state = _dead_state(branch, turn) if branch else state
                is_reply = turn[0].role in ("assistant", "tool") and is_a_step
                if last and goes_on and is_reply and last.state == state:
                    last.messages, last.checkpoint = last.messages + turn, checkpoint.id
                else:  # After a gap, the time is that of the checkpoint's own turn alone.
                    has_time = not follows_a_gap or (turn is turns[-1] and is_a_step)
                    row = Row(turn, state, time * has_time, checkpoint.id)
                    rows.append((checkpoint.id, row, last))
                    last, goes_on = row, True
            if checkpoint.id in forks:
                forks[checkpoint.id], goes_on = (last, before), False
            previous = checkpoint.id
    rows.sort(key=lambda entry: entry[0])
    numbers = {id(row): number for number, (_, row, _) in enumerate(rows, 1)}
    for _, row, continued in rows:
        row.after = numbers.get(id(continued))
    return [row for _, row, _ in rows]


def _dead_state(branch: Branch, turn: list[Stored]) -> str:
    if not set(branch.lost).isdisjoint(turn):
        return "lost"
    return "replaced" if branch.recovered.isdisjoint(turn) else "recovered"
