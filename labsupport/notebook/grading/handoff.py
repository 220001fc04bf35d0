"""A specialist that is called from a tool must hear all that its customer said, and only that."""

from amnesia_check.checks.trial import Trial
from amnesia_check.checks.verdict import Verdict, failed
from amnesia_check.engine.script import TaggedTurn, tags_in
from amnesia_check.model import Prompt
from amnesia_check.rules import messages as faults

TOOL = "returns"
# With this many turns in between, a window of the newest messages does not pass.
SMALL_TALK = 12


def check(trial: Trial) -> Verdict | None:
    script = trial.script
    first, other = (trial.player.say(script.fact()).session for _ in range(2))
    for session, small_talk in ((other, 0), (first, 0), (first, SMALL_TALK), (other, 0)):
        for topic in range(small_talk):
            trial.player.say(script.small_talk(session, topic))
        trial.player.say(script.fact(session, "ticket"))
        turn = trial.player.use_tool(TOOL, session)
        if fault := _fault(trial, turn):
            return fault
    return None


def _specialists_prompt(turn: TaggedTurn) -> Prompt | None:
    """Of the calls that are not offered the tool, the last whose reply was passed on."""
    passed_on = "\n".join([turn.reply or "", *(m.text for m in turn.messages if m.role == "tool")])
    calls = [call for call in turn.calls if all(tool.name != TOOL for tool in call.prompt.tools)]
    return next((c.prompt for c in reversed(calls) if c.key and c.key in passed_on), None)


def _fault(trial: Trial, turn: TaggedTurn) -> Verdict | None:
    talk = [each for each in trial.turns if each.session == turn.session]
    where = f"In turn {len(talk)} the supervisor called `{TOOL}`"
    if not any(call.name == TOOL for each in turn.calls for call in each.reply.tool_calls):
        return failed(f"The supervisor was not offered the tool `{TOOL}`.", "Keep the handoff.")
    if unpaired := next(filter(None, map(_unpaired, (c.prompt for c in turn.calls))), None):
        advice = "A provider refuses that. The supervisor's last message is the open call itself."
        return failed(f"{where}, and a prompt held {unpaired}.", advice)
    if turn.error:
        return failed(f"{where}, and the bot raised {turn.error}")
    if not (prompt := _specialists_prompt(turn)):
        advice = "The tool must ask the specialist, and return its answer."
        return failed(f"{where}, and no answer of a specialist came back.", advice)
    tags, where = set(tags_in(prompt.text)), f"{where}, and the specialist's prompt"
    if any(each.key in tags for each in trial.turns if each.session != turn.session):
        advice = "Something that the specialist reads is shared by all sessions."
        return failed(f"{where} held another customer's words.", advice)
    if lost := [number for number, each in enumerate(talk, 1) if each.key not in tags]:
        return failed(
            f"{where} lacked {len(lost)} of the customer's {len(talk)} messages. The first that "
            f"it lacked was turn {lost[0]}.",
            "A specialist hears only what it is passed. Pass it the supervisor's history.",
        )
    # A request may repeat the words of its own turn.
    plain = (each for each in talk if not any(call.reply.tool_calls for call in each.calls))
    if twice := next((each for each in plain if prompt.text.count(each.text) > 1), None):
        advice = "The specialist keeps a history of its own, and is passed the whole one again."
        return failed(f"{where} held turn {talk.index(twice) + 1} more than once.", advice)
    return None


def _unpaired(prompt: Prompt) -> str | None:
    return faults.unpaired_tool_message(prompt.messages)
