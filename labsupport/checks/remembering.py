"""Is an earlier turn in the prompt: at once, after a restart, on a replica, much later?"""

from labsupport.bots import BotProcess
from labsupport.checks.player import Turn
from labsupport.checks.report import Check, failed, passed, skipped
from labsupport.checks.rig import Rig, new_session

RUNAWAY_COPIES = 200  # of one message in one prompt: a history that doubles would never finish


def contents(turn: Turn) -> str:
    """What a prompt that lacks something held in its place."""
    if not turn.answer:
        return "That turn never called the model."
    if set(turn.tags) == {turn.line.tag}:
        return "The prompt held the new question and no earlier turn."
    return "The prompt did not hold the number."


def recall(rig: Rig) -> Check:
    told = rig.say(new_session(), rig.script.fact())
    asked = rig.say(told.session, rig.script.question(told.line))
    if asked.holds(told):
        return passed("recall", "The prompt of turn 2 held turn 1.")
    return failed(
        "recall",
        f"Turn 1 gave a locker number and turn 2 asked for it. {contents(asked)}",
        "The memory is built anew for each request (lesson 01), its key is not the prompt's "
        "variable (05), a graph has no checkpointer or no reducer (06), or the turn is never "
        "saved (08).",
    )


def restart(rig: Rig) -> Check:
    told = rig.say(new_session(), rig.script.fact())
    rig.kill_all()
    asked = rig.say(told.session, rig.script.question(told.line), rig.start())
    if asked.holds(told):
        return passed("restart", "After a kill and a new start, the prompt held the earlier turn.")
    return failed(
        "restart",
        "Turn 1 gave a locker number. The process was killed and started again, and turn 2 asked "
        f"for it. {contents(asked)}",
        "The history, or its summary, lives in the process and not in a store that outlives it.",
    )


def replicas(rig: Rig) -> Check:
    a, b = rig.live[0], rig.start()
    held = _third_prompt(rig, a, b)
    if all(held):
        return passed("replicas", "With turns going A, B, A, the third prompt held both others.")
    # A window of one turn loses the first in a single process too. That is for `retention`.
    alone = _third_prompt(rig, a, a)
    if not any(alone):
        return skipped("replicas", "Even in one process, the third prompt held no earlier turn.")
    lost = [f"turn {n + 1} (said to {'AB'[n]})" for n in (0, 1) if alone[n] and not held[n]]
    if not lost:
        return passed(
            "replicas", "With turns going A, B, A, the bot kept as much as it does alone."
        )
    return failed(
        "replicas",
        f"Two live processes took turns A, B, A. The third prompt lacked {' and '.join(lost)}.",
        "Each process keeps or caches its own history, and does not read a shared store on every "
        "turn.",
    )


def _third_prompt(rig: Rig, a: BotProcess, b: BotProcess) -> list[bool]:
    first = rig.say(new_session(), rig.script.fact(), a)
    second = rig.say(first.session, rig.script.fact("ticket"), b)
    third = rig.say(first.session, rig.script.question(first.line, second.line), a)
    return [third.holds(first), third.holds(second)]


def talk_on(rig: Rig, talk: list[Turn], length: int) -> bool:
    """Lengthen a conversation with small talk. False if its history grew out of hand."""
    if not talk:
        talk.append(rig.say(new_session(), rig.script.fact()))
    while len(talk) < length:
        if talk[-1].tags.count(talk[0].line.tag) > RUNAWAY_COPIES:
            return False
        talk.append(rig.say(talk[0].session, rig.script.small_talk(len(talk))))
    return True


def retention(rig: Rig, talk: list[Turn]) -> Check:
    turns = rig.plan.turns
    if not talk_on(rig, talk, turns + 1):
        return failed(
            "retention",
            f"The bot cannot last {turns} turns: the prompt of turn {len(talk)} already held turn "
            f"1 more than {RUNAWAY_COPIES} times.",
            "The history multiplies with each turn, and soon exceeds any model's context.",
            lesson_of="duplication",
        )
    asked = rig.say(talk[0].session, rig.script.question(talk[0].line))
    kept = f"{sum(map(asked.quotes, talk))} of the {len(talk)} earlier turns word for word"
    talk.append(asked)
    if asked.holds(talk[0]):
        evidence = f"After {turns} more turns the prompt held turn 1's fact, and {kept}."
        return passed("retention", evidence)
    return failed(
        "retention",
        f"Turn 1 gave a locker number. After {turns} more turns the prompt lacked it, and held "
        f"{kept}. If that window is intended, --turns accepts it.",
        "A window or a token limit drops old turns, and no summary or retrieval brings them back.",
    )
