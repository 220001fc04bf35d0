"""In a bot that summarises, every turn is in the prompt or in the summary."""

from collections.abc import Iterator

from amnesia_check.engine.long_turns import holds_every_turn, is_stuck, met_outage
from amnesia_check.engine.script import Talk, tags_of, talks_in
from amnesia_check.engine.summaries import covered, summary_calls
from amnesia_check.rules.answering import silence
from amnesia_check.rules.fault import Fault, Turns

_ONLY_THE_END = "the summariser is given only the end of what is removed"


def has_summarised(talk: Talk) -> bool:
    """Whether the bot has asked for a summary, and has left a turn out of a prompt since."""
    if not (calls := summary_calls(talk)):
        return False
    first = next(at for at, turn in enumerate(talk) if calls[0] in turn.calls)
    return not all(holds_every_turn(talk[: at + 1]) for at in range(first, len(talk)))


def turns_are_read_before_they_go(turns: Turns) -> Iterator[Fault]:
    for whole in filter(has_summarised, talks_in(turns)):
        upset = (at for at, t in enumerate(whole) if t.fails_on or t.restarts > whole[0].restarts)
        if fault := _never_shown(whole[: next(upset, None)]):
            yield fault


def summary_is_carried(turns: Turns) -> Iterator[Fault]:
    """Each question's prompt holds all earlier turns, or a summary that was made from them."""
    # What a bot forgets in a short history too is for `restart` to report.
    is_durable = outlives_a_restart(turns)
    for whole in filter(has_summarised, talks_in(turns)):
        lacked: Talk = []
        for at, turn in enumerate(whole):
            talk = whole[: at + 1]
            if turn.restarts > whole[0].restarts and not is_durable:
                break
            if is_stuck(turn) and turn.in_long_talk:
                yield _stuck(talk)
                break
            if turn.asks:
                held = covered(talk, turn)
                lost = [t for t in talk if t.is_answered and t.key not in held and t not in lacked]
                yield from _not_carried(talk, lost)
                if lost and not _outage(talk):
                    break  # it loses turns anyway, so a later loss shows nothing
                lacked += lost


def outlives_a_restart(turns: Turns) -> bool:
    """Whether a short conversation's prompt held a fact that was told to an earlier process."""
    short = (turn for turn in turns if not turn.in_long_talk)
    return any(fact.restarts < t.restarts and t.holds(fact) for t in short for fact in t.asks)


def _never_shown(talk: Talk) -> Fault | None:
    calls, shown = set(summary_calls(talk)), set[str]()
    for at, turn in enumerate(talk):
        mine = [call for call in turn.calls if call in calls]
        before = turn.calls_before_answer
        shown.update(tag for call in mine if call in before for tag in tags_of(call.prompt))
        known = shown.union(turn.tags)
        lost = [each for each in talk[:at] if each.is_answered and each.key not in known]
        if lost and turn.is_answered:
            read_later = any(each.key in shown for each in talk[talk.index(lost[-1]) : at])
            sooner = "turns are trimmed from the prompt sooner than they are summarised"
            what = (
                f"The prompt of turn {at + 1} lacked {_named(lost, talk)}, which the summariser "
                "had not been shown."
            )
            return Fault(
                "dropped_unread", turn, what, guess=_ONLY_THE_END if read_later else sooner
            )
        shown.update(tag for call in mine for tag in tags_of(call.prompt))
    # A reply may wait for the next summary. It is lost once a later one has been read.
    answered = [turn for turn in talk if turn.is_answered]
    read = [at for at, turn in enumerate(answered) if turn.mark in shown]
    known = shown.union(answered[-1].tags)
    if lost := [turn for turn in answered[: max(read, default=0)] if turn.mark not in known]:
        what = (
            f"The reply of {_named(lost[:1], talk)} left the prompt, and the summariser was never "
            "shown it."
        )
        guess = "the messages that are summarised and those that are kept leave a gap"
        return Fault("dropped_unread", answered[-1], what, guess=guess)
    return None


def _not_carried(talk: Talk, lost: Talk) -> Iterator[Fault]:
    asked, calls = talk[-1], summary_calls(talk)
    read = {tag for call in calls for tag in tags_of(call.prompt)}
    if lost and asked.restarts > talk[0].restarts:
        yield Fault(
            "summary_lost_in_restart",
            asked,
            "A short history outlives a restart, but a summary does not. After a kill and a new "
            f"start, neither the prompt nor its summary held {_named(lost, talk)}.",
            guess="the summary is kept in the process, and only the messages are in the store",
        )
    elif outage := _outage(talk):
        if lost := [turn for turn in lost if turn is talk[0] or turn.key not in read]:
            what = f"{outage} Later, neither the prompt nor its summary held {_named(lost, talk)}."
            guess = "turns are removed, or the summary is replaced, although the call has failed"
            yield Fault("lost_in_failed_summary", asked, what, guess=guess)
    elif lost := [turn for turn in lost if turn.key in read]:
        what = (
            f"The summariser had read {_named(lost, talk)}, but the prompt of turn {len(talk)} "
            "held no summary that was made from that."
        )
        guess = "the summary is trimmed as the oldest message, or is never added to the prompt"
        if any(call.key in asked.tags for call in calls):
            guess = "a new summary is written without the one before, or is not saved"
        yield Fault("summary_not_carried", asked, what, guess=guess)


def _outage(talk: Talk) -> str:
    failed = (at for at, turn in enumerate(talk, 1) if met_outage(turn))
    return next((f"A request for a summary failed in turn {at}." for at in failed), "")


def _stuck(talk: Talk) -> Fault:
    when = f"{outage} From then on" if (outage := _outage(talk)) else "After its first summary"
    if talk[-1].restarts > talk[0].restarts:
        when = "After a restart"
    guess = "summarising leaves the history in a state that the bot cannot use"
    return Fault("stuck", talk[-1], f"{when}, even a short turn {silence(talk[-1])}", guess=guess)


def _named(turns: Talk, talk: Talk) -> str:
    first, last = (talk.index(turn) + 1 for turn in (turns[0], turns[-1]))
    if len(turns) == 1:
        return f"turn {first}"
    return f"{len(turns)} of " * (len(turns) <= last - first) + f"turns {first} to {last}"
