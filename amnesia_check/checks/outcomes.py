"""What a check says when no rule was broken. It says no more than was tried."""

import shlex

from amnesia_check.checks import odd_ids
from amnesia_check.checks.scenario import HOSTED, KEEPS_SESSIONS_APART, MAKES_IDS, TAKES_A_USER
from amnesia_check.checks.verdict import Run, Verdict, passed, skipped, unknown
from amnesia_check.engine.long_turns import holds_every_turn, is_stuck, met_outage, said_tokens
from amnesia_check.engine.script import tags_of, talks_in
from amnesia_check.engine.summaries import summary_calls
from amnesia_check.engine.tool_turns import calls_made, results, runs_in
from amnesia_check.rules.keeping import word_for_word
from amnesia_check.rules.summaries import has_summarised, outlives_a_restart
from amnesia_check.rules.tools import results_to_keep, tool_error

TOO_FEW_TURNS = unknown("The bot keeps too few turns to show a lost one.")


def isolation(run: Run) -> Verdict:
    similar = [turn for each in odd_ids.SIMILAR_IDS for turn in run.plays[each].turns]
    evidence = "No prompt held another session's text, even with similar ids."
    if MAKES_IDS in run.traits:
        evidence = "No prompt held another session's text. The app made the ids."
    elif refused := {turn.session for turn in similar if turn.error}:
        evidence = (
            f"No prompt held another session's text. The bot raised on {len(refused)} of "
            f"{len({turn.session for turn in similar})} similar ids, so those were not tried."
        )
    if any(turn.error for turn in run.plays[odd_ids.OVERLAPPING].turns):
        evidence += " It raised when two sessions overlapped, so that was not tried."
    return _unless_a_tool_leaks(run, passed(evidence))


def users(run: Run) -> Verdict:
    if not run.plays:
        return skipped("The bot takes no user id beside its session id.")
    first, _, again = talks_in(run.plays[odd_ids.USERS_APART].turns)
    heard = {tag for turn in again for call in turn.calls for tag in tags_of(call.prompt)}
    follows = any(turn.key in heard for turn in first)
    if not (follows or TAKES_A_USER in run.traits):
        unused = "The graph seems to use no user id: no fact followed a user to a new session."
        return _unless_a_tool_leaks(run, skipped(unused))
    evidence = "No prompt held another user's text"
    if KEEPS_SESSIONS_APART in run.traits:
        if any(turn.error and not turn.tools for turn in run.plays[odd_ids.SAME_SESSION].turns):
            evidence += ". The bot raised when a second user gave the same session id"
        else:
            evidence += ", even when two users gave the same session id"
    reach = "reached" if follows else "did not reach"
    verdict = passed(f"{evidence}. A user's fact {reach} their own new session.")
    return _unless_a_tool_leaks(run, verdict)


def _unless_a_tool_leaks(run: Run, verdict: Verdict) -> Verdict:
    if not run.unnamed_tools:
        return verdict
    doubt = f"But a tool may hold memory, and these never ran: {', '.join(run.unnamed_tools)}."
    advice, holds = name_the_tools(run), verdict.status == "pass"
    return unknown(f"{verdict.evidence} {doubt}", advice=advice, holds_in_part=holds)


def name_the_tools(run: Run) -> str:
    options = " ".join(f"--tool {shlex.quote(name)}" for name in run.unnamed_tools)
    return f"A tool that you name really runs. If that is safe, give {options}."


def replicas(run: Run) -> Verdict:
    if len(run.excused) > 1:
        return unknown("Even in one process, the third prompt held no earlier turn.")
    if run.excused:
        return passed("With turns going A, B, A, the bot kept as much as it does alone.")
    return passed("With turns going A, B, A, the third prompt held both others.")


def concurrency(run: Run) -> Verdict:
    if run.excused & {"locker", "ticket"}:
        return TOO_FEW_TURNS
    evidence = []
    for play in run.plays.values():
        first, second = play.turns[-1].asks
        where = "in one process" if first.replica == second.replica else "across two processes"
        how = "saw the first" if second.held else "waited for the first"
        if not second.holds(first):
            how = "had a stale read (its prompt lacked the first)"
        evidence.append(f"Overlapping turns were both kept {where}; the second {how}.")
    if len(run.plays) == 1:
        evidence.append("Two processes were not tried, since the replicas check does not pass.")
    return passed(" ".join(evidence))


def retention(run: Run) -> Verdict:
    kept = word_for_word(run.turns[: run.options.turns + 2])
    return passed(
        f"After {run.options.turns} more turns the prompt held turn 1's fact, and {kept}. A new "
        "fact then reached the next prompt."
    )


