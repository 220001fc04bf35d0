import os
import sqlite3

from langchain_core.messages import HumanMessage, RemoveMessage, get_buffer_string
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])


def shorten(state):
    old = state["messages"][:-3]
    if not old or llm.get_num_tokens_from_messages(state["messages"]) < 3000:
        return {}
    transcript = get_buffer_string(old)  # all that is deleted, the previous summary too
    summary = llm.invoke(f"Summarise this conversation.\n{transcript}\nNew summary:").text
    in_first_place = HumanMessage(f"Earlier: {summary}", id=old[0].id)
    return {"messages": [in_first_place, *(RemoveMessage(id=m.id) for m in old[1:])]}


def answer(state):
    return {"messages": [llm.invoke(state["messages"])]}


builder = StateGraph(MessagesState).add_sequence([shorten, answer]).add_edge(START, "shorten")
graph = builder.compile(SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False)))


def chat(session_id, text):
    thread = {"configurable": {"thread_id": session_id}}
    return graph.invoke({"messages": [text]}, thread)["messages"][-1].text
