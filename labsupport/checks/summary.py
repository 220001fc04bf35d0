"""In a bot that summarises, is every turn in the prompt or in the summary?"""

from labsupport.checks.coverage import covered, summary_calls
from labsupport.checks.long_turns import SHORT, LongTurns, is_answered
from labsupport.checks.report import Verdict, failed, likely, passed, skipped
from labsupport.checks.script import TaggedTurn, own_words, tags_of
from labsupport.checks.trial import Trial

# With this many turns, those that a bot keeps word for word are a small part of what triggers its
# summary.
TURNS_A_SUMMARY = 40


def check(trial: Trial) -> Verdict:
    talk = LongTurns(trial)
    if not talk.go_on(lambda: summary_calls(talk.turns) and not talk.holds_every_turn()):
        trial.outgrown = talk
        if summary_calls(talk.turns):
            return skipped("The bot asks for summaries, but no turn ever left its prompt.")
        if talk.is_stuck and not any(call.refusal for call in talk.turns[-1].calls):
            return skipped("The bot stopped answering before it asked for any summary.")
        return skipped("The bot asked for no summary, even in a conversation of long turns.")
    if fault := _never_shown(talk.turns):
        return fault
    talk.size = max(SHORT, min(talk.size, talk.said_tokens // TURNS_A_SUMMARY))
    again = _until_next_summary(talk)
    if talk.is_stuck:
        return _stuck(trial, talk, "After its first summary")
    if fault := _never_shown(talk.turns) or _not_carried(talk, _ask(trial, talk)):
        return fault
    evidence = ["No turn left the prompt before the summariser had read it."]
    for step in [_outage, _restart] if again else [_restart]:
        if (verdict := step(trial, talk)).status == "fail":
            return verdict
        evidence.append(verdict.evidence)
    evidence += ["It asked for one summary only, so a failed one was not tried."] * (not again)
    return passed(" ".join(evidence))


def _until_next_summary(talk: LongTurns) -> bool:
    """One that reads a turn from now on. Another may come first, for the turns that were kept."""
    known = len(talk.turns)

    def has_come() -> bool:
        new = {turn.key for turn in talk.turns[known:]}
        calls = summary_calls(talk.turns)
        return any(new.intersection(tags_of(c.prompt)) for c in calls if calls[c] >= known)

    return talk.go_on(has_come, steady=2 * TURNS_A_SUMMARY)


def _ask(trial: Trial, talk: LongTurns) -> TaggedTurn:
    """For the first fact, which brings it back in a bot that searches its summaries."""
    return talk.say(trial.script.question(talk.turns[0]))


def _never_shown(talk: list[TaggedTurn]) -> Verdict | None:
    calls, shown = summary_calls(talk), set[str]()
    answered = [turn for turn in talk if is_answered(turn)]
    for at, turn in enumerate(talk):
        mine = [call for call in turn.calls if call in calls]
        before = turn.calls[: turn.calls.index(turn.answer)] if turn.answer else []
        shown.update(tag for call in mine if call in before for tag in tags_of(call.prompt))
        known = shown.union(turn.tags)
        lost = [each for each in talk[:at] if is_answered(each) and each.key not in known]
        if lost and is_answered(turn):
            cause = (
                "the summariser is given only the end of what is removed. SummarizationMiddleware "
                "gives it 4,000 tokens, unless trim_tokens_to_summarize=None"
                if any(each.key in shown for each in talk[talk.index(lost[-1]) : at])
                else "turns are trimmed from the prompt sooner than they are summarised"
            )
            evidence = f"The prompt of turn {at + 1} lacked {_named(lost, talk)}"
            return failed(
                f"{evidence}, which the summariser had not been shown.", likely(cause)
            ).at(turn)
        shown.update(tag for call in mine for tag in tags_of(call.prompt))
    # A reply may wait for the next summary. It is lost once a later one has been read.
    read = [at for at, turn in enumerate(answered) if turn.mark in shown]
    known = shown.union(answered[-1].tags)
    if lost := [turn for turn in answered[: max(read, default=0)] if turn.mark not in known]:
        return failed(
            f"The reply of {_named(lost[:1], talk)} left the prompt, and the summariser was never "
            "shown it.",
            likely("the messages that are summarised and those that are kept leave a gap"),
        )
    return None


def _not_carried(talk: LongTurns, asked: TaggedTurn) -> Verdict | None:
    if not (lost := _lacking(talk, asked)):
        return None
    is_sent = any(call.key in asked.tags for call in summary_calls(talk.turns))
    return failed(
        f"The summariser had read {_named(lost, talk.turns)}, but the prompt of turn "
        f"{len(talk.turns)} held no summary that was made from that.",
        likely(
            "a new summary is written without the one before, or is not saved"
            if is_sent
            else "the summary is trimmed as the oldest message, or is never added to the prompt"
        ),
    )


def _outage(trial: Trial, talk: LongTurns) -> Verdict:
    """Make the next request for a summary fail, and talk on until one has succeeded."""
    *_, earlier, last = summary_calls(talk.turns)
    answering = {w for turn in talk.turns if turn.prompt for w in own_words(turn.prompt)}
    telling = own_words(last.prompt) - answering
    telling = telling & own_words(earlier.prompt) or telling

    def has_failed() -> bool:
        return any(c.refusal and c.refusal.status >= 500 for c in talk.turns[-1].calls)

    talk.to_fail = lambda words: len(words & telling) > len(telling) / 2
    did_fail = bool(telling) and talk.go_on(has_failed, steady=2 * TURNS_A_SUMMARY)
    talk.to_fail, failed_at = None, len(talk.turns)
    if not did_fail:
        return passed("A summary call could not be made to fail, so that was not tried.")
    _until_next_summary(talk)
    when = f"A request for a summary failed in turn {failed_at}."
    if talk.is_stuck or not is_answered(asked := _ask(trial, talk)):
        return _stuck(trial, talk, f"{when} From then on")
    read = {tag for call in summary_calls(talk.turns) for tag in tags_of(call.prompt)}
    if lost := [t for t in _lacking(talk, asked) if t is talk.turns[0] or t.key not in read]:
        return failed(
            f"{when} Later, neither the prompt nor its summary held {_named(lost, talk.turns)}.",
            likely("turns are removed, or the summary is replaced, although the call has failed"),
        )
    return passed("A summary call that failed lost nothing.")


def _restart(trial: Trial, talk: LongTurns) -> Verdict:
    if trial.is_hosted:
        return passed("A restart is the host's to outlive, so that was not tried.")
    told = trial.say(trial.script.fact())
    lacked = _lacking(talk, _ask(trial, talk))
    trial.engine.restart()
    if not trial.say(trial.script.question(told)).holds(told):
        return passed("The bot keeps nothing through a restart, so that was not tried.")
    if not is_answered(asked := _ask(trial, talk)):
        return _stuck(trial, talk, "After a restart")
    if lost := [turn for turn in _lacking(talk, asked) if turn not in lacked]:
        return failed(
            "A short history outlives a restart, but a summary does not. After a kill and a new "
            f"start, neither the prompt nor its summary held {_named(lost, talk.turns)}.",
            likely("the summary is kept in the process, and only the messages are in the store"),
        )
    return passed("The summary outlived a restart.")


def _lacking(talk: LongTurns, asked: TaggedTurn) -> list[TaggedTurn]:
    held = covered(talk.turns, asked)
    return [turn for turn in talk.turns if is_answered(turn) and turn.key not in held]


def _stuck(trial: Trial, talk: LongTurns, when: str) -> Verdict:
    error = talk.turns[-1].error
    what = f"raised {trial.steady(error)}" if error else "got no answer from the model."
    cause = "summarising leaves the history in a state that the bot cannot use"
    return failed(f"{when}, even a short turn {what}", likely(cause))


def _named(turns: list[TaggedTurn], talk: list[TaggedTurn]) -> str:
    first, last = (talk.index(turn) + 1 for turn in (turns[0], turns[-1]))
    if len(turns) == 1:
        return f"turn {first}"
    return f"{len(turns)} of " * (len(turns) <= last - first) + f"turns {first} to {last}"
