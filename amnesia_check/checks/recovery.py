"""The check `recovery`: one bad turn of each kind, and then a plain one."""

from collections.abc import Iterator
from dataclasses import replace

from amnesia_check.checks.effects import upset
from amnesia_check.checks.forgetting import next_summary
from amnesia_check.checks.outcomes import name_the_tools
from amnesia_check.checks.scenario import Scenario
from amnesia_check.checks.verdict import Run, Verdict, passed, unknown
from amnesia_check.engine.steps import Answer, Ask, Retry, SmallTalk, Step, Tell, UseTool
from amnesia_check.engine.tool_turns import waited
from amnesia_check.engine.troubles import (
    AFTER_THE_WORK,
    EMPTY_SUMMARY,
    OF_A_CALL,
    OF_A_QUESTION,
    OTHER_TEXT,
    TROUBLES,
)
from amnesia_check.rules.answering import awaits_a_dead_lock

FILL_A_WINDOW = ("paste", "tool_loop")  # after these, a bot may rightly have dropped a fact


def waiting_tools(tools: Run) -> dict[str, bool]:
    """Each tool that the `tools` check has called, and whether it waits for an approval."""
    used = [turn for turn in tools.turns if turn.tools]
    return {turn.tools[0]: waited(turn, tools.options) for turn in reversed(used)}


def scenarios(run: Run) -> Iterator[Scenario]:
    def then_plain(trouble: str, *steps: Step) -> Scenario:
        plain = SmallTalk() if trouble in FILL_A_WINDOW else Ask()
        return Scenario([Tell(), *steps, plain], needs="restart" * (trouble == "kill"))

    for trouble in OF_A_QUESTION:
        yield then_plain(trouble, Tell("ticket", trouble=trouble))
    yield Scenario([Tell(), Tell("ticket", trouble="outage"), Retry(), Ask(("locker", "ticket"))])
    yield Scenario([Tell(), Retry(), Ask()])
    if run.has_passed("summary"):
        empty = replace(next_summary(run.earlier["summary"]), trouble=EMPTY_SUMMARY)
        yield then_plain(EMPTY_SUMMARY, empty)
    if not run.has_passed("tools"):
        return
    waits = waiting_tools(run.earlier["tools"])
    name = min(run.options.tools, key=lambda each: waits.get(each, True))
    for trouble in OF_A_CALL:
        yield then_plain(trouble, UseTool(name, trouble=trouble), Answer(approves=False))
    for waiting in (each for each in waits if waits[each]):
        meanwhile = Tell("ticket", trouble=OTHER_TEXT)
        yield Scenario([UseTool(waiting), meanwhile, Answer(approves=False), Ask(("ticket",))])
    if not waits[name]:
        yield then_plain("tool_loop", UseTool(name, trouble="tool_loop"))
    yield then_plain("late_error", *upset(name, waits[name], "late_error"))
    # A specialist is sent the history by another way than its supervisor is.
    for later in run.options.tools:
        yield Scenario([*upset(name, waits[name], "tool_error"), UseTool(later), Answer()])
    for trouble in AFTER_THE_WORK:
        yield then_plain(trouble, *upset(name, waits[name], trouble))


def outcome(run: Run) -> Verdict:
    met = {turn.trouble for turn in run.turns if turn.met_trouble}
    evidence = f"After each of {len(met)} kinds of bad turn, a plain turn had a sound history."
    if run.options.tools and not run.has_passed("tools"):
        doubt = "But bad calls of tools were not tried, since the tools check does not pass."
        return unknown(f"{evidence} {doubt}", holds_in_part=True)
    if run.unnamed_tools and not run.options.tools:
        doubt = "But bad calls of tools were not tried."
        return unknown(f"{evidence} {doubt}", advice=name_the_tools(run), holds_in_part=True)
    if any(map(awaits_a_dead_lock, run.turns)):
        doubt = "But after a kill the session stayed busy, perhaps until a lock expires."
        return unknown(f"{evidence} {doubt}", holds_in_part=True)
    tried = {turn.trouble for turn in run.turns}
    untried = ", ".join(kind.replace("_", " ") for kind in TROUBLES if kind in tried - met)
    return passed(evidence + f" These could not be brought on: {untried}." * bool(untried))