def text(run: Run) -> Verdict:
    told, asked, _ = run.turns
    if not asked.holds(told):
        return TOO_FEW_TURNS
    if untried := [part for part in ("a question", "a reply") if part in run.excused]:
        return passed(
            "Turns with odd characters worked, and their fact was kept. The bot does not send "
            f"{' or '.join(untried)} again word for word, so that was not compared."
        )
    return passed("Odd characters in a question and a reply reached the next prompt whole.")


def without_tools(run: Run) -> Verdict:
    if not run.unnamed_tools:
        return skipped("The bot offers the model no tool that runs code.")
    return unknown("The bot has tools, and none was called.", advice=name_the_tools(run))


def why_it_never_worked(name: str, run: Run) -> Verdict:
    if error := _first_error(run, name):
        return unknown(f"{name} never did its work. {error}", advice="--tool takes arguments.")
    if name not in run.options.watched:
        return unknown(
            f"The runs of {name} cannot be counted. That takes a LangChain tool, or a function of "
            "that name in the bot's own files, which runs only when the model calls it."
        )
    return unknown(
        f"The model called {name}, and it never ran, even after a yes.",
        advice="If it waits for an approval on another route, give --approve and --reject, or "
        "diagnose a function that answers it.",
    )


def _first_error(run: Run, name: str) -> str:
    return next(filter(None, (tool_error(t) for t in run.turns if t.tools[:1] == (name,))), "")


def tools(run: Run) -> Verdict:
    if not run.options.tools:
        return without_tools(run)
    talk = run.turns
    if not (used := [turn for turn in talk if turn.tools and calls_made(turn)]):
        return unknown("The bot did not offer the named tools again, so none was called.")
    for name in (n for n in run.options.tools if n in run.options.watched and not runs_in(talk, n)):
        return why_it_never_worked(name, run)
    if not talk[-1].calls:
        return unknown(
            f"After a call of {used[-1].tools[0]} the bot waited, and neither text, no nor yes "
            "made it call the model again. Diagnose a function that also answers the approval."
        )
    evidence = [f"In {len(talk)} turns, every prompt had each tool call with its result."]
    ends = {"paused" if turn.paused is not None else "raised" * bool(turn.error) for turn in used}
    evidence += [
        f"After a tool turn {how}, the next turn worked."
        for how in ("raised", "paused")
        if how in ends
    ]
    evidence += filter(None, (_first_error(run, name) for name in run.options.tools))
    # A graph may end at its tool, and show the result only in the next turn.
    if any(results_to_keep(talk)) or any(any(results(t, talk)) for t in used if not t.error):
        return passed(" ".join([*evidence, "A result reached the next turn's prompt."]))
    untried = "No call gave the model a result, so keeping one was not tried."
    return passed(" ".join([*evidence, untried]), advice="--tool takes arguments.")


def stop(run: Run) -> Verdict:
    if not any(turn.stopped for turn in run.turns):
        advice = "If another function does, diagnose it as FILE:NAME."
        return skipped("The bot does not stream its reply.", advice=advice)
    if "ticket" in run.excused:
        return TOO_FEW_TURNS
    return passed("After a stream was closed part-way, the next prompt held its question.")


def overflow(run: Run) -> Verdict:
    talk = [turn for turn in run.turns if not turn.tools][:-2]
    context = f"{run.options.context_tokens:,} tokens"
    if holds_every_turn(talk):
        return unknown(
            f"The bot takes only short turns, and {len(talk)} of them did not fill {context}. Its "
            "prompt still held them all.",
            advice="Try a lower --context-tokens.",
        )
    how = f"A conversation of long turns outgrew {context}"
    if said_tokens(talk) <= run.options.context_tokens:
        how = f"The bot takes only short turns, and kept {len(talk)} of them within {context}"
    refused = any(turn.answer and turn.answer.refusal for turn in talk)
    remark = " On the way, the model refused a long turn." * refused
    return passed(f"{how}. The bot then answered a short turn, and remembered it.{remark}")


def summary(run: Run) -> Verdict:
    talk = talks_in(run.turns)[0]
    if not has_summarised(talk):
        if any(call.is_summary for call in summary_calls(talk)):
            return skipped("The bot asks for summaries, but no turn ever left its prompt.")
        if is_stuck(talk[-1]) and not any(call.refusal for call in talk[-1].calls):
            return unknown("The bot stopped answering before it asked for any summary.")
        return skipped("The bot asked for no summary, even in a conversation of long turns.")
    outage = "A summary call that failed lost nothing."
    if not any(map(met_outage, talk)):
        outage = "A summary call could not be made to fail, so that was not tried."
    restart = "The summary outlived a restart."
    if HOSTED in run.traits:
        restart = "A restart is the host's to outlive, so that was not tried."
    elif not outlives_a_restart(run.turns):
        restart = "The bot keeps nothing through a restart, so that was not tried."
    return passed(f"No turn left the prompt before the summariser had read it. {outage} {restart}")
