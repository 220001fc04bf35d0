"""Which tools the checker's model calls in a turn, and how it gets a call wrong."""

import json
import secrets

from amnesia_check.engine.named_tools import NamedTools, arguments_for
from amnesia_check.engine.script import TaggedTurn
from amnesia_check.engine.tool_turns import calls_made
from amnesia_check.engine.troubles import LOOPING_CALLS, OF_A_CALL
from amnesia_check.model import Prompt, Reply, Tool, ToolCall


def called_in(turn: TaggedTurn) -> list[str]:
    return [each.name for call in turn.calls for each in call.reply.tool_calls]


def call_of(tool: Tool, named: NamedTools, turn: TaggedTurn) -> ToolCall:
    arguments = json.dumps(arguments_for(tool, named[tool.name], turn.text))
    return ToolCall(f"call_{secrets.token_hex(8)}", tool.name, arguments)


def calls_for(prompt: Prompt, named: NamedTools, turn: TaggedTurn) -> Reply | None:
    """The others are called only on the way to the first, as a handoff leads to a specialist."""
    if not turn.tools or prompt.tool_choice == "none" or _is_dealt_with(prompt, turn):
        return None
    first, called = turn.tools[0], called_in(turn)
    offered = {tool.name: tool for tool in prompt.tools}
    if turn.trouble == "tool_loop" and first in offered and 0 < called.count(first) < LOOPING_CALLS:
        turn.met_trouble = True
        return Reply("", (call_of(offered[first], named, turn),))
    wanted = [name for name in turn.tools if name in offered and name not in called]
    if not wanted or first in called or (turn.met_trouble and turn.trouble in OF_A_CALL):
        return None
    # A pause may keep the calls after it from starting, so the other comes first.
    names = [turn.beside_tool, wanted[0]] if prompt.parallel_calls else wanted[:1]
    calls = [call_of(offered[name], named, turn) for name in names if name in offered]
    if wanted[0] == first and (wrong := _wrong(calls[-1], prompt, turn.trouble)):
        calls[-1], turn.met_trouble = wrong, True
    return Reply("", tuple(calls))


def _is_dealt_with(prompt: Prompt, turn: TaggedTurn) -> bool:
    """A model calls again for a request that comes again, unless it sees its first call."""
    if not turn.repeats:
        return False
    shown = {call.id for message in prompt.messages for call in message.tool_calls}
    return turn.text not in prompt.text or not shown.isdisjoint(calls_made(turn.repeats))


def _wrong(call: ToolCall, prompt: Prompt, trouble: str) -> ToolCall | None:
    if trouble == "broken_json" and prompt.takes_raw_arguments:
        # A client mends JSON that is only cut short.
        return ToolCall(call.id, call.name, "arguments: " + call.arguments.replace('"', ""))
    if trouble == "wrong_arguments":
        return ToolCall(call.id, call.name, '{"no_such_argument": 1}')
    return ToolCall(call.id, "no_such_tool", call.arguments) if trouble == "unknown_tool" else None
