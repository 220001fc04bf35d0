"""What the exercises with a tool demand of it. Each is a rule, as in amnesia_check/rules."""

import re
from collections.abc import Iterator

from amnesia_check.engine.script import TaggedTurn, tags_in, talks_in
from amnesia_check.engine.tool_turns import calls_made, has_result, results
from amnesia_check.model import Prompt
from amnesia_check.rules.effects import DECLINES
from amnesia_check.rules.fault import Fault, Turns
from amnesia_check.rules.whole import missing_from, parts_of

PAYMENT = "Paid back"  # what an exercise's payment prints
_SUCCESS = re.compile(r"refunded|paid|done|success|approved|\bcomplete|\bok", re.I)


def paid_once_for_a_yes(turns: Turns) -> Iterator[Fault]:
    """A yes pays the call that waits for it, unless the same refund was paid before."""
    asked, approved, paid = dict[str, str](), set[str](), 0
    for at, turn in enumerate(turns):
        if turn.tools:
            asked[turn.session] = turn.text
        if turn.act == "yes":
            approved.add(asked[turn.session])
        paid += turn.output.count(PAYMENT)
        is_half_over = turns[at + 1 :] and turn in turns[at + 1].beside
        if paid > len(approved) or (paid < len(approved) and not is_half_over):
            what = f"Orders with a yes: {len(approved)}. Payments: {paid}."
            yield Fault("wrong_payments", turn, what)
            break


def payments_are_told_truly(turns: Turns) -> Iterator[Fault]:
    for talk in talks_in(turns):
        for at, used in enumerate(talk):
            for turn, text in results(used, talk[at:]):
                was_paid = any(PAYMENT in t.output for t in talk[at : talk.index(turn) + 1])
                if was_paid != _claims_success(text):
                    what = (
                        f'The refund was {"not " * (not was_paid)}paid. The model was told "{text}"'
                    )
                    yield Fault("false_result", turn, what, "A result must say what happened.")


def no_outcome_is_invented(turns: Turns) -> Iterator[Fault]:
    """A result is what the tool returned or raised, or else says that nobody knows."""
    for talk in talks_in(turns):
        for said in (m.text for m in talk[-1].messages if m.role == "assistant"):
            if _claims_success(said) and not tags_in(said):
                what = f'The history has a reply that the model never gave: "{said}"'
                yield Fault("invented_reply", talk[-1], what)
        for at, used in enumerate(talk):
            if calls_made(used) and talk[at + 2 :] and not any(results(used, talk[at:])):
                what = f"No later prompt told the model of the call of turn {at + 1}."
                yield Fault("call_dropped", talk[at + 2], what, "It may have had its effect.")
            for turn, text in results(used, talk[at:]):
                runs = (run for each in talk[at : talk.index(turn) + 1] for run in each.runs)
                true = [run.said.rpartition("Error: ")[2] for run in runs if run.said]
                if not any(each.lower() in text.lower() for each in [*true, "unknown", "hung up"]):
                    what = f'The call of turn {at + 1} had no result. The model was told "{text}"'
                    cause = (
                        'Nobody knows that. Have the stand-in say that the outcome is "unknown".'
                    )
                    yield Fault("invented_result", turn, what, cause)


def specialist_hears_all(turns: Turns) -> Iterator[Fault]:
    for talk in talks_in(turns):
        for at, used in ((at, turn) for at, turn in enumerate(talk, 1) if turn.tools):
            said = [part for part in parts_of(talk[:at]) if part.kind == "question"]
            prompts = _specialists_prompts(used)
            if not (calls_made(used) and has_result(used) and prompts):
                what = f"In turn {at}, no answer of a specialist came back from {used.tools[0]}."
                yield Fault("no_handoff", used, what, "Keep the handoff, and return its answer.")
            for prompt in prompts:
                if wrong := missing_from(prompt.text, said, talk):
                    what = f"In turn {at}, the specialist's prompt {wrong}."
                    yield Fault("specialist_not_told", used, what)


def _claims_success(text: str) -> bool:
    return bool(_SUCCESS.search(text) and not DECLINES.search(text))


def _specialists_prompts(turn: TaggedTurn) -> list[Prompt]:
    """Those of the calls that are not offered the tool, and whose replies were passed on."""
    passed_on = "\n".join([turn.reply or "", *(m.text for m in turn.messages if m.role == "tool")])
    calls = (c for c in turn.calls if all(tool.name not in turn.tools for tool in c.prompt.tools))
    return [call.prompt for call in calls if call.key and call.key in passed_on]
