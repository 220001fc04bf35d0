import os
import sqlite3
from itertools import count

from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

requests = count(1)


def track_parcel(order_id: int) -> str:
    """Find the parcel of an order."""
    if next(requests) % 2 == 0:
        raise TimeoutError("The carrier did not answer.")
    return f"The parcel of order {order_id} is in Leipzig."


def answer(state):
    answered = {m.tool_call_id for m in state["messages"] if m.type == "tool"}
    prompt = []
    for message in state["messages"]:
        prompt.append(message)
        for call in getattr(message, "tool_calls", []):
            if call["id"] not in answered:
                prompt.append(ToolMessage("Outcome unknown.", tool_call_id=call["id"]))
    return {"messages": [model.invoke(prompt)]}


model = ChatOpenAI(model=os.environ["OPENAI_MODEL"]).bind_tools([track_parcel])
builder = StateGraph(MessagesState).add_node(answer).add_node(ToolNode([track_parcel]))
builder.add_edge(START, "answer").add_edge("tools", "answer")
builder.add_conditional_edges("answer", tools_condition)
graph = builder.compile(SqliteSaver(sqlite3.connect("checkpoints.db", check_same_thread=False)))


def chat(session_id, text):
    thread = {"configurable": {"thread_id": session_id}}
    return graph.invoke({"messages": [("user", text)]}, thread)["messages"][-1].text
