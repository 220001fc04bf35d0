"""Mend the threads that an audit has found damaged, through your own graph.

    labsupport audit shop.db --json > audit.json
    python repair_threads.py bot:agent audit.json
    python repair_threads.py bot:agent audit.json --write

`bot:agent` is a module and its compiled graph, with the checkpointer that was audited. Without
--write it only says what it would change. From Python, call repair(graph, report, write=True). If
the checkpointer is async, call that through asyncio.to_thread().

- A lost turn goes back whole, to the place where it was said.
- An open call gets a result that says its outcome is unknown. A result with no call is dropped.
- Copies of messages are removed.

Each thread gets one new checkpoint, and none is deleted. So it can be killed and run again. It runs
no node, no model and no tool. It leaves a thread that has changed since the audit, or that waits
for an approval. A lost turn that may have been edited or cleared on purpose goes back only with
--even-if-unsure, so read those threads first.

It takes the lock of one_turn.py. If your turns take another, or your saver is not on SQLite or
PostgreSQL, pass `lock`, a function from a thread's id to a context manager. A turn that takes no
lock can fork a thread during its repair. The next audit then finds that, and nothing is gone.

Exit 0: all is mended. 1: it names findings that it left. 2: it could not go on.

Needs: pip install langchain
"""

import argparse
import json
import os
import pkgutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.channels import LastValue
from langgraph.pregel import NodeBuilder
from langgraph.types import Overwrite

import one_turn
from tool_pairs import NO_RESULT, results_after_their_calls, with_every_result
from turn_run import with_saver
from turn_saver import DELTAS, as_messages

MARK = "repair_threads"  # in the metadata of a repair's checkpoint, with the version of its format
MENDABLE = "lost_turn", "unanswered_tool_call", "doubled"
Lock = Callable[[str], AbstractContextManager[Any]]


@dataclass
class Outcome:
    thread: str
    changes: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)  # what was not mended, and why
    is_written: bool = False

    def __str__(self) -> str:
        done = f"{'Mended' if self.is_written else 'Would mend'}: {'; '.join(self.changes)}."
        lines = [done] * bool(self.changes) + [f"Left: {why}." for why in self.left]
        return f"{self.thread!r}: {' '.join(lines) or 'Already mended.'}"


class _Left(Exception):
    pass


def repair(
    graph: Any,
    report: str | dict[str, Any],
    *,
    write: bool = False,
    even_if_unsure: bool = False,
    lock: Lock | None = None,
    on_each: Callable[[Outcome], object] = lambda outcome: None,
) -> list[Outcome]:
    """`report` is the JSON of an audit. Each of its threads that has a finding gets an outcome."""
    threads = _findings(report)
    if not hasattr(getattr(graph, "checkpointer", None), "get_tuple"):
        raise ValueError("This takes a compiled graph, with the checkpointer that was audited.")
    outcomes = []
    for (thread, _), findings in threads.items():
        outcome = Outcome(thread)
        outcome.left = [f"{k}, which no repair can undo" for k in findings if k not in MENDABLE]
        try:
            if mendable := {kind: each for kind, each in findings.items() if kind in MENDABLE}:
                with _held(graph, thread, write, lock) as held:
                    _mend(held, mendable, outcome, write, even_if_unsure)
        except (_Left, TimeoutError, one_turn.UnreadableRecord, one_turn.LeaseLost) as error:
            outcome.changes = []
            outcome.left.append(str(error).rstrip("."))
        outcomes.append(outcome)
        on_each(outcome)
    return outcomes


def _findings(report: str | dict[str, Any]) -> dict[tuple[str, str], dict[str, Any]]:
    """By thread and store, and then by kind."""
    threads: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    try:
        fields = report if isinstance(report, dict) else json.loads(report)
        version = fields["version"]
        for finding in fields["findings"] if version == 1 else ():
            threads[finding["thread"], finding["store"]][finding["kind"]] = finding
    except (ValueError, KeyError, TypeError):
        raise ValueError("The report must be what `labsupport audit --json` prints.") from None
    if version != 1:
        raise ValueError(f"The report has version {version!r}. Copy this snippet again.")
    return threads


