"""Each tool call stands with its result, and a result reaches the next turn."""

from collections.abc import Iterator

from amnesia_check.engine.script import TaggedTurn, Talk, tags_of, talks_in, without_ids
from amnesia_check.engine.summaries import covered, quoted_in
from amnesia_check.engine.tool_turns import calls_made, has_result, results
from amnesia_check.model.refusals import unpaired
from amnesia_check.rules.fault import Fault, Turns

QUOTED_CHARACTERS = 40  # of a result: a bot may cut a long one short
_AFTER_A_PAUSE = (
    "The customer's next message was sent as a new run, and not as the answer to the interrupt. "
    "Resume with Command(resume=...), or give the waiting call a result first."
)
_AFTER_AN_ERROR = (
    "The call is saved before the tool runs, and nothing gives it a result afterwards. A provider "
    "refuses every later turn of that session."
)


def calls_have_results(turns: Turns) -> Iterator[Fault]:
    for talk in talks_in(turns):
        found = (
            _unpaired(talk, turn, {each.id for each in calls})
            for turn in talk
            for call in turn.calls
            for calls in unpaired(call.prompt.messages).values()
        )
        if fault := next(found, None):
            yield fault


def results_are_kept(turns: Turns) -> Iterator[Fault]:
    for talk in talks_in(turns):
        for used, turn, later, text in results_to_keep(talk):
            held = covered(talk, later)
            readers = [c for t in talk for c in t.calls if c.key in held and c is not t.answer]
            prompts = [later.prompt, *(reader.prompt for reader in readers)]
            start = text.strip()[:QUOTED_CHARACTERS]
            if not any(prompt and start in prompt.text for prompt in prompts):
                what = (
                    f"{used.tools[0]} gave a result in turn {talk.index(turn) + 1}. The next "
                    "turn's prompt lacked it."
                )
                guess = "only the question and the last reply of a turn are saved"
                yield Fault("lost_result", later, what, guess=guess)
                break


def specialists_are_told(turns: Turns) -> Iterator[Fault]:
    """A tool that runs a graph is an agent, and it hears of the conversation so far."""
    for talk in talks_in(turns):
        for at, used in enumerate(talk):
            if not (at and any(run.runs_a_graph for run in used.runs)):
                continue
            asker = next((call for call in used.calls if call.reply.tool_calls), None)
            ids = {each.id for each in asker.reply.tool_calls} if asker else set()
            later = used.calls[used.calls.index(asker) + 1 :] if asker else []
            inner = [c for c in later if ids.isdisjoint(m.tool_call_id for m in c.prompt.messages)]
            heard = quoted_in(talk, {tag for call in inner for tag in tags_of(call.prompt)})
            if inner and heard.isdisjoint(each.key for each in talk[:at]):
                name = next(run.name for run in used.runs if run.runs_a_graph)
                what = (
                    f"The agent behind {name} was sent nothing that the customer had said before."
                )
                guess = "a specialist is given only the request that the supervisor's model wrote"
                advice = f"If it needs no more than that, leave out --tool {name}."
                yield Fault(
                    "specialist_not_told", used, what, guess=guess, lesson="16", advice=advice
                )
                break


def results_to_keep(talk: Talk) -> Iterator[tuple[TaggedTurn, TaggedTurn, TaggedTurn, str]]:
    """A tool turn, the turn in which the model saw its result, the next turn, and the result."""
    for at, used in enumerate(talk[:-1]):
        if used.tools and not talk[at + 1].tools:
            since = [turn for turn in talk[at:] if turn.prompt]
            # Only a pause puts a result off. One that stands in for an error may come and go.
            for turn, text in results(used, since[: None if used.paused is not None else 1]):
                later = since[since.index(turn) + 1 :]
                if later and not turn.error and not later[0].tools:
                    yield used, turn, later[0], text


def after_tool(used: TaggedTurn) -> str:
    if used.paused is not None:
        return f"A call of {used.tools[0]} paused its turn."
    if used.trouble:  # the story tells of that
        return ""
    ending = f"raised {used.error.rstrip('.')}" if used.error else "ended"
    return tool_error(used) or f"A turn that called {used.tools[0]} {ending}."


def tool_error(used: TaggedTurn) -> str:
    """What the tool said to the arguments, which the checker may have made up."""
    calls = [each for call in used.calls for each in call.reply.tool_calls]
    for run in (run for run in used.runs if run.outcome in ("raised", "refused")):
        given = next((call.arguments for call in calls if call.name == run.name), "{}")
        error = " ".join(run.said.split()).rstrip(".:")
        return without_ids(f"On the arguments {given}, {run.name} raised {error}.")
    return ""


def _unpaired(talk: Talk, turn: TaggedTurn, open_ids: set[str]) -> Fault:
    used = next((each for each in talk if each.tools and open_ids & calls_made(each)), None)
    if used and used is not turn and not has_result(used):
        what = f"{after_tool(used)} A later prompt held its call without a result."
        if talk[talk.index(used) + 1] is turn and not turn.tools:
            what = f"{after_tool(used)} The next prompt held its call without a result."
        if used.paused is not None and not turn.after:
            return Fault("unanswered_pause", turn, what, _AFTER_A_PAUSE, lesson="14")
        return Fault("unanswered_tool_call", turn, what, _AFTER_AN_ERROR)
    half = "call without its result" if open_ids else "result without its call"
    guess = "the history is cut between a call and its result, or only one is saved"
    if used is turn:
        guess = (
            "only the first call of a reply is run, a result has another id, or the tool passes on "
            "a history that ends with its own call"
        )
    what = f"A prompt of turn {talk.index(turn) + 1} held a tool {half}."
    # If the model called nothing, the bot wrote the pair itself, and only a trim can have cut it.
    lesson = "" if any(each.tools for each in talk) else "04"
    return Fault("parted_tool_pair", turn, what, guess=guess, lesson=lesson)
