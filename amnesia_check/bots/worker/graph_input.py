"""What a graph is given for a turn: its input, and its context."""

from __future__ import annotations

import dataclasses
import inspect
import re
from typing import Any, Callable

from amnesia_check.bots.worker.adapter import NAMES_A_USER, NoBot, Sent, filled

TEXT_FIELDS = ("input", "question", "query", "user_input", "message", "text")
_SESSION_FIELDS = ("thread_id", "session_id", "conversation_id")
_UNKNOWN = "so its input is unknown. Call it from a function chat(session_id, text)."


def input_builder(graph: Any) -> tuple[Callable[[Sent], Any], bool]:
    """Also whether the input is a message, whose id is the request's."""
    from langchain_core.messages import HumanMessage

    field, form = _of_entrypoint(graph) if "__previous__" in graph.channels else _of_state(graph)

    def build(sent: Sent) -> Any:
        # With an id, a second attempt replaces the first in the state.
        message = HumanMessage(sent.text, id=sent.request)
        value = {"text": sent.text, "message": message, "messages": [message]}[form]
        return {field: value} if field else value

    return build, form != "text"


def answer_to(state: Any, approves: bool, otherwise: Any) -> Any:
    """The input that answers what the graph waits for. If it waits for nothing, `otherwise`."""
    from langgraph import types

    pauses = [pause for task in state.tasks for pause in task.interrupts]
    if not pauses:
        return None if approves and state.next else otherwise  # interrupt_before asks nothing
    answers = {getattr(pause, "id", ""): _answer(pause.value, approves) for pause in pauses}
    return types.Command(resume=answers.get("", answers))  # older releases have no ids


def _answer(question: Any, approves: bool) -> Any:
    decision = {"type": "approve" if approves else "reject"}
    if isinstance(question, dict) and "action_requests" in question:  # HumanInTheLoopMiddleware
        return {"decisions": [decision] * len(question["action_requests"])}
    if isinstance(question, dict) and question.get("type") == "tool_approval":
        return decision
    return "yes" if approves else False  # right for both `if answer` and `answer == "yes"`


def _of_state(graph: Any) -> tuple[str | None, str]:
    field = next((key for key in ("messages", *TEXT_FIELDS) if key in graph.channels), None)
    if field is None and "__root__" not in graph.channels:
        raise NoBot(f"the graph's state has no `messages`, {_UNKNOWN}")
    fields = [key for key in TEXT_FIELDS if key in graph.channels]
    declared = _fields(getattr(getattr(graph, "builder", None), "input_schema", None))
    if fields and fields[0] in declared and "messages" not in declared:
        field = fields[0]
    return field, "text" if field in TEXT_FIELDS else "messages"


def _of_entrypoint(graph: Any) -> tuple[str | None, str]:
    """From its first parameter: the annotation, the keys that its code reads, or else the name."""
    step = next(iter(graph.nodes.values())).bound
    function = inspect.unwrap(step.func or step.afunc)
    parameter = next(iter(inspect.signature(function).parameters.values()))
    note = "" if parameter.annotation is parameter.empty else parameter.annotation
    kind = note.__name__ if isinstance(note, type) else str(note)
    kind = kind.replace("typing.", "").replace("collections.abc.", "")
    if kind == "str":
        return None, "text"
    if re.match(r"(?i)list|sequence", kind):
        return None, "messages"
    if re.fullmatch(r"[\w.]*Message", kind) or kind.startswith("Annotated"):
        return None, "message"
    constants = function.__code__.co_consts
    keys = _fields(note) or [key for key in constants if isinstance(key, str)]
    is_one_value = not kind and parameter.name in ("messages", *TEXT_FIELDS)
    if not is_one_value and (
        field := next((k for k in ("messages", *TEXT_FIELDS) if k in keys), None)
    ):
        return field, "messages" if field == "messages" else "text"
    if not kind:
        return None, "text" if parameter.name in (*TEXT_FIELDS, "prompt") else "messages"
    raise NoBot(f"the entrypoint takes a {kind} with no `messages`, {_UNKNOWN}")


def _fields(schema: Any) -> list[str]:
    names = getattr(schema, "model_fields", None) or getattr(schema, "__dataclass_fields__", None)
    return list(names or getattr(schema, "__annotations__", ()))


class Context:
    """The schema's defaults, the ids of the turn, and what the user gave with --context."""

    def __init__(self, graph: Any, given: dict[str, Any]) -> None:
        self._schema, self._given = getattr(graph, "context_schema", None), dict(given)
        fields = _fields(self._schema)
        if fields and (unknown := [name for name in given if name not in fields]):
            raise NoBot(
                f"--context: there is no field {unknown[0]}. The fields: {', '.join(fields)}."
            )
        for name in fields:
            if NAMES_A_USER.search(name) or name in _SESSION_FIELDS:
                self._given.setdefault(name, "{session}" if name in _SESSION_FIELDS else "{user}")
        self.takes_user = "{user}" in str(self._given)
        self.missing = [name for name in self._required() if name not in self._given]

    def _required(self) -> list[str]:
        schema: Any = self._schema
        if hasattr(schema, "model_fields"):
            return [name for name, field in schema.model_fields.items() if field.is_required()]
        if dataclasses.is_dataclass(schema):
            none = dataclasses.MISSING
            return [
                f.name for f in dataclasses.fields(schema) if f.default is f.default_factory is none
            ]
        return sorted(getattr(schema, "__required_keys__", ()))

    def arguments(self, session: str, user: str) -> dict[str, Any]:
        """The config and the context. LangGraph's server also gives the same values in both."""
        values = filled(self._given, {"session": session, "user": user, "text": ""})
        ids = {"thread_id": session, "session_id": session, "user_id": user}
        given: dict[str, Any] = {"config": {"configurable": ids | values}}
        # A graph may never read a field that it lacks, so that is only reported with an error.
        if self._schema and (not self.missing or issubclass(self._schema, dict)):
            given["context"] = self._schema(**values)
        return given
