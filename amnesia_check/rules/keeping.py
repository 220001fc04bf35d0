"""Nothing that was acknowledged is lost: a prompt holds each fact that its question asks for."""

from collections.abc import Iterator
from dataclasses import replace

from amnesia_check.engine.script import TaggedTurn, Talk, tags_of, talks_in
from amnesia_check.engine.steps import RUNAWAY_COPIES, has_run_away
from amnesia_check.engine.summaries import summary_calls
from amnesia_check.engine.troubles import OTHER_TEXT, TROUBLES
from amnesia_check.rules import messages
from amnesia_check.rules.fault import Fault, Turns, likely
from amnesia_check.rules.reading import said_in
from amnesia_check.rules.tools import after_tool

_NO_MEMORY = (
    "the memory is built anew for each request (lesson 01), its key is not the prompt's "
    "variable (05), a graph has no reducer or a new thread each time (06), or the turn is "
    "never saved (08)"
)
_IN_THE_PROCESS = (
    "the history, or its summary, lives in the process and not in a store that outlives it"
)
_NOT_SHARED = (
    "each process keeps or caches its own history, and does not read a shared store on every turn"
)
_OLDEST_KEPT = (
    "a limit keeps the oldest messages in place of the newest, as LIMIT without DESC does, or the "
    "store has stopped taking new ones"
)
_NOT_COMMITTED = (
    "the question is not safely in the store when the stream is closed. Commit it before the "
    "first piece is sent"
)
_OVERWRITTEN = (
    "each turn reads the history, waits for the model and saves over what the other has saved"
)


def facts_are_kept(turns: Turns) -> Iterator[Fault]:
    for talk in talks_in(turns):
        for at, asked in enumerate(talk):
            waits = not asked.calls and any(turn.tools for turn in talk[:at])  # for an approval
            for told in asked.asks if not (asked.error or waits) else ():
                if not asked.holds(told):
                    yield replace(_loss(talk[: at + 1], told), lacks=told.about)


def overlapping_turns_are_whole(turns: Turns) -> Iterator[Fault]:
    """Where a prompt quotes the questions of two turns, each has its reply next after it."""
    for asked in (turn for turn in turns if turn.asks[1:] and not turn.in_long_talk):
        said = {each.key: (each.turn, each.role) for each in said_in(asked.asks)}
        quoted = [
            turn for turn in asked.asks if asked.quotes(turn) and not (turn.stopped or turn.after)
        ]
        if not all(turn.mark in asked.tags for turn in quoted):
            yield replace(_lost_in_a_race(asked), lacks="a reply")
        if messages.parted([said[tag] for tag in asked.tags if tag in said]).intersection(quoted):
            what = "A later prompt held a question parted from its reply."
            guess = f"question and reply are saved at different times, with {_lock(asked)}"
            yield Fault("parted_turn", asked, what, guess=guess, lacks="a whole turn")


def history_moves_on(turns: Turns) -> Iterator[Fault]:
    """It neither multiplies nor stands still, in the small talk before the first question."""
    for whole in talks_in(turns):
        talk = whole[: next((at for at, turn in enumerate(whole) if turn.asks), None)]
        if has_run_away(talk):
            yield Fault(
                "runaway",
                talk[-1],
                f"The bot cannot last: the prompt of turn {len(talk)} already held turn 1 more "
                f"than {RUNAWAY_COPIES} times.",
                "The history multiplies with each turn, and soon exceeds any model's context.",
                lesson="06",
            )
        # The same old small talk, three prompts in a row, shows it even if new facts are pinned.
        held = [set(turn.tags) - {turn.key} for turn in talk[-3:]]
        if any(turn.key in held[0] for turn in talk[1:-4]) and held == [held[0]] * 3:
            yield _newest_lost(talk, talk[-2])


def word_for_word(talk: Talk) -> str:
    *earlier, asked = talk
    return f"{sum(map(asked.quotes, earlier))} of the {len(earlier)} earlier turns word for word"


