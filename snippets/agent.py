"""The bot that we recommend: a LangGraph agent that survives restarts, replicas and retries.

Its store is DATABASE_URL: a SQLite file by default, PostgreSQL for more than one machine.

Needs: pip install langchain langchain-openai langgraph-checkpoint-sqlite langgraph-checkpoint-postgres filelock "psycopg[binary]"
"""  # noqa: E501

import os
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_openai import ChatOpenAI

import checkpoints
from in_thread import in_thread
from request_ids import earlier_reply, new_question
from token_budget import fit, mentions_order


class TrimPrompt(AgentMiddleware):
    """Trims what the model is sent, and leaves the state alone."""

    def wrap_model_call(self, request: ModelRequest, handler: Any) -> Any:
        system = [request.system_message] if request.system_message else []
        budget = int(os.environ.get("TOKEN_BUDGET", "8000"))
        prompt = fit([*system, *request.messages], budget, pinned=mentions_order)
        return handler(request.override(messages=prompt[len(system) :]))

    async def awrap_model_call(self, request: ModelRequest, handler: Any) -> Any:
        return await self.wrap_model_call(request, handler)


def build_agent(model: BaseChatModel) -> Any:
    """Add your tools here. Give it no checkpointer: each turn brings its own."""
    system = "You are the support assistant of a shop."
    return create_agent(model, tools=[], system_prompt=system, middleware=[TrimPrompt()])


agent = build_agent(ChatOpenAI(model=os.environ.get("OPENAI_MODEL", "gpt-4o-mini"), timeout=30))


def chat(session_id: str, text: str, request_id: str | None = None) -> str:
    question = new_question(text, request_id)
    with checkpoints.session(agent, session_id) as thread:
        if (reply := earlier_reply(thread.messages, question)) is not None:
            return reply
        state = thread.graph.invoke({"messages": [question]}, thread.config, durability="exit")
        return str(state["messages"][-1].text)


async def achat(session_id: str, text: str, request_id: str | None = None) -> str:
    question = new_question(text, request_id)
    async with in_thread(checkpoints.session(agent, session_id)) as thread:
        if (reply := earlier_reply(thread.messages, question)) is not None:
            return reply
        run = thread.graph.ainvoke({"messages": [question]}, thread.config, durability="exit")
        return str((await run)["messages"][-1].text)


async def astream(session_id: str, text: str, request_id: str | None = None) -> AsyncIterator[str]:
    """The turn is saved when the stream has ended. Read it inside contextlib.aclosing()."""
    question = new_question(text, request_id)
    async with in_thread(checkpoints.session(agent, session_id)) as thread:
        if (reply := earlier_reply(thread.messages, question)) is not None:
            yield reply
            return
        options = {"stream_mode": "messages", "durability": "exit"}
        run = thread.graph.astream({"messages": [question]}, thread.config, **options)
        async with aclosing(run):
            async for piece, _ in run:
                if isinstance(piece, AIMessage) and piece.text:
                    yield str(piece.text)


def stored(session_id: str) -> list[BaseMessage]:
    return checkpoints.stored(session_id)
