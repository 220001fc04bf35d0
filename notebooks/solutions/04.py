import os

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import trim_messages
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

BUDGET = 400


@wrap_model_call
def keep_it_short(request, handler):
    # The state keeps everything. The model is sent the opening turn, and the newest turns that fit.
    opening, rest = request.messages[:2], request.messages[2:]
    room = BUDGET - llm.get_num_tokens_from_messages(opening)
    newest = trim_messages(rest, max_tokens=room, token_counter=llm, start_on="human")
    return handler(request.override(messages=opening + newest))


llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
agent = create_agent(llm, middleware=[keep_it_short], checkpointer=InMemorySaver())


def chat(session_id, text):
    config = {"configurable": {"thread_id": session_id}}
    return agent.invoke({"messages": [("user", text)]}, config)["messages"][-1].text


def stored(session_id):
    return agent.get_state({"configurable": {"thread_id": session_id}}).values.get("messages", [])
