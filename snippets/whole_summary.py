"""Summarise a long thread, and delete no message that the summariser has not read.

    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from whole_summary import whole_summary

    model = ChatOpenAI(model="gpt-5.4-mini")
    agent = create_agent(model, middleware=[whole_summary(model, context_tokens=128_000)])
    print(agent.invoke({"messages": ["My order number is 4417."]})["messages"][-1].text)

Give the agent your checkpointer. `context_tokens` is the smaller context of the agent's model and
the summariser, less your system prompt and tools. A summary that fails or comes back empty raises,
and the history stays. A message larger than the context fails its own turn, and not the next.

Needs: pip install langchain langchain-openai
"""

from collections.abc import Iterable
from typing import Any

from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage, convert_to_messages, get_buffer_string

PROMPT = """Summarise this support conversation, in 300 words at most. Keep every name, number,
date and promise, also those of the summary so far.

The summary so far:
{summary}

The conversation goes on:
{piece}

New summary:"""
OVERLAP = 200  # characters, so that a short sentence on the edge of a piece is whole in the next


class EmptySummary(RuntimeError):
    pass


def whole_summary(model: BaseChatModel, context_tokens: int) -> SummarizationMiddleware:
    """Middleware that summarises at 60% of the context, and keeps the newest 20% word for word."""
    if context_tokens < 2000:
        raise ValueError(f"A context of {context_tokens} tokens is too small: it takes 2,000.")
    size = context_tokens // 2  # in characters, since in some scripts each is a token

    def summarise(messages: list[AnyMessage]) -> str:
        text, summary = get_buffer_string(messages), ""
        for start in range(0, max(1, len(text) - OVERLAP), size - OVERLAP):
            prompt = PROMPT.format(summary=summary, piece=text[start : start + size])
            if not (summary := model.invoke(prompt).text.strip()):
                raise EmptySummary("The model returned no summary, so the history is kept.")
        return summary

    return SummarizationMiddleware(
        model,
        trigger=("tokens", context_tokens * 3 // 5),
        keep=("tokens", context_tokens // 5),  # by count, a huge message would be kept for turns
        token_counter=_tokens,
        trim_tokens_to_summarize=None,
        summarizer=summarise,
    )


def _tokens(messages: Iterable[Any]) -> int:
    """An estimate by bytes. The stock one goes by characters, and is far too low for Chinese."""
    return len(get_buffer_string(convert_to_messages(messages)).encode(errors="replace")) // 3
