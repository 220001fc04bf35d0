"""How much of its prompts a provider could cache, over 200 turns: python tools/bench_cache.py

A token counts as repeated if it is in a message with which the agent's previous prompt began too.
No token of the summariser's prompts counts as repeated.
"""

import sys
from collections.abc import Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from amnesia_check.model import Endpoint, Prompt

sys.path.insert(0, str(Path(__file__).parents[1] / "snippets"))
from agent_memory import memory  # noqa: E402
from token_budget import fit  # noqa: E402

SYSTEM, TURNS, BUDGET = "You are the support assistant of a shop.", 200, 8000
LINE = "The parcel was scanned at the depot again. "  # 11 tokens


class Share(NamedTuple):
    of_the_agents_prompts: float
    of_all_prompts: float  # the summariser's too


def repeated_share(has_memory: bool = True, lines: int = 10) -> Share:
    """With memory(), or else with a trim alone, when each question has this many lines."""

    @wrap_model_call
    def trim(request: Any, handler: Any) -> Any:
        return handler(request.override(messages=fit(request.messages, BUDGET)))

    with Endpoint() as endpoint:
        model = ChatOpenAI(base_url=endpoint.url, api_key=SecretStr("unused"))
        middleware = memory(model, BUDGET) if has_memory else [trim]
        agent: Any = create_agent(model, system_prompt=SYSTEM, middleware=middleware)
        messages: list[Any] = []
        for turn in range(TURNS):
            question = f"I have news of parcel {turn}. {LINE * lines}"
            messages = agent.invoke({"messages": [*messages, question]})["messages"]
        return _share(endpoint.prompts)


def _share(prompts: Sequence[Prompt]) -> Share:
    own, repeated = [prompt for prompt in prompts if prompt.text.startswith(SYSTEM)], 0
    for before, now in pairwise(own):
        pairs = zip(before.messages, now.messages, strict=False)
        same = takewhile(lambda pair: pair[0] == pair[1], pairs)
        repeated += Prompt(tuple(message for message, _ in same)).tokens
    return Share(*(repeated / sum(prompt.tokens for prompt in each) for each in (own, prompts)))


if __name__ == "__main__":
    print("Tokens in a question | memory() | with its summariser | a trim alone")
    for lines in (5, 10, 20, 40):
        shares = *repeated_share(True, lines), repeated_share(False, lines).of_all_prompts
        print(7 + 11 * lines, *(f"{share:.1%}" for share in shares), sep=" | ")
