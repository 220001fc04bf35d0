"""All that decides what an agent's model sees: a summary, a token budget and whole tool pairs.

    from agent_memory import memory
    from langchain.agents import create_agent

    model = "openai:gpt-5.4-mini"
    agent = create_agent(model, middleware=[*memory(model)])
    print(agent.invoke({"messages": ["My order number is 4417."]})["messages"][-1].text)

Only the prompt changes, and the graph gets no further node or state key. Give it to a supervisor
and to each of its specialists. Middleware that lengthens the system prompt goes before it, so
that its text is counted.

Needs: pip install langchain langchain-openai
"""

from langchain.agents.middleware import AgentMiddleware
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel

from tool_pairs import PairToolCalls
from whole_summary import WholeSummary


def memory(model: BaseChatModel | str, budget: int | None = None) -> list[AgentMiddleware]:
    """Middleware that summarises, then trims, then pairs. `model` writes the summaries.

    `budget` caps the tokens of a prompt, and is TOKEN_BUDGET or 8,000 unless you give it. It is
    lowered to suit a model whose profile takes less. A question that is larger raises
    token_budget.OverBudget. A tool's result never does: it loses its middle.
    """
    summariser = init_chat_model(model) if isinstance(model, str) else model
    return [WholeSummary(summariser, budget), PairToolCalls()]
