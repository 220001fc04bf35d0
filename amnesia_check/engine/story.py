"""Steps as a reader is told them, and as a file keeps them."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields
from typing import Any

from amnesia_check.engine import steps as do
from amnesia_check.engine.long_turns import MOST_TURNS, Summarised
from amnesia_check.engine.script import TOPICS
from amnesia_check.engine.troubles import OF_A_QUESTION, TROUBLES

VERSION = 1
MOST_STEPS = 100
_LONG = 150  # characters
_KINDS: dict[str, type] = {
    "tell": do.Tell,
    "ask": do.Ask,
    "small_talk": do.SmallTalk,
    "until_summary": Summarised,
    "say": do.Say,
    "tool": do.UseTool,
    "answer": do.Answer,
    "retry": do.Retry,
    "forget": do.Forget,
    "overlap": do.Overlap,
    "stop": do.Stop,
    "restart": do.Restart,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}
_AN_ID = re.compile(r"([^{}]|\{[a-z]+\})*")
_ALLOWED: Mapping[str, Any] = {
    "trouble": TROUBLES,
    "replica": ("A", "B"),
    "turns": range(MOST_TURNS + 1),
    "tokens": range(100_000),
}


def told(step: do.Step) -> str:
    if isinstance(step, do.Restart):
        return "The bot is killed, and started again."
    if isinstance(step, do.Overlap):
        apart = step.first.replica != step.second.replica
        facts = f"{_who(step.first)} gives {_fact(step.first)} and "
        facts += f"{_who(step.second)} " * (step.first.session != step.second.session)
        return f"At the same time, {facts}{_fact(step.second)}{', to two processes' * apart}."
    if isinstance(step, do.Stop):
        return f"{told(step.line)} The reply is stopped at its first word."
    if isinstance(step, do.RunCode):
        return step.story
    assert isinstance(step, do.Line)
    trouble = f" {TROUBLES[step.trouble].story}" if step.trouble else ""
    return f"{_deed(step, _who(step))}{' (in a second process)' * (step.replica != 'A')}.{trouble}"


def _who(line: do.Line) -> str:
    if line.user == "{ana}" != line.session:
        return "Ana, in another session,"
    return "Ana" if line.session in ("{ana}", "{tag}") else "Ben"


def _fact(line: do.Tell) -> str:
    if len(line.ending) > _LONG:
        return f"a {line.about} number, with a paste of {len(line.ending):,} characters"
    return f"a {line.about} number" + ", with odd characters" * bool(line.ending)


def _deed(line: do.Line, who: str) -> str:
    match line:
        case do.Interrupt():
            return f"{who} gives {_fact(line)}, and the process is killed while the model answers"
        case do.Tell():
            return f"{who} " + (
                "writes" if line.trouble in OF_A_QUESTION else f"gives {_fact(line)}"
            )
        case do.Ask(about):
            return f"{who} asks for the {' and the '.join(about)} number"
        case do.SmallTalk(turns):
            return f"{who} makes small talk" + f" for {turns} turns" * (turns > 1)
        case Summarised():
            return f"{who} talks on until the bot summarises"
        case do.Say(text):
            return f'{who} says "{text.rstrip(".")}"'
        case do.UseTool(name, again=True):
            return f"{who} asks for the same again, and the model calls {name} anew"
        case do.UseTool(name, beside):
            also = " twice in one reply" if beside == name else f" and {beside}" * bool(beside)
            return f"{who} asks, and the model calls {name}{also}"
        case do.Answer(approves, twice):
            return f"{who} says {'yes' if approves else 'no'}{' twice at once' * twice}"
        case do.Retry(late):
            return f"{who}'s client sends {'the request for that call' if late else 'that'} again"
    return f"{who}'s session is deleted"


def as_data(steps: Sequence[do.Step]) -> dict[str, Any]:
    return {"version": VERSION, "story": list(map(told, steps)), "steps": list(map(_data, steps))}


def numbered(scenario: Mapping[str, Any] | None) -> list[str]:
    return [f"{at}. {line}" for at, line in enumerate(scenario["story"] if scenario else (), 1)]


def _data(value: Any) -> Any:
    if type(value) not in _NAMES:
        return list(value) if isinstance(value, tuple) else value
    given = {f.name: getattr(value, f.name) for f in fields(value)}
    defaults = {f.name: f.default for f in fields(value)}
    changed = {name: _data(each) for name, each in given.items() if each != defaults[name]}
    return {"step": _NAMES[type(value)], **changed}


def from_data(scenario: Any) -> list[do.Step]:
    """Raises ValueError, with the cause."""
    if not isinstance(scenario, dict) or not isinstance(steps := scenario.get("steps"), list):
        raise ValueError('it has no "steps"')
    if (version := scenario.get("version")) != VERSION:
        raise ValueError(f"its version is {version!r}, and this release reads version {VERSION}")
    if not 1 <= len(steps) <= MOST_STEPS:
        raise ValueError(f"a scenario has from 1 to {MOST_STEPS} steps, not {len(steps)}")
    return list(map(_step, steps))


def _step(data: Any) -> Any:
    if not isinstance(data, dict) or str(data.get("step")) not in _KINDS:
        raise ValueError(f"{json.dumps(data)[:80]} is no step. The steps: {', '.join(_KINDS)}")
    kind, given = _KINDS[data["step"]], {k: v for k, v in data.items() if k != "step"}
    known = {f.name: f for f in fields(kind) if f.name != "fails_on"}
    for name in (name for name in known if known[name].default is MISSING and name not in given):
        raise ValueError(f'the step {data["step"]} needs "{name}"')
    for name, value in given.items():
        given[name] = _step(value) if isinstance(value, dict) else value
        given[name] = tuple(value) if isinstance(value, list) else given[name]
        if name not in known or not _fits(name, given[name], known[name].type):
            raise ValueError(f'the step {data["step"]} cannot have "{name}": {json.dumps(value)}')
    return kind(**given)


def _fits(name: str, value: Any, kind: Any) -> bool:
    if type(value) is not getattr(kind, "__origin__", kind):
        return False
    if name == "about":
        topics = [value] if isinstance(value, str) else value
        return bool(topics) and all(each in TOPICS for each in topics)
    if name in ("session", "user"):
        return bool(_AN_ID.fullmatch(value))
    return name not in _ALLOWED or value in _ALLOWED[name]