@contextmanager
def _held(graph: Any, thread: str, write: bool, lock: Lock | None) -> Iterator[Any]:
    with ExitStack() as stack:  # without `write` it takes no lock, since even that is a row
        if write and lock:
            stack.enter_context(lock(thread))
        if write and (not lock or hasattr(graph, "unwrapped")):
            graph = stack.enter_context(one_turn.locked(graph, thread))
        yield graph


def _mend(
    graph: Any, findings: dict[str, Any], outcome: Outcome, write: bool, even_if_unsure: bool
) -> None:
    def at(checkpoint: str | None) -> Any:
        own = {"checkpoint_id": checkpoint} if checkpoint else {}
        return {"configurable": {"thread_id": outcome.thread, **own}}

    def messages_at(checkpoint: str) -> list[Any]:
        if (state := graph.get_state(at(checkpoint))).metadata is None:
            raise _Left("a checkpoint that it needs has been deleted")
        return list(state.values.get(channel, []))

    audited, channel = map(next(iter(findings.values())).get, ("checkpoint", "channel"))
    if not audited:
        raise _Left("it is a history, or the report is of an earlier release. Audit again")
    state = graph.get_state(at(None))
    if state.metadata is None or channel not in graph.channels:
        raise _Left("this graph has no such thread")
    losses = findings.get("lost_turn", {}).get("losses", [])
    if not even_if_unsure and not all(loss["is_certain"] for loss in losses):
        losses = [loss for loss in losses if loss["is_certain"]]
        outcome.left.append("a lost turn that may have been edited or cleared on purpose")
    if _id(state.config) != audited:
        if MARK in state.metadata and _id(state.parent_config) == audited:
            return
        raise _Left("it has changed since the audit. Audit again")
    saved = graph.checkpointer.get_tuple(state.config)
    keys = {*saved.checkpoint["channel_values"], *saved.metadata.get(DELTAS, ())}
    if unknown := sorted(key for key in keys - graph.channels.keys() if ":" not in key):
        raise _Left(f"it is of another graph, and this one would drop its {unknown[0]!r}")
    if _waits(graph, state):
        raise _Left("it waits for an approval, which a repair would cancel")

    before = messages_at(audited)
    copies = set(findings.get("doubled", {}).get("surplus", []))
    messages = [message for place, message in enumerate(before) if place not in copies]
    _count(outcome, "remove copies", len(copies))
    if "doubled" in findings and not copies:
        outcome.left.append("doubled, with no copy that is safe to remove")
    # Newest first, since an older branch may continue a turn of a newer one.
    for loss in sorted(losses, key=lambda loss: loss["checkpoint"], reverse=True):
        messages = _with_lost(messages, messages_at(loss["checkpoint"]), loss["places"])
    _count(outcome, "put back lost messages", sum(len(loss["places"]) for loss in losses))
    # A tool may have ended in a step that another one made fail.
    ended = [m for m in state.values[channel] if _is_a_result(m) and m not in before]
    changes = len(outcome.changes)
    _count(outcome, "keep results of the failed step", len(ended))
    messages = _in_pairs([*messages, *ended], outcome)
    if "unanswered_tool_call" in findings and not losses and changes == len(outcome.changes):
        outcome.left.append("a call in a subgraph, or in messages that are not LangChain's")
    if outcome.changes and write:
        _save(graph, state.config, channel, messages)
        outcome.is_written = True


def _id(config: Any) -> str | None:
    return config["configurable"]["checkpoint_id"] if config else None


def _count(outcome: Outcome, change: str, number: int) -> None:
    outcome.changes += [f"{change} ({number})"] * bool(number)


def _waits(graph: Any, state: Any) -> bool:
    if any(task.interrupts and not task.error for task in state.tasks):  # else it was answered
        return True
    before = graph.interrupt_before_nodes
    may_stop = graph.interrupt_after_nodes or before == "*" or set(state.next) & set(before)
    return bool(state.next and may_stop) and not any(task.error for task in state.tasks)


def _is_a_result(message: Any) -> bool:
    return getattr(message, "type", "") == "tool"


