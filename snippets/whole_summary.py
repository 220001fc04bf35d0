"""Send a long thread as a summary and its newest turns. The record stays whole.

    from langchain.agents import create_agent
    from langchain.chat_models import init_chat_model
    from whole_summary import whole_summary

    model = init_chat_model("openai:gpt-5.4-mini")
    agent = create_agent(model, middleware=[whole_summary(model, context_tokens=128_000)])
    print(agent.invoke({"messages": ["My order number is 4417."]})["messages"][-1].text)

memory() in agent_memory.py includes it. When the prompt outgrows its budget, the summariser reads
all but the newest quarter, in pieces that fit. So a cut is rare and large, and between two cuts a
provider can cache the start of the prompt.

A summary is kept in the `response_metadata` of the first reply that used it. So it goes wherever
the messages go: into a checkpoint, out of a subgraph, and back in time with an edit. One that
fails, is empty or is cut off is not kept. That turn is only trimmed, and the next one tries again.

A summary can leave a fact out. A message that is larger than the budget is read without its middle.

Needs: pip install langchain langchain-openai
"""

import hashlib
import json
import logging
import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AnyMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    get_buffer_string,
)
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.constants import TAG_NOSTREAM

from token_budget import count_tokens, fit, last_question, shorten, tokens_of, without_thinking
from tool_pairs import NO_REPLY, NO_RESULT

SUMMARY, BUDGET, SEEN = "summary_v1", "token_budget", "prompt_digest"  # in response_metadata
HEADING = "Here is a summary of the conversation to date:\n\n"
PROMPT = """Summarise this support conversation, in {words} words at most. Keep every name, number,
date and promise, also those of the summary so far.

The summary so far:
{summary}

The conversation goes on:
{piece}

New summary:"""
OVERLAP = 200  # characters, so that a short sentence on the edge of a piece is whole in the next
FAILED = "The summary failed, so this prompt is only trimmed: %r"
log = logging.getLogger(__name__)


class EmptySummary(RuntimeError):
    """The model gave no summary, or stopped before the end of it."""


def whole_summary(model: BaseChatModel, context_tokens: int) -> "WholeSummary":
    """`context_tokens` is the smaller context of the agent's model and the summariser."""
    return WholeSummary(model, context_tokens * 3 // 4)


class WholeSummary(AgentMiddleware):
    def __init__(self, model: BaseChatModel, budget: int | None = None) -> None:
        self.model, self.budget = model, budget

    def wrap_model_call(self, request: ModelRequest, handler: Callable[..., Any]) -> Any:
        call = _Call(request, budget_for(self.model, request.model, cap=self.budget))
        if call.unread:
            try:
                call.use(summarise(self.model, call.unread, call.summary, call.budget))
            except Exception as error:
                log.warning(FAILED, error)
        return call.marked(handler(call.trimmed()))

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[..., Awaitable[Any]]
    ) -> Any:
        call = _Call(request, budget_for(self.model, request.model, cap=self.budget))
        if call.unread:
            try:
                call.use(await asummarise(self.model, call.unread, call.summary, call.budget))
            except Exception as error:
                log.warning(FAILED, error)
        return call.marked(await handler(call.trimmed()))


