"""Send each tool call with its result, so that a turn which died cannot end a thread for good.

    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage
    from tool_pairs import PairToolCalls

    agent = create_agent("openai:gpt-5.4-mini", middleware=[PairToolCalls()])
    died = AIMessage("", tool_calls=[{"name": "refund", "args": {}, "id": "call_1"}])
    messages = [("user", "Refund order 4417."), died, ("user", "Hello again.")]
    print(agent.invoke({"messages": messages})["messages"][-1].text)

memory() in agent_memory.py includes it. On its own, list it after any trim. In a graph of your
own, call model.invoke(paired(state["messages"])). Only the prompt changes, so threads that are
refused today work again.

It runs no tool again, and cannot know whether a call took effect, so it tells the model to check.

Needs: pip install langchain langchain-openai
"""

import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from token_budget import last_question, without_thinking

NO_RESULT = (
    "This call gave no result, so its outcome is unknown. "
    "Check whether it took effect before you repeat it."
)
NO_REPLY = "(Nothing more was said in this turn.)"
log = logging.getLogger(__name__)


def with_every_result(messages: Iterable[Any]) -> list[Any]:
    """The same messages in the same order, with a stand-in result for each call that is open."""
    whole: list[Any] = []
    open_calls: dict[str, str | None] = {}
    for message in [*messages, None]:
        if isinstance(message, ToolMessage):
            open_calls.pop(message.tool_call_id, None)
        else:
            whole += [_stand_in(call_id, name) for call_id, name in open_calls.items()]
            open_calls = _calls(message)
        whole.append(message)
    return whole[:-1]


def paired(messages: Iterable[AnyMessage]) -> list[AnyMessage]:
    """A prompt with one result straight after each call, and no result that lacks its call."""
    given, prompt = list(messages), list[AnyMessage]()
    for message in with_every_result(results_after_their_calls(given)):
        # Llama on Bedrock and older Mistral models refuse a user's text straight after a result.
        if prompt and prompt[-1].type == "tool" and message.type not in ("tool", "ai"):
            prompt.append(AIMessage(NO_REPLY))
        if message.type == "ai" and not (message.content or _calls(message)):
            message = message.model_copy(update={"content": NO_REPLY})  # Mistral refuses it empty
        prompt.append(message)
    turn = 0 if prompt == given else last_question(prompt)  # a repair changes what Claude signed
    return [*without_thinking(prompt[:turn]), *prompt[turn:]]


class PairToolCalls(AgentMiddleware):
    def wrap_model_call(self, request: ModelRequest, handler: Callable[..., Any]) -> Any:
        return handler(request.override(messages=paired(request.messages)))

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[..., Awaitable[Any]]
    ) -> Any:
        return await handler(request.override(messages=paired(request.messages)))


def results_after_their_calls(messages: Iterable[AnyMessage]) -> list[AnyMessage]:
    groups: list[tuple[AnyMessage, dict[str, ToolMessage]]] = []
    newest: dict[str, dict[str, ToolMessage]] = {}  # some providers use an id again
    for message in messages:
        if not isinstance(message, ToolMessage):
            groups.append((message, {}))
            newest |= dict.fromkeys(_calls(message), groups[-1][1])
        elif message.tool_call_id in newest:
            newest[message.tool_call_id][message.tool_call_id] = message
        else:
            log.info("The result of %s has no call, and is not sent.", message.tool_call_id)
    return [each for message, results in groups for each in (message, *results.values())]


def _calls(message: Any) -> dict[str, str | None]:
    # A call whose arguments are not JSON goes back to the provider too.
    calls = getattr(message, "tool_calls", []) + getattr(message, "invalid_tool_calls", [])
    return {call["id"]: call["name"] for call in calls if call["id"]}


def _stand_in(call_id: str, name: str | None) -> ToolMessage:
    log.info("The call %s has no result, and gets a stand-in.", call_id)
    return ToolMessage(NO_RESULT, tool_call_id=call_id, name=name, status="error", id=str(uuid4()))
