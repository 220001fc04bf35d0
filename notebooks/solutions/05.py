import os
from collections import defaultdict

from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI

HISTORY = "conversation"  # one name, for the chain and the prompt

prompt = ChatPromptTemplate(
    [
        ("system", "You are the support assistant of a shop."),
        MessagesPlaceholder(HISTORY),  # required, and takes a list of messages
        ("human", "{question}"),
    ]
)
histories = defaultdict(InMemoryChatMessageHistory)
chain = RunnableWithMessageHistory(
    prompt | ChatOpenAI(model=os.environ["OPENAI_MODEL"]),
    lambda session_id: histories[session_id],
    input_messages_key="question",
    history_messages_key=HISTORY,
)


def chat(session_id, text):
    return chain.invoke({"question": text}, {"configurable": {"session_id": session_id}}).text


def stored(session_id):
    return histories[session_id].messages
