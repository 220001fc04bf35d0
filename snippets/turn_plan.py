"""What a message means to its thread: a new turn, a retry, an answer, or one already dealt with.

Needs: pip install langgraph
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.checkpoint.base.id import UUID, uuid6
from langgraph.constants import START
from langgraph.graph import add_messages
from langgraph.types import Command, Interrupt, Overwrite

from answers import answer_to, asks_for_decisions, yes_or_no
from request_ids import Conflict, RequestIdReused
from saver_sql import Unsupported, either
from tool_pairs import with_every_result
from turn_saver import (
    CLOCK,
    HAS_NOTES,
    REQUEST,
    REQUESTS,
    VERSION,
    HeldSaver,
    as_messages,
    digest,
    reply_in,
    turn_of,
)

DECISION = "one_turn_decision"  # a pending write: [approval, digest of answer, digest of request]
# In a checkpoint's metadata: how many questions at its end a refusal may be about, and how many
# turns in a row were refused before it.
SUSPECTS, REFUSALS = "one_turn_suspects", "one_turn_refusals"
SYNC = {"durability": "sync"}  # a tool's call is stored before the tool runs
CLOCK_SECONDS = 5  # a turn waits this long for its clock to pass the thread's last checkpoint
CANCELLED = "This call waited for an approval, which was not given."
# A checkpoint keeps an error as its repr().
REFUSAL = re.compile(r"\w*(PIIDetection|InvalidRequest|BadRequest|Overflow|OverBudget|Refusal)")
PASSING = re.compile(r"\w*(Timeout|Connection|RateLimit|Cancelled|Server|Overloaded|LeaseLost)")


@dataclass
class Policy:
    wait: float = 30  # seconds to wait for a busy thread; with 0 it is refused at once
    queue: int | None = None  # how many turns of one thread may wait in this process
    keep_paused: bool = False  # refuse text while an approval waits; else the text cancels it
    customer_approves: bool = False  # a typed yes or no answers the approval
    keep_checkpoints: bool = True  # for edit and regenerate; else storage is linear
    request_id: str | None = None  # of an answer; a question carries its own
    on_start: Callable[[], object] = lambda: None  # the wait is over, and the graph is to run


@dataclass
class Run:
    input: Any  # None makes the graph go on from where it was
    is_approved: bool = False  # then it goes on when its caller leaves


@dataclass
class Stored:
    """Nothing is to run. The caller gets this again."""

    values: Any
    interrupts: tuple[Interrupt, ...] = ()
    is_paused: bool = False


@dataclass
class Planner:
    """Without `is_async` its coroutines block, for saver_sql.drive()."""

    graph: Any  # with the HeldSaver as its checkpointer
    config: Any
    policy: Policy
    is_async: bool
    arguments: dict[str, Any]
    seen: list[str] = field(default_factory=list)  # the approvals that waited as the message came

    async def look(self, given: Any) -> None:
        """Before the wait for the lock: a yes is meant for the question that was asked then."""
        if getattr(given, "resume", None) is not None or self._typed_answer(given) is not None:
            self.seen = [pause.id for pause in (await self._get_state()).interrupts]

    async def plan(self, given: Any) -> Run | Stored:
        saver = self.saver
        own = self.config["configurable"]
        if own.get("checkpoint_ns"):
            return Run(given)
        self.goes_back = bool(own.get("checkpoint_id"))  # an edit, or a reply that is regenerated
        saver.newest = saved = await either(self.is_async, saver, "get_tuple", self.config)
        self.writes = list(saved.pending_writes) if saved else []
        self.state = state = await self._get_state()
        saver.newest = None if self.writes or self.goes_back else saved
        # The savers order checkpoints by their ids, which hold the time of the writer's clock.
        ahead = (UUID(saved.checkpoint["id"]).time - uuid6().time) / 1e7 if saved else 0
        if ahead > CLOCK_SECONDS:
            raise Unsupported(CLOCK)
        if ahead > 0:
            await saver.lease.pause(ahead)
        saver.may_have_calls, self.metadata = bool(state.tasks), state.metadata or {}
        self.decisions = [value for _, name, value in self.writes if name == DECISION]
        self.messages = _messages_of(state.values)
        self.is_at_a_breakpoint = await self._is_at_a_breakpoint()
        if self.goes_back:
            thread = {"configurable": {"thread_id": saver.thread_id}}
            newest = await either(self.is_async, self.graph, "get_state", thread)
            saver.later_messages = _messages_of(newest.values)

        if isinstance(given, Command) and given.resume is not None:
            request = f"resume:{self.policy.request_id or ''}:{digest(given.resume)}"
            return await self._resume(given, request, bool(self.policy.request_id))
        if isinstance(given, Command) or given is None:
            return self._going_on(given)
        if "messages" in self.graph.channels and (new := _messages_of(given)):
            return await self._ask(given, new)
        return Run(given)

    @property
    def saver(self) -> HeldSaver:
        return self.graph.checkpointer

    async def _get_state(self) -> Any:
        return await either(self.is_async, self.graph, "get_state", self.config)

    # A question

    async def _ask(self, given: dict[str, Any], new: list[BaseMessage]) -> Run | Stored:
        state, messages = self.state, self.messages
        question = next((m for m in reversed(new) if m.type != "system"), new[-1])
        if self.goes_back or question.type != "human" or any(m.type == "remove" for m in new):
            return self._new_turn(given, messages, new)

        request = question.id or f"text:{digest(question.content)}"
        asked = [n for n, message in enumerate(messages) if message.type == "human"]
        first = next((n for n in asked if question.id and messages[n].id == question.id), None)
        notes = []
        if question.id and (first is None or messages[first].content != question.content):
            if HAS_NOTES in self.saver.marks:
                key = digest(question.id)
                notes = await either(self.is_async, self.saver, "notes", REQUESTS, key)
            known = [note["asked"] for note in notes]
            if (notes or first is not None) and digest(question.content) not in known:
                raise RequestIdReused(f"The id {question.id!r} was already used for other text.")

        is_newest = self._marked(request) and bool(question.id or state.tasks)
        if asked and state.tasks and state.tasks[0].name != START:  # that turn did not finish
            is_repeated = first is None and messages[asked[-1]].content == question.content
            if first == asked[-1] or (is_repeated and not notes):
                if first is not None and REQUEST in self.metadata:
                    self.saver.marks[REQUEST] = self.metadata[REQUEST]  # it may name an answer
                first, is_newest = asked[-1], True
        # A finished turn whose question is there is judged by its messages, which may be edited.
        goes_on = state.tasks and not self._may_be_at_an_inner_breakpoint()
        if is_newest and (first is None or goes_on):
            return await self._retried()

        if first is not None:
            turn = turn_of(messages, first)
            if reply_in(turn) or (is_newest and not state.tasks and turn[-1].type == "tool"):
                return Stored({**state.values, "messages": messages[: first + len(turn)]})
            # Later turns have overtaken this one, so it moves behind them to be answered.
            earlier = messages[:first] + messages[first + len(turn) :]
            return self._new_turn(given, earlier, turn, moves=True)
        if notes:
            if not notes[-1]["reply"]:
                raise Conflict(f"{question.id!r} was taken, and its reply is no longer stored.")
            return Stored({**state.values, "messages": [question, notes[-1]["reply"]]})

        approves = self._typed_answer(given)
        if approves is not None and (self.seen or state.interrupts) and not self.policy.keep_paused:
            with suppress(Conflict):  # it was answered otherwise, so this is only a message
                return await self._typed(question, request, approves)
        return self._new_turn(given, messages, new)

    def _new_turn(self, given: Any, earlier: list[Any], new: list[Any], moves: bool = False) -> Run:
        state = self.state
        if state.interrupts and self.policy.keep_paused and not self.goes_back:
            raise Conflict("This conversation is waiting for an approval. Answer that first.")
        self.saver.repairs_subgraphs = True
        # New input drops the results of an unfinished step, which `earlier` has.
        has_results = not self.goes_back and any(task.result for task in state.tasks)
        kept = earlier if self.goes_back else self._without_what_was_refused(earlier)
        is_unguarded = any(t.name == START or ".before_" in t.name for t in state.tasks)
        unchecked = self.metadata.get(SUSPECTS, 0) * (is_unguarded and kept is earlier)
        refusals = (self.metadata.get(REFUSALS, 0) + 1) * (kept is not earlier)
        self.saver.marks |= {SUSPECTS: len(new) + unchecked, REFUSALS: refusals}
        # A graph that keeps plain dicts, for a provider's own client, must not be given messages.
        is_langchain = self.messages and any(
            isinstance(message, BaseMessage) for message in state.values["messages"]
        )
        is_changed = moves or has_results or kept is not earlier or _lacks_a_result(earlier)
        if is_langchain and is_changed:
            merged: Any = add_messages(kept, new)
            whole = with_every_result(merged)
            if self._only_waits():
                unanswered = {call["id"] for call in _last_calls(kept)}
                stored = set(map(id, merged))  # all the others are stand-ins
                for message in whole:
                    if id(message) not in stored and message.tool_call_id in unanswered:
                        message.content = CANCELLED
            given, earlier, new = {**given, "messages": Overwrite(whole)}, whole, []
        if not self.goes_back and not any(message.type == "remove" for message in new):
            self.saver.watched = [*earlier, *new]
        return Run(given)

    def _without_what_was_refused(self, messages: list[Any]) -> list[Any]:
        """A message that a guard or the provider has refused would have each later one refused."""
        errors = {task.name: str(task.error) for task in self.state.tasks if task.error}
        is_refused = any(
            REFUSAL.match(error) or (".before_" in node and not PASSING.match(error))
            for node, error in errors.items()
        )
        if not is_refused or _lacks_a_result(messages):
            return messages
        # The question of a turn that was only stopped stays, unless the refusals go on.
        end, suspects = len(messages), self.metadata.get(SUSPECTS)
        first = max(end - suspects, 0) if suspects and self.metadata[REFUSALS] < 2 else 0
        while end > first and messages[end - 1].type == "human":
            end -= 1
        return messages[:end]

    # An answer to an approval

    def _typed_answer(self, given: Any) -> bool | None:
        last = _messages_of(given)[-1:]
        return yes_or_no(last[0].text) if last and last[0].type == "human" else None

    async def _typed(self, message: BaseMessage, request: str, approves: bool) -> Run | Stored:
        waiting = {pause.id: pause.value for pause in self.state.interrupts}
        if not (self.policy.customer_approves and waiting.keys() & self.seen):
            # The sender may not decide, or has not seen this question, or another yes was first.
            return await self._retried()
        answers = {key: answer_to(waiting[key], approves) for key in waiting.keys() & self.seen}
        plan = await self._resume(Command(resume=answers), request, bool(message.id))
        if message.id:  # it is no message of the thread, and its retry must approve nothing else
            note = {"asked": digest(message.content), "reply": None}
            await either(self.is_async, self.saver, "add_note", REQUESTS, digest(message.id), note)
        return plan

    async def _resume(self, command: Command, request: str, has_id: bool) -> Run | Stored:
        state, answers = self.state, command.resume
        waiting = {pause.id: pause.value for pause in state.interrupts}
        # An answer that ends no step leaves no checkpoint to mark, so its decisions name it too.
        decided = [approval for approval, _, by in self.decisions if by == digest(request)]
        is_retry = self._marked(request) or bool(decided)
        if not (isinstance(answers, dict) and answers and all(map(_is_approval_id, answers))):
            meant = decided if is_retry and has_id else self.seen
            if len(meant) > 1:
                raise Conflict("Several approvals are waiting. Resume with {id: answer}.")
            answers = dict.fromkeys(meant, answers)
        if not answers or not answers.keys() <= waiting.keys():
            if self.goes_back or (not waiting and self._may_be_at_a_breakpoint()):
                return self._going_on(command)
            if not is_retry:
                raise Conflict("No such approval is waiting. It was answered, or cancelled.")
            return await self._retried()

        answers = {
            key: answer_to(waiting[key], given) if asks_for_decisions(waiting[key]) else given
            for key, given in answers.items()
        }
        # After a kill the approval still shows. An answer that made its node fail may be replaced.
        if not self.goes_back and not any(task.error for task in state.tasks):
            for approval, earlier, _ in self.decisions:
                if approval in answers and earlier != digest(answers[approval]):
                    raise Conflict("This approval got another answer, which may have been run.")
        run = self._going_on(replace(command, resume=answers))
        records = [(DECISION, [key, digest(a), digest(request)]) for key, a in answers.items()]
        await either(self.is_async, self.saver, "put_writes", state.config, records, str(uuid4()))
        return run

    # A turn that has begun

    def _marked(self, request: str) -> bool:
        """Mark what this run writes. True if the thread's newest turn has the same mark."""
        self.saver.marks[REQUEST] = digest(request)
        return self.metadata.get(REQUEST) == digest(request)

    async def _retried(self) -> Run | Stored:
        state = self.state
        if not state.tasks or state.interrupts or self._may_be_at_a_breakpoint():
            return Stored(state.values, state.interrupts, is_paused=bool(state.tasks))
        run = self._going_on(None)
        if not reply_in(self.messages) or state.tasks[0].name == START:
            return run
        # The reply is stored, so the rest of the run would stream nothing.
        settings = {"context": self.arguments.get("context"), **SYNC}
        await either(self.is_async, self.graph, "invoke", None, self.config, **settings)
        self.state = await self._get_state()
        return Stored(self.state.values, self.state.interrupts, is_paused=bool(self.state.tasks))

    def _going_on(self, given: Any) -> Run:
        saver, state = self.saver, self.state
        if not self.goes_back and not getattr(given, "update", None):
            saver.watched = self.messages
            saver.marks.setdefault(REQUEST, self.metadata.get(REQUEST))
            saver.marks |= {k: v for k, v in self.metadata.items() if k in (SUSPECTS, REFUSALS)}
        if self.metadata.get("one_turn") != VERSION:
            answered = {value for _, name, value in self.writes if name == "answered_v1"}
            answered |= {approval for approval, *_ in self.decisions}
            saver.may_have_run = {
                task.name
                for task in state.tasks
                if (self.goes_back or not task.result)
                and (
                    task.error
                    or task.result
                    or any(pause.id in answered for pause in task.interrupts)
                    or not (task.interrupts or self._may_be_at_a_breakpoint())
                )
            }
        is_approved = getattr(given, "resume", None) is not None or bool(_last_calls(self.messages))
        return Run(given, is_approved)

    def _only_waits(self) -> bool:
        """Whether each open call is known not to have got past its approval."""
        is_clean = all(t.result or (t.interrupts and not t.error) for t in self.state.tasks)
        is_noted = self.metadata.get("one_turn") == VERSION and not self.goes_back
        return is_noted and is_clean and bool(self.state.interrupts) and not self.decisions

    def _breakpoints(self, side: str) -> Any:
        return self.arguments.get(side) or getattr(self.graph, f"{side}_nodes")

    async def _is_at_a_breakpoint(self) -> bool:
        """In a checkpoint such a pause looks like a stopped turn, and going on would pass it."""
        state = self.state
        before, after = self._breakpoints("interrupt_before"), self._breakpoints("interrupt_after")
        if (
            not (before or after)
            or state.next in [(), (START,)]
            or any(t.error for t in state.tasks)
        ):
            return False
        if "*" in (before, after) or self.metadata["source"] != "loop":
            return True
        if after and state.parent_config:
            parent = await either(self.is_async, self.graph, "get_state", state.parent_config)
            if parent.metadata is None or set(parent.next) & set(after):
                return True
        return bool(set(state.next) & set(before))

    def _may_be_at_an_inner_breakpoint(self) -> bool:
        if self.state.interrupts or self.is_at_a_breakpoint or not self.state.tasks:
            return False
        return any(task.state for task in self.state.tasks) and any(
            getattr(part, "interrupt_before_nodes", 0) or getattr(part, "interrupt_after_nodes", 0)
            for _, part in self.graph.get_subgraphs(recurse=True)
        )

    def _may_be_at_a_breakpoint(self) -> bool:
        return self.is_at_a_breakpoint or self._may_be_at_an_inner_breakpoint()


def _messages_of(given: Any) -> list[BaseMessage]:
    return as_messages(given.get("messages")) if isinstance(given, dict) else []


def _last_calls(messages: list[Any]) -> list[Any]:
    asker = next((m for m in reversed(messages) if not isinstance(m, ToolMessage)), None)
    return getattr(asker, "tool_calls", [])


def _lacks_a_result(messages: list[Any]) -> bool:
    return len(with_every_result(messages)) > len(messages)


def _is_approval_id(key: object) -> bool:
    return bool(re.fullmatch("[0-9a-f]{32}", str(key)))
