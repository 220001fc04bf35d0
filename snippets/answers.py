"""What counts as a yes or a no, and the answer in the shape that a pause expects.

    from answers import answer_to

    print(answer_to("Refund order 4417?", "No."))

Needs: nothing but Python
"""

from typing import Any

YES = {"yes", "y", "yes please", "true", "approve"}
NO = {"no", "n", "no thanks", "false", "reject"}


class InvalidAnswer(ValueError):
    """Nothing was written, and the approval still waits."""


def yes_or_no(given: object) -> bool | None:
    """None for all that is not plainly one of the two, such as "Yes, but only half"."""
    if not isinstance(given, bool | str):
        return None
    word = " ".join(str(given).lower().replace(",", " ").split()).rstrip(".! ")
    return True if word in YES else False if word in NO else None


def asks_for_decisions(question: Any) -> bool:
    """Whether HumanInTheLoopMiddleware asks it, for one call or for several."""
    if not isinstance(question, dict):
        return False
    return "review_configs" in question or question.get("type") == "tool_approval"


def answer_to(question: Any, given: Any) -> Any:
    """True or False for interrupt(), and decisions for HumanInTheLoopMiddleware.

    Anything else is refused, since `if interrupt(...)` takes any text for a yes.
    """
    approves = yes_or_no(given)
    if not asks_for_decisions(question):
        if approves is None:
            raise InvalidAnswer("Answer with yes or no, or with true or false.")
        return approves
    decision = given if approves is None else {"type": "approve" if approves else "reject"}
    if "review_configs" not in question:
        return _checked(decision, ["approve", "edit", "reject", "respond"])
    reviews = question["review_configs"]
    answer = given if approves is None else {"decisions": [decision] * len(reviews)}
    decisions = answer.get("decisions") if isinstance(answer, dict) else None
    if not isinstance(decisions, list | tuple) or len(decisions) != len(reviews):
        raise InvalidAnswer(f'Answer with yes or no, or with {len(reviews)} of "decisions".')
    for each, review in zip(decisions, reviews, strict=True):
        _checked(each, review["allowed_decisions"])
    return answer


def as_text(question: Any) -> str:
    """What to show the person who decides."""
    if not asks_for_decisions(question):
        return str(question)
    return "\n".join(each["description"] for each in question.get("action_requests", [question]))


def _checked(decision: Any, allowed: list[str]) -> Any:
    kind = decision.get("type") if isinstance(decision, dict) else None
    if kind not in allowed:
        raise InvalidAnswer(f'A decision has one of {allowed} as its "type", not {kind!r}.')
    edit = decision.get("edited_action")
    if kind == "edit" and not (isinstance(edit, dict) and {"name", "args"} <= edit.keys()):
        raise InvalidAnswer('An edit needs an "edited_action" with a "name" and "args".')
    if kind == "respond" and "message" not in decision:
        raise InvalidAnswer('A decision to respond needs a "message".')
    return decision