def _loss(talk: Talk, told: TaggedTurn) -> Fault:
    """What happened between the fact and its question names the fault."""
    asked, between = talk[-1], talk[talk.index(told) : -1]
    if told.trouble == OTHER_TEXT:
        what = f"A later prompt lacked the {told.about} number."
        return Fault("lost_turn", asked, what, guess=TROUBLES[OTHER_TEXT].cure)
    if any(turn.trouble or turn.repeats or turn.act for turn in between) and not told.stopped:
        guess = "the bot gets past what happened by starting a new history, or saves over the old"
        what = f"A later prompt lacked the {told.about} number."
        if not any(turn.paused is not None for turn in between):
            return Fault("lost_turn", asked, what, guess=guess)
    if used := next((turn for turn in between if turn.tools), None):
        what = f"{after_tool(used)} A later prompt lacked the turn before that one."
        guess = "the bot gets past the open call by starting a new history"
        return Fault("lost_turn", asked, what, guess=guess, lesson="14" * (used.paused is not None))
    if told.stopped:
        what = "The next prompt lacked that turn's question."
        return Fault("lost_question", asked, what, guess=_NOT_COMMITTED)
    if any(turn.stopped for turn in between):
        guess = "the stopped turn is saved over the history, and not added to it"
        return Fault("lost_turn", asked, "The next prompt lacked the turn before it.", guess=guess)
    if any(turn.beside for turn in between):
        return _lost_in_a_race(asked)
    if told.has_odd_text:
        return Fault("lost_turn", asked, "The next prompt lacked that turn.")
    if asked.in_long_talk:
        return Fault(
            "lost_turn",
            asked,
            f"After a conversation of long turns, with a context of {asked.context_tokens:,} "
            "tokens, the bot answered short turns. But the prompt of one lacked the turn just "
            "before it.",
            guess="a prompt that is too long is sent again with no history, or with the oldest",
        )
    return _plain_loss(talk, told, between)


def _plain_loss(talk: Talk, told: TaggedTurn, between: Talk) -> Fault:
    asked = talk[-1]
    if asked.restarts > told.restarts:
        return _explained(talk, told, _contents(asked), _IN_THE_PROCESS)
    if any(turn.replica != asked.replica for turn in between):
        lacked = f"turn {talk.index(told) + 1} (said to {told.replica})"
        return _explained(
            talk, told, f"The prompt of turn {len(talk)} lacked {lacked}.", _NOT_SHARED
        )
    if len(talk) == 2:
        return _explained(talk, told, _contents(asked), _NO_MEMORY)
    if between == [told]:
        return _newest_lost(talk, told)
    what = (
        f"Turn {talk.index(told) + 1} gave a {told.about} number. After {len(between) - 1} more "
        f"turns the prompt lacked it, and held {word_for_word(talk)}."
    )
    fault = _explained(talk, told, what, _why_the_oldest_went(talk, told))
    return replace(fault, advice="If that window is intended, --turns accepts it.")


def _newest_lost(talk: Talk, told: TaggedTurn) -> Fault:
    what = (
        f"The newest turns are the ones missing: the prompt of turn {len(talk)} lacked turn "
        f"{len(talk) - 1}."
    )
    return replace(_explained(talk, told, what, _OLDEST_KEPT), name="lost_newest")


def _lost_in_a_race(asked: TaggedTurn) -> Fault:
    # Which message goes can depend on a background write, so every loss is reported alike.
    what = "A later prompt lacked a question or a reply of theirs."
    return Fault("lost_turn", asked, what, guess=f"{_OVERWRITTEN}, with {_lock(asked)}")


def _lock(asked: TaggedTurn) -> str:
    is_shared = len({turn.replica for turn in asked.asks}) > 1
    return f"no lock {'that the processes share ' * is_shared}round the whole turn"


def _contents(asked: TaggedTurn) -> str:
    if not asked.answer:
        return "That turn never called the model."
    if set(asked.tags) == {asked.key}:
        return "The prompt held the new question and no earlier turn."
    return "The prompt did not hold the number."


def _explained(talk: Talk, told: TaggedTurn, what: str, guess: str) -> Fault:
    """With the cause that the transcript shows, and else with the guess."""
    asked, summaries = talk[-1], summary_calls(talk)
    has_some_memory = guess != _NO_MEMORY
    # A summariser is meant to read old turns.
    readers = [c for c in asked.calls_before_answer if not (has_some_memory and c in summaries)]
    cause, lesson = likely(guess), ""
    if error := next(filter(None, (turn.failed_save for turn in talk[:-1])), None):
        cause, lesson = f"The save failed. LangChain logged {error} and returned the reply.", "02"
    elif any(told.key in tags_of(call.prompt) for call in readers):
        cause = (
            "The history is loaded: the fact reached an earlier model call of that turn. The "
            "prompt of the call that answers is not given it."
        )
        lesson = "05"
    elif asked.has_checkpointer is False and not has_some_memory:
        cause = "The graph has no checkpointer, so it carries nothing from one turn to the next."
        lesson = "06"
    cause = "The bot does summarise. " * any(call.is_summary for call in summaries) + cause
    return Fault("lost_turn", asked, what, cause, lesson=lesson)


def _why_the_oldest_went(talk: Talk, told: TaggedTurn) -> str:
    saw_it = [told.key in tags_of(call.prompt) for call in summary_calls(talk)]
    if not saw_it:
        return "a window or a token limit drops old turns, and nothing brings them back"
    if not any(saw_it):
        return "turns are cut before the summariser reads them: it was never shown turn 1"
    if not saw_it[-1]:
        return "each summary replaces the one before: the last was not shown turn 1's fact"
    return "the summary is trimmed or never sent: the last one held the fact"