def budget_for(*models: BaseChatModel, cap: int | None = None) -> int:
    """The cap on cost, unless a model takes less. A quarter is left for the reply and for error."""
    contexts = [(getattr(model, "profile", None) or {}).get("max_input_tokens") for model in models]
    cap = int(os.environ.get("TOKEN_BUDGET") or 8000) if cap is None else cap
    return min([cap, *(context * 3 // 4 for context in contexts if context)])


def frame_of(system: BaseMessage | None, tools: Sequence[Any]) -> list[BaseMessage]:
    """What each prompt of an agent holds beside the conversation."""
    schemas = [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in tools]
    return [*([system] if system else []), *(SystemMessage(str(each)) for each in schemas)]


def room_in(budget: int, frame: Sequence[BaseMessage]) -> int:
    """The tokens for the conversation. Many tools must not crowd out the customer."""
    return max(budget - count_tokens(frame), budget // 2)


def summarise(
    model: BaseChatModel, messages: Sequence[BaseMessage], summary: str, budget: int
) -> str:
    """The summary so far, with these messages folded in. Each piece is one call to the model."""
    for piece in _pieces(messages, budget):
        summary = _whole_text(_summariser(model).invoke(_asking(summary, piece, budget)))
    return summary


async def asummarise(
    model: BaseChatModel, messages: Sequence[BaseMessage], summary: str, budget: int
) -> str:
    for piece in _pieces(messages, budget):
        summary = _whole_text(await _summariser(model).ainvoke(_asking(summary, piece, budget)))
    return summary


def summarised(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """The messages, with their newest summary in the place of those that it covers."""
    return _with_summary(without_thinking(messages), *_newest_summary(messages))


class _Call:
    """One call to the agent's model: what must be summarised first, and what is then sent."""

    def __init__(self, request: ModelRequest, budget: int) -> None:
        self.request, self.messages = request, without_thinking(request.messages)
        self.frame = frame_of(request.system_message, request.tools)
        self.budget, self.room = budget, room_in(budget, self.frame)
        self.summary, self.covered = _newest_summary(self.messages)
        self.prompt = _with_summary(self.messages, self.summary, self.covered)
        self.marks: dict[str, Any] = {}
        self.cut = self.covered
        if count_tokens(self.prompt) > self.room:
            fit(self.messages[-1:], self.room)  # a question that can never fit costs no summary
            self.cut = self._next_cut()
        self.unread = self.messages[self.covered : self.cut]

    def _next_cut(self) -> int:
        """The earliest place to cut that has at most a quarter of the room after it."""
        messages, cut, after = self.messages, 0, 0
        # The last two turns may be cut inside, so that a long one keeps its newest reply.
        previous = last_question(messages[: last_question(messages)])
        for at in reversed(range(self.covered, len(messages))):
            after += count_tokens(messages[at : at + 1])
            if cut and after > self.room // 4:
                break
            if messages[at].type == "human" or (messages[at].type == "ai" and at > previous):
                cut = at if messages[at].id else cut  # a stand-in has no id to find it by
        before = count_tokens(self.prompt) - count_tokens(messages[cut:])
        # Beside a huge tool result, fit() keeps this much word for word.
        is_needless = messages[-1].type == "tool" and before <= self.room // 4
        return self.covered if is_needless else max(cut, self.covered)

    def use(self, summary: str) -> None:
        self.prompt = _with_summary(self.messages, summary, self.cut)
        until, covers = self.messages[self.cut].id, _digest(self.messages[: self.cut])
        self.marks[SUMMARY] = {"text": summary, "until": until, "covers": covers}

    def trimmed(self) -> ModelRequest:
        """A reply of this turn gets its thinking back if the prompt before it is unchanged."""
        self.prompt = fit(self.prompt, self.room)
        pairs = zip(self.request.messages, self.messages, strict=True)
        thinking = {whole.id: whole for whole, plain in pairs if whole is not plain}
        for at in range(last_question(self.prompt) + 1, len(self.prompt)):
            reply = thinking.get(self.prompt[at].id)
            if reply and reply.response_metadata.get(SEEN) == self._seen(self.prompt[:at]):
                self.prompt[at] = reply
        return self.request.override(messages=self.prompt)

    def marked(self, response: ModelResponse) -> ModelResponse:
        for at, reply in enumerate(response.result[:1]):
            if getattr(reply, "tool_calls", None):  # the turn goes on, perhaps in a specialist
                self.marks |= {BUDGET: self.room, SEEN: self._seen(self.prompt)}
            metadata = reply.response_metadata | self.marks
            response.result[at] = reply.model_copy(update={"response_metadata": metadata})
        return response

    def _seen(self, prompt: Sequence[AnyMessage]) -> str:
        return _hash([(m.content, getattr(m, "tool_calls", 0)) for m in [*self.frame, *prompt]])


def _newest_summary(messages: Sequence[AnyMessage]) -> tuple[str, int]:
    """Its text, and the number of messages that it covers."""
    places = {message.id: at for at, message in enumerate(messages)}
    for message in reversed(messages):
        kept = message.response_metadata.get(SUMMARY)
        cut = kept and places.get(kept["until"])
        # A summary of messages that were since edited or deleted would bring them back.
        if kept and cut and kept["covers"] == _digest(messages[:cut]):
            return kept["text"], cut
    return "", _opening(messages)


def _with_summary(messages: Sequence[AnyMessage], summary: str, cut: int) -> list[AnyMessage]:
    if not summary:
        return list(messages)
    note = HumanMessage(HEADING + summary, additional_kwargs={"lc_source": "summarization"})
    question = last_question(messages[: cut + 1])  # it stays if the cut is inside its turn
    return [*messages[: _opening(messages)], note, *messages[question:cut][:1], *messages[cut:]]


def _opening(messages: Sequence[AnyMessage]) -> int:
    """The number of system messages at the start, which no summary replaces."""
    return next((at for at, message in enumerate(messages) if message.type != "system"), 0)


def _digest(messages: Sequence[AnyMessage]) -> str:
    """The same before and after a repair of tool pairs."""
    texts = {message.text for message in messages} - {NO_RESULT, NO_REPLY}
    return _hash(sorted(texts))


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _pieces(messages: Sequence[BaseMessage], budget: int) -> Iterator[str]:
    """Each message is read as far as a prompt could hold it, so a huge one has a bounded cost."""
    budget = max(budget, 1000)
    whole = [shorten([message], budget)[0] for message in without_thinking(messages)]
    text = get_buffer_string(whole).encode(errors="replace").decode()
    room = budget * 3 // 4  # the rest is for the summary so far
    while text:
        size = 4 * room
        while tokens_of(text[:size]) > room:
            size = size * 9 // 10
        yield text[:size]
        text = text[size - OVERLAP :] if text[size:] else ""


def _asking(summary: str, piece: str, budget: int) -> str:
    return PROMPT.format(words=min(max(budget // 20, 30), 1000), summary=summary, piece=piece)


def _summariser(model: BaseChatModel) -> Runnable[str, BaseMessage]:
    """The model, kept out of every stream, and without an output limit that is meant for chat."""
    settings: dict[str, Any] = {"disable_streaming": True}
    ample = min((model.profile or {}).get("max_output_tokens") or 4096, 16_000)
    for limit in ("max_tokens", "max_output_tokens", "num_predict"):
        if 0 < (getattr(model, limit, None) or 0) < ample:  # reasoning would use it up
            settings[limit] = ample
    return model.model_copy(update=settings).with_config(tags=[TAG_NOSTREAM])


def _whole_text(reply: BaseMessage) -> str:
    keys = "finish_reason", "stop_reason", "stopReason", "done_reason", "status"
    endings = {str(reply.response_metadata.get(key)).lower() for key in keys}
    if cut := endings & {"length", "max_tokens", "incomplete", "content_filter", "refusal"}:
        raise EmptySummary(f"The summary was cut off: {cut.pop()}.")
    if not (text := reply.text.replace("\0", "").encode(errors="replace").decode().strip()):
        raise EmptySummary("The model returned no summary.")
    return text
