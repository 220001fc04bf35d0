"""Why a fact is not in a prompt: from what was seen, where that can tell."""

from labsupport.checks.report import Verdict, failed, likely
from labsupport.checks.script import TaggedTurn, tags_in
from labsupport.checks.table import TABLE
from labsupport.checks.trial import Trial
from labsupport.conversation.transcript import ModelCall
from labsupport.model.summaries import may_ask_for_notes


def contents(turn: TaggedTurn) -> str:
    """What a prompt that lacks something held in its place."""
    if not turn.answer:
        return "That turn never called the model."
    if set(turn.tags) == {turn.key}:
        return "The prompt held the new question and no earlier turn."
    return "The prompt did not hold the number."


def summaries(trial: Trial, session: str) -> list[ModelCall]:
    """Side calls that ask for a summary, or whose notes a later turn's prompt held."""
    talk = [turn for turn in trial.turns if turn.session == session]
    reused = {tag for turn in talk for tag in set(turn.tags) - {c.key for c in turn.calls}}
    aside = (call for turn in talk for call in turn.calls if call is not turn.answer)
    return [c for c in aside if c.is_summary and (c.key in reused or may_ask_for_notes(c.prompt))]


def forgot(trial: Trial, told: TaggedTurn, asked: TaggedTurn, evidence: str, guess: str) -> Verdict:
    talk = [turn for turn in trial.turns if turn.session == told.session]
    summarising = summaries(trial, told.session)
    earlier_calls = asked.calls[: asked.calls.index(asked.answer)] if asked.answer else []
    has_recall = "recall" in trial.verdicts
    lesson = ""
    if error := next(filter(None, (turn.failed_save for turn in talk[:-1])), None):
        cause = f"The save failed. LangChain logged {trial.steady(error)} and returned the reply."
        lesson = TABLE["restart"].lesson
    elif any(
        told.key in tags_in(call.prompt.text)
        for call in earlier_calls
        if not (has_recall and call in summarising)  # a summariser is meant to read old turns
    ):
        cause = (
            "The history is loaded: the fact reached an earlier model call of that turn. The "
            "prompt of the call that answers is not given it."
        )
        lesson = TABLE["structure"].lesson
    elif asked.has_checkpointer is False and not has_recall:
        cause = "The graph has no checkpointer, so it carries nothing from one turn to the next."
        lesson = TABLE["duplication"].lesson
    else:
        cause = likely(guess)
    cause = "The bot does summarise. " * bool(summarising) + cause
    return failed(evidence, cause, lesson).at(asked)
