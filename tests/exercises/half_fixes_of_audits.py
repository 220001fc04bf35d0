"""What a learner tries first in lesson 17, in the form of half_fixes.py."""

LOST = '    lost = history[1].values["messages"]\n'
UPDATE = "agent.update_state(thread,"
DEAD = """    by_config, live = {str(state.config): state for state in history}, [history[0]]
    while live[-1].parent_config:
        live.append(by_config[str(live[-1].parent_config)])
    dead = [state for state in reversed(history) if state not in live]
    held = lambda states: {m.id: m for s in states for m in s.values.get("messages", [])}
    new = lambda states: [m for id, m in held(states).items() if id not in held(live)]
"""
LOCK = {
    "import sqlite3\n": "import sqlite3\nfrom filelock import FileLock\n",
    "    return agent.invoke": '    with FileLock("turn.lock"):\n        return agent.invoke',
}


def putting_back(expression):
    return {LOST: f"{DEAD}    lost = {expression}\n"}


HALF_FIXES = {
    "17": {
        "a lock, and no repair": ("recovery", "still lacked", LOCK),
        "all that any checkpoint holds": (
            "recovery", "removed message", putting_back("list(held(history[::-1]).values())")),
        "all that the dead branches hold": (
            "recovery", "removed message again", putting_back("list(held(dead).values())")),
        "only the newest dead branch": ("recovery", "still lacked", putting_back("new(dead[-1:])")),
        "going back to the dead branch": (
            "recovery", "removed message",
            putting_back("[]") | {UPDATE: "agent.update_state(dead[-1].config,"}),
        "only the questions": (
            "recovery", "still lacked", putting_back("new(dead)[::2]")),
        "known by their words": (
            "recovery", "still lacked",
            putting_back("[m for m in new(dead) if m.text not in str(held(live))]")),
        "without their ids": (
            "recovery", "more often", putting_back("[(m.type, m.text) for m in new(dead)]")),
        "newest first": ("recovery", "out of order", putting_back("new(dead[::-1])")),
    },
}  # fmt: skip
