"""Lesson 17: recover(session_id) puts back what races lost, once, and nothing else."""

from collections import Counter
from itertools import pairwise

from amnesia_check.checks.trial import Trial
from amnesia_check.checks.verdict import Verdict, failed
from amnesia_check.engine.script import reply_marked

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
        if step:
            say(step)
        else:
            card = graph.get_state(thread).values["messages"][2:4]
            graph.update_state(thread, {"messages": [RemoveMessage(m.id) for m in card]})
    saver.conn.close()
"""
_STORY = (
    "In one of last week's threads, two races lost three turns, and support removed a card number."
)
_WHICH = "Follow `parent_config` from the newest checkpoint. What that line ever held is not lost."


def check(trial: Trial) -> Verdict | None:
    script = trial.script

    def turn(wording: str) -> tuple[str, str]:
        return script.line(wording).text, f"{reply_marked(script.tag())}."

    first, card = turn("My locker number is {}."), turn("Please charge card {}.")
    slow, slower, last = (turn("Is model {} in stock?") for _ in range(3))
    lost = [turn("Send it to depot {}."), turn("The code is {}."), (last[0], turn("{}")[1])]
    steps = [first, card, (*slow, lost[0]), None, (*slower, *lost[1:]), last]
    session = script.fact().session
    trial.engine.ask("A", "execute", f"{_LAST_WEEK}\n_last_week({session!r}, {steps!r})")
    kept = [first, slow, slower, last]
    for calls in ("After recover()", "After a second recover()"):
        trial.engine.ask("A", "recover", session)
        asked = trial.player.say(script.small_talk(session))
        if fault := _fault([message.text for message in asked.messages], kept, lost, card):
            return failed(f"{_STORY} {calls}, the next prompt {fault[0]}.", fault[1])
        kept.append((asked.text, f"{reply_marked(asked.mark)}."))
    return None


Pair = tuple[str, str]


def _fault(prompt: list[str], kept: list[Pair], lost: list[Pair], card: Pair) -> Pair | None:
    held, said = Counter(prompt), Counter(text for turn in kept + lost for text in turn)
    if any(card[0] in text for text in prompt):
        return "held the card number again", _WHICH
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
