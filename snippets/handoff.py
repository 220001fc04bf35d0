"""Make a specialist agent a supervisor's tool, and tell it the whole conversation.

    from handoff import specialist_tool
    from langchain.agents import create_agent

    specialist = create_agent("openai:gpt-5.4-mini", system_prompt="You handle returns.")
    returns = specialist_tool(specialist, "returns", "Ask the specialist for returns.")
    supervisor = create_agent("openai:gpt-5.4-mini", tools=[returns])
    said = ["My order number is 4417.", "What is the order number for my return?"]
    print(supervisor.invoke({"messages": said})["messages"][-1].text)

Give the supervisor your checkpointer, and the specialist none. There is then one history, the
supervisor's. The specialist reads it on each call, and only its last message is added to it.

It hears what the supervisor's model hears: with memory() on the supervisor, that is the summary
and the newest turns, within the same budget. Give the specialist memory() for a budget of its own.

Needs: pip install langchain langchain-openai
"""

from typing import Any

from langchain.tools import ToolRuntime
from langchain_core.messages import AnyMessage, HumanMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.pregel import Pregel

from token_budget import fit
from tool_pairs import paired
from whole_summary import BUDGET, summarised


def specialist_tool(specialist: Any, name: str, description: str) -> BaseTool:
    """`specialist` is a compiled graph or an agent, with `messages` in its state."""
    if not isinstance(specialist, Pregel) or "messages" not in specialist.channels:
        raise ValueError(f"{name} must be a compiled graph with `messages` in its state.")
    if specialist.checkpointer:
        raise ValueError(
            f"Compile {name} without a checkpointer. It is sent the whole history on each call, "
            "and must not keep a second one."
        )

    def ask(request: str, runtime: ToolRuntime[Any, Any]) -> str:
        return specialist.invoke(_briefing(request, runtime))["messages"][-1].text

    async def aask(request: str, runtime: ToolRuntime[Any, Any]) -> str:
        return (await specialist.ainvoke(_briefing(request, runtime)))["messages"][-1].text

    return StructuredTool.from_function(ask, aask, name, description)


def _briefing(request: str, runtime: ToolRuntime[Any, Any]) -> dict[str, list[AnyMessage]]:
    """The history up to the call that is under way, and then the supervisor's request."""
    messages = summarised(runtime.state["messages"])
    # That call has no result yet, and a provider refuses a prompt that holds one like that.
    call = max(at for at, message in enumerate(messages) if message.type == "ai")
    history = [message for message in messages[:call] if message.type != "system"]
    if budget := messages[call].response_metadata.get(BUDGET):
        history = fit(history, budget)
    return {"messages": paired([*history, HumanMessage(f"The supervisor asks: {request}")])}
