"""Lesson 17: recover(session_id) puts back what races lost, once, and nothing else."""

from collections import Counter
from collections.abc import Iterator, Set
from itertools import pairwise
from random import Random

from amnesia_check.checks.trial import Trial
from amnesia_check.engine.script import new_session, reply_marked
from labsupport.notebook.grading.sizes import past

# Real runs of last week's graph, so that a lock in today's bot does not undo the damage.
_LAST_WEEK = """
def _last_week(session, steps):
    import sqlite3, threading
    from langchain_core.messages import RemoveMessage
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, MessagesState, StateGraph

    def model(state):
        _, reply, *meanwhile = pending.pop()
        for turn in meanwhile:
            other = threading.Thread(target=say, args=[turn])
            other.start()
            other.join()
        return {"messages": [("ai", reply)]}

    def say(turn):
        pending.append(turn)
        graph.invoke({"messages": [("user", turn[0])]}, thread, durability="exit")

    pending, thread = [], {"configurable": {"thread_id": session}}
    saver = SqliteSaver(sqlite3.connect("checkpoints.db", check_same_thread=False))
    graph = StateGraph(MessagesState).add_node(model).add_edge(START, "model").compile(saver)
    for step in steps:
        if isinstance(step, tuple):
            say(step)
        elif not step:
            graph.update_state(thread, {"messages": []})
        else:
            removed = [m for m in graph.get_state(thread).values["messages"] if m.text in step]
            graph.update_state(thread, {"messages": [RemoveMessage(m.id) for m in removed]})
    saver.conn.close()
"""
MOST_CHECKPOINTS = 5000
_WHICH = "Follow `parent_config` from the newest checkpoint. What that line ever held is not lost."
Pair = tuple[str, str]


def faults(trial: Trial, dice: Random, limits: Set[int]) -> Iterator[str]:
    script, session = trial.script, new_session()

    def turn(wording: str = "Is model {} in stock?") -> Pair:
        return script.line(wording).text, f"{reply_marked(script.tag())}."

    def last_week(*steps: object) -> None:
        """A tuple is a turn, with those that it outlasts. A list is what support removes."""
        trial.engine.ask("A", "execute", f"{_LAST_WEEK}\n_last_week({session!r}, {steps!r})")

    first, slow, slower, again = (turn() for _ in range(4))
    removed = [turn(f"Please charge {dice.choice(['card', 'my Visa', 'account'])} {{}}."), turn()]
    lost = [turn("Send it to depot {}."), turn("My card is {}."), (again[0], turn()[1])]
    later = [turn() for _ in range(dice.randint(8, 12))]
    idle: list[object] = [[]] * past(limits, 0, MOST_CHECKPOINTS)
    cut = dice.randint(1, 2)
    steps: list[object] = [first, *removed, (*slow, *lost[:cut]), (*slower, *lost[cut:]), again]
    steps.insert(dice.randint(3, 4), list(removed[0]))
    last_week(*steps, *idle, *later[:-1], list(removed[1]), later[-1])
    kept = [first, slow, slower, again, *later]
    for calls in (
        "After recover()",
        "After a second recover()",
        "After one more removal and recover()",
    ):
        if "removal" in calls:
            removed.append(lost.pop(1))
            last_week(list(removed[-1]))
        trial.engine.ask("A", "recover", session)
        asked = trial.player.say(script.small_talk(session))
        if fault := _fault([message.text for message in asked.messages], kept, lost, removed):
            story = "In a thread of last week, two races lost three turns, and support removed two."
            yield f"{story} {calls}, the next prompt {fault[0]}. {fault[1]}"
        kept.append((asked.text, f"{reply_marked(asked.mark)}."))


def _fault(
    prompt: list[str], kept: list[Pair], lost: list[Pair], removed: list[Pair]
) -> Pair | None:
    held, said = Counter(prompt), Counter(text for turn in kept + lost for text in turn)
    if any(part in text for turn in removed for part in turn for text in prompt):
        return "held a removed message again", _WHICH
    if not all(held[text] for turn in kept for text in turn):
        return "lacked a turn that had never been lost", "Add to the live branch, and keep it."
    if said - held:
        advice = "Read every dead branch, and know a message by its id: words can be said twice."
        return "still lacked a lost question or reply", advice
    if any(held[text] > said[text] for text in said):
        return "held a message more often than it was said", "Keep each message's id."
    if not set(kept + lost) <= set(pairwise(prompt)):
        return "parted a question from its reply", "Put the messages back in their order."
    if [pair for pair in pairwise(prompt) if pair in lost] != lost:
        return "held the lost turns out of order", "get_state_history() gives the newest first."
    return None
