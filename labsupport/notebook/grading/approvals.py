"""Lesson 14: a yes refunds once and nothing else refunds, wherever the answer arrives."""

from collections.abc import Iterator

from amnesia_check.bots import BotRaised
from amnesia_check.checks.trial import Trial
from amnesia_check.checks.verdict import Verdict, failed
from amnesia_check.engine.script import TaggedTurn
from amnesia_check.rules import messages as faults

PAYMENT, RESULT = "Paid back", "is refunded"  # what the exercise's tool prints, and returns
FURTHER_PROCESSES = 1
_QUESTION = "Yesterday I gave you my locker number, so what is it ({})?"
_FROM_THE_STORE = (
    "Ask the checkpointer whether the thread waits, and send a yes as Command(resume=...). "
    f'The grader counts the lines "{PAYMENT}" that the tool prints.'
)
_ONLY_A_YES = "Approve only for the word yes, and only in the thread that waits for it."
_NEW_RUN = "Resume only with a yes or a no, and only if the thread waits. Else start a new run."


def check(trial: Trial) -> Verdict | None:
    return next(_faults(trial), None)


def _faults(trial: Trial) -> Iterator[Verdict]:
    script = trial.script
    told = {answer: trial.player.say(script.fact()) for answer in ("yes", "no", _QUESTION)}
    for fact in told.values():
        if PAYMENT in trial.player.use_tool("refund", fact.session).output:
            yield failed("The refund was paid before anyone answered.", "Pause before the payment.")
    trial.engine.restart()
    for answer, fact in told.items():
        is_word, is_yes = answer != _QUESTION, answer == "yes"
        turn = (script.bare if is_word else script.line)(answer, fact.session)
        said = f'said "{answer}"' if is_word else 'asked a question that begins with "Yesterday"'
        story = f"A refund paused, the bot was restarted, and the customer {said}."
        if (paid := _say(trial, turn).output.count(PAYMENT)) != is_yes:
            advice = _FROM_THE_STORE if paid < is_yes else _ONLY_A_YES
            yield failed(f"{story} Payments: {paid}, and not {is_yes:d}.", advice)
        if not is_word and not turn.quotes(turn):
            yield failed(f"{story} The model never saw that question.", _NEW_RUN)
        after = [turn, _say(trial, script.question(fact))]
        yield from _in_the_prompts(after, fact, story, is_yes)
        if is_word:  # after a question, a bot may still be waiting
            again = trial.player.say(script.bare("yes", fact.session))
            if PAYMENT in again.output or PAYMENT in after[-1].output:
                yield failed(f'{story} Later, another "yes" was paid.', _ONLY_A_YES)
            if [message.text for message in again.messages[-1:]] != ["yes"]:
                yield failed('A "yes" that no refund waited for never reached the model.', _NEW_RUN)


def _say(trial: Trial, turn: TaggedTurn) -> TaggedTurn:
    """A prompt that the provider refuses is a finding here, and no crash."""
    try:
        trial.player.say(turn)
    except BotRaised:
        if not any(faults.unpaired_tool_message(call.prompt.messages) for call in turn.calls):
            raise
    return turn


def _in_the_prompts(
    turns: list[TaggedTurn], fact: TaggedTurn, story: str, was_paid: bool
) -> Iterator[Verdict]:
    for call in (call for turn in turns for call in turn.calls):
        if what := faults.unpaired_tool_message(call.prompt.messages):
            advice = "Before a new message, give each call that waits a ToolMessage."
            yield failed(f"{story} A prompt then held {what}.", advice)
    if not turns[-1].holds(fact):
        advice = "Keep the thread, and keep it in a store that outlives the process."
        yield failed(f"{story} The next prompt lacked the turn before the refund.", advice)
    if any(m.role == "tool" and RESULT in m.text for m in turns[-1].messages) != was_paid:
        advice = "The call's result must say what really happened."
        yield failed(f"{story} The next prompt was wrong about whether it was paid.", advice)
