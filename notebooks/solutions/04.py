import os

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver


@wrap_model_call
def keep_it_short(request, handler):
    # The state keeps everything. The model is sent the opening turn and the newest messages.
    opening, rest = request.messages[:2], request.messages[2:]
    return handler(request.override(messages=opening + rest[-9:]))


llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
agent = create_agent(llm, middleware=[keep_it_short], checkpointer=InMemorySaver())


def chat(session_id, text):
    config = {"configurable": {"thread_id": session_id}}
    return agent.invoke({"messages": [("user", text)]}, config)["messages"][-1].text


def stored(session_id):
    return agent.get_state({"configurable": {"thread_id": session_id}}).values.get("messages", [])
