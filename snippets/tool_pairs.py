"""Send each tool call with its result, so that a turn which died cannot end a thread for good.

    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage
    from tool_pairs import PairToolCalls

    agent = create_agent("openai:gpt-5.4-mini", middleware=[PairToolCalls()])
    died = AIMessage("", tool_calls=[{"name": "refund", "args": {}, "id": "call_1"}])
    messages = [("user", "Refund order 4417."), died, ("user", "Hello again.")]
    print(agent.invoke({"messages": messages})["messages"][-1].text)

List the middleware last, so that it sees the prompt after any trim. In a graph of your own, call
model.invoke(paired(state["messages"])). Only the prompt changes: the store keeps the open call,
and threads that are refused today work again.

It runs no tool again, and cannot know whether a call took effect. Give a payment an idempotency
key. A thread that waits on interrupt() needs its answer, not this: see approvals.py.

Needs: pip install langchain langchain-openai
"""

import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

NO_RESULT = "This call gave no result. Check whether it took effect before you repeat it."
log = logging.getLogger(__name__)


def paired(messages: Iterable[AnyMessage]) -> list[AnyMessage]:
    """The messages, with one result straight after each call, and no result that lacks its call."""
    groups: list[tuple[AnyMessage, dict[str, ToolMessage | None]]] = []
    newest: dict[str, dict[str, ToolMessage | None]] = {}  # some providers use an id again
    for message in messages:
        if not isinstance(message, ToolMessage):
            results: dict[str, ToolMessage | None] = dict.fromkeys(_call_ids(message))
            groups.append((message, results))
            newest |= dict.fromkeys(results, results)
        elif message.tool_call_id in newest:
            newest[message.tool_call_id][message.tool_call_id] = message
        else:
            log.info("The result of %s has no call, and is not sent.", message.tool_call_id)
    whole: list[AnyMessage] = []
    for message, results in groups:
        whole += [message, *(result or _stand_in(call) for call, result in results.items())]
    return whole


class PairToolCalls(AgentMiddleware):
    def wrap_model_call(self, request: ModelRequest, handler: Callable[..., Any]) -> Any:
        return handler(request.override(messages=paired(request.messages)))

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[..., Awaitable[Any]]
    ) -> Any:
        return await handler(request.override(messages=paired(request.messages)))


def _call_ids(message: AnyMessage) -> list[str]:
    if not isinstance(message, AIMessage):
        return []
    # A call whose arguments are not JSON goes back to the provider too.
    ids = [call["id"] for call in message.tool_calls]
    return list(filter(None, [*ids, *(call["id"] for call in message.invalid_tool_calls)]))


def _stand_in(call_id: str) -> ToolMessage:
    log.info("The call %s has no result, and is sent with a stand-in.", call_id)
    return ToolMessage(NO_RESULT, tool_call_id=call_id, status="error")
