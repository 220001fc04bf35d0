import os

from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
specialist = create_agent(llm, system_prompt="You handle returns.")


def returns(request: str, runtime: ToolRuntime):
    """Ask the specialist for returns."""
    # The last message is the call of this tool, which has no result yet.
    history = runtime.state["messages"][:-1]
    return specialist.invoke({"messages": [*history, request]})["messages"][-1].text


agent = create_agent(llm, [returns], system_prompt="You supervise.", checkpointer=InMemorySaver())


def chat(session_id, text):
    thread = {"configurable": {"thread_id": session_id}}
    return agent.invoke({"messages": [text]}, thread)["messages"][-1].text


def stored(session_id):
    return agent.get_state({"configurable": {"thread_id": session_id}}).values.get("messages", [])