def _is_a_question(message: Any) -> bool:
    """In Anthropic's own format, a result is a user's message too."""
    known = as_messages([message])
    return any(m.type == "human" and "tool_result" not in _kinds_of_block(m) for m in known)


def _kinds_of_block(message: BaseMessage) -> list[str | None]:
    blocks = message.content if isinstance(message.content, list) else []
    return [block.get("type") for block in blocks if isinstance(block, dict)]


def _with_lost(messages: list[Any], branch: list[Any], places: list[int]) -> list[Any]:
    """They go after the last message before them that the thread still has."""

    def key(message: Any) -> Any:
        return getattr(message, "id", None) or message

    keys, earlier, at = list(map(key, messages)), list(map(key, branch[: places[0]])), 0
    for each in earlier:  # from the start, since a "yes" with no id may stand twice
        at = keys.index(each, at) + 1 if each in keys[at:] else at
    lost = [branch[place] for place in places]
    is_a_turn = _is_a_question(lost[0])
    while at < len(messages) and (is_a_turn or not at) and not _opens_a_turn(messages[at]):
        at += 1  # not into the middle of another turn, nor before the instructions or a summary
    # A result that was lost takes the place of the stand-in that a later turn gave its call.
    answered = {message.tool_call_id for message in lost if _is_a_result(message)}
    later = [
        m
        for m in messages[at:]
        if not (_is_a_result(m) and m.content == NO_RESULT and m.tool_call_id in answered)
    ]
    return [*messages[:at], *lost, *later]


def _opens_a_turn(message: Any) -> bool:
    extra = getattr(message, "additional_kwargs", {})
    return _is_a_question(message) and extra.get("lc_source") != "summarization"


def _in_pairs(messages: list[Any], outcome: Outcome) -> list[Any]:
    is_a_dict = (isinstance(m, dict) and m.get("role") in ("assistant", "tool") for m in messages)
    if any(is_a_dict) or any("tool_result" in _kinds_of_block(m) for m in as_messages(messages)):
        return messages  # a provider's own format, which LangChain's results would break
    kept = results_after_their_calls(messages)
    whole = with_every_result(kept)
    _count(outcome, "drop results that have no call", len(messages) - len(kept))
    _count(outcome, "give open calls a result", len(whole) - len(kept))
    if len(kept) == len(messages) and kept != messages:
        outcome.changes.append("move results to their calls")
    return whole


def _save(graph: Any, config: Any, channel: str, messages: list[Any]) -> None:
    """As a node with no edges, so that no router of yours runs and nothing is left to run."""
    writer = with_saver(graph, graph.checkpointer)
    writer.nodes = {**graph.nodes, MARK: NodeBuilder().write_to(channel).build()}
    value = messages if isinstance(graph.channels[channel], LastValue) else Overwrite(messages)
    writer.update_state({**config, "metadata": {MARK: 1}}, value, as_node=MARK)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Mend the threads that an audit has named.")
    parser.add_argument("graph", metavar="MODULE:GRAPH", help="your compiled graph")
    parser.add_argument("report", type=Path, help="what `labsupport audit --json` printed")
    parser.add_argument("--write", action="store_true", help="else it only shows the changes")
    parser.add_argument("--even-if-unsure", action="store_true", help="also what may be an edit")
    given = parser.parse_args(arguments)
    sys.path.append(os.getcwd())
    try:
        report = json.loads(given.report.read_bytes())  # PowerShell's > writes UTF-16
    except (OSError, ValueError) as error:
        parser.error(f"Cannot read {given.report} as JSON: {error}")
    try:
        graph = pkgutil.resolve_name(given.graph)
    except (ImportError, AttributeError, ValueError) as error:
        parser.error(f"Cannot import the graph {given.graph}: {error}")
    options = {"write": given.write, "even_if_unsure": given.even_if_unsure}
    try:
        outcomes = repair(graph, report, on_each=lambda each: print(each, flush=True), **options)
    except Exception as error:
        print(f"The repair stopped, and can be run again: {error!r}", file=sys.stderr)
        return 2
    if not outcomes:
        print("The report has no finding.")
    elif not given.write:
        print("Nothing was written. Back up the database, and add --write.")
    return int(any(outcome.left for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
