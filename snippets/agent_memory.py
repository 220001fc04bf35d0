"""All that decides what an agent's model sees: a summary, a token budget and whole tool pairs.

    from agent_memory import memory
    from langchain.agents import create_agent

    model = "openai:gpt-5.4-mini"
    agent = create_agent(model, middleware=[*memory(model)])
    print(agent.invoke({"messages": ["My order number is 4417."]})["messages"][-1].text)

Only the prompt changes, and the graph gets no further node or state key. Give it to a supervisor
and to each of its specialists. Middleware that lengthens the system prompt goes before it, so
that its text is counted.

It has the limits of token_budget.py, tool_pairs.py and whole_summary.py. A system prompt and tools
that take over half of the budget make the prompt exceed it.

Needs: pip install langchain langchain-openai
"""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, SystemMessage, convert_to_messages

from token_budget import fit
from tool_pairs import PairToolCalls
from whole_summary import WholeSummary, budget_for, frame_of, room_in


def memory(model: BaseChatModel | str, budget: int | None = None) -> list[AgentMiddleware]:
    """Middleware that summarises, then trims, then pairs. `model` writes the summaries.

    `budget` caps the tokens of a prompt, and is TOKEN_BUDGET or 8,000 unless you give it. It is
    lowered to suit a model whose profile takes less. A question that is larger raises
    token_budget.OverBudget. A tool's result never does: it loses its middle.
    """
    summariser = init_chat_model(model) if isinstance(model, str) else model
    return [WholeSummary(summariser, budget), PairToolCalls()]


def check_question(
    model: BaseChatModel,
    question: str | BaseMessage,
    system_prompt: str = "",
    tools: Sequence[Any] = (),
    budget: int | None = None,
) -> None:
    """Raise OverBudget now if memory() would, so that the question need not be stored first."""
    frame = frame_of(SystemMessage(system_prompt) if system_prompt else None, tools)
    fit(convert_to_messages([question]), room_in(budget_for(model, cap=budget), frame))
