"""A tool call takes effect at most once, in the graphs that one_turn.py runs.

A note is stored before the tool runs, and another with its result. If the call comes again, it
gets that result. If it has none, the model is told that the outcome is unknown.

LangGraph has no hook round the tools of a compiled graph, so importing this file wraps
BaseTool.run and arun. Outside a turn of one_turn.py they do what they did.

Needs: pip install langgraph
"""

from collections import defaultdict
from contextlib import suppress
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any
from uuid import UUID, uuid4

from langchain_core.messages import ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, is_invalid_resume

from saver_sql import drive, either
from tool_pairs import NO_RESULT
from turn_saver import CALLS, RESULTS, HeldSaver, as_messages, digest, turn_of

# Its key in a turn's config. LangGraph keeps that prefix out of events, and the file's name tells
# two copies of the snippets apart.
LEDGER = f"__pregel_{__name__}"
_key: ContextVar[str] = ContextVar("idempotency_key")


def idempotency_key() -> str:
    """For a provider's idempotency header. A call has the same one on every replica."""
    if not (key := _key.get(None)):
        raise RuntimeError("Only a tool that a model called, under one_turn, has such a key.")
    return key


class Ledger:
    """The calls of one run."""

    def __init__(self, saver: HeldSaver) -> None:
        self.saver = saver
        self.alike: dict[str, list[object]] = defaultdict(list)
        self.raised: set[str] = set()  # a retry policy of your own may run these again

    def key(self, tool: BaseTool, given: Any, call_id: str | None, settings: Any) -> str | None:
        """The same in each attempt at the turn. None for a tool that plain code has called."""
        arguments = tool._filter_injected_args(given) if isinstance(given, dict) else given
        asker, calls = _open_calls(settings)
        if call_id:
            calls = [call for call in calls if call["id"] == call_id]
        else:  # a tool node that was written by hand may pass on only the arguments
            calls = [
                call for call in calls if (call["name"], call["args"]) == (tool.name, arguments)
            ]
        if calls and self.saver.namespaces >= settings["checkpoint_map"].keys():
            kind = digest([asker, calls[0], tool.name])
        elif calls or call_id:  # the model's request is not stored, so a retry gives it a new id
            kind = digest([settings["checkpoint_ns"].partition("|")[0], tool.name, arguments])
        else:
            return None
        alike, this = self.alike[kind], call_id or uuid4()
        if this not in alike:
            alike.append(this)
        return str(UUID(digest([self.saver.thread_id, kind, alike.index(this)])[:32]))

    def later_results(self, call_id: str | None, settings: Any) -> list[Any]:
        """What the call gave before this run went back to it, if the thread still has that."""
        asker, messages = _open_calls(settings)[0], self.saver.later_messages
        turns = [turn_of(messages, n) for n, message in enumerate(messages) if message.id == asker]
        return [m for turn in turns for m in turn if m.type == "tool" and m.tool_call_id == call_id]


async def _once(run: Any, is_async: bool, tool: BaseTool, given: Any, *args: Any, **kw: Any) -> Any:
    async def use() -> Any:
        result = run(tool, given, *args, **kw)
        return await result if is_async else result

    settings = (kw.get("config") or var_child_runnable_config.get() or {}).get("configurable", {})
    ledger, call_id = settings.get(LEDGER), kw.get("tool_call_id")
    if not ledger or not (key := ledger.key(tool, given, call_id, settings)):
        return await use()

    notes = partial(either, is_async, ledger.saver, "notes")
    add_note = partial(either, is_async, ledger.saver, "add_note")
    node = settings["checkpoint_ns"].partition(":")[0]
    unnoted = "begun" if node in ledger.saver.may_have_run else "new"
    if [unnoted, *await notes(CALLS, key)][-1] == "begun" and key not in ledger.raised:
        results = await notes(RESULTS, key) or ledger.later_results(call_id, settings)
        if not results and call_id:
            return ToolMessage(NO_RESULT, tool_call_id=call_id, name=tool.name, status="error")
        result = results[0] if results else NO_RESULT
        if isinstance(result, ToolMessage) and call_id:
            result.tool_call_id = call_id
        return result

    await add_note(CALLS, key, "begun")
    outer = _key.set(key)
    try:
        result = await use()
    except Exception as error:
        if isinstance(error, GraphBubbleUp) or is_invalid_resume(error):
            await add_note(CALLS, key, "paused")
        ledger.raised.add(key)
        raise
    finally:
        _key.reset(outer)
    ledger.raised.discard(key)
    with suppress(TypeError):  # a result that cannot be stored leaves the call as begun
        await add_note(RESULTS, key, result)
    return result


def _open_calls(settings: Any) -> tuple[object, list[Any]]:
    """What names the model's newest message, and its calls that have no result."""
    messages, answered = list[Any](), set()
    with suppress(KeyError):  # the graph has no messages
        messages = as_messages(settings["__pregel_read"]("messages"))
    for position, message in reversed([*enumerate(messages)]):
        if not isinstance(message, ToolMessage):
            calls = getattr(message, "tool_calls", [])
            return message.id or position, [call for call in calls if call["id"] not in answered]
        answered.add(message.tool_call_id)
    return None, []


def _guard_every_tool(run: Any = BaseTool.run, arun: Any = BaseTool.arun) -> None:
    @wraps(run)
    def run_once(tool: BaseTool, tool_input: Any, *args: Any, **kw: Any) -> Any:
        return drive(_once(run, False, tool, tool_input, *args, **kw))

    @wraps(arun)
    async def arun_once(tool: BaseTool, tool_input: Any, *args: Any, **kw: Any) -> Any:
        return await _once(arun, True, tool, tool_input, *args, **kw)

    BaseTool.run, BaseTool.arun = run_once, arun_once  # type: ignore[assignment]


_guard_every_tool()
