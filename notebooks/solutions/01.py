import os

from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI

histories = {}


def history_for(session_id):
    # setdefault keeps the new history. get only lent one for the turn.
    return histories.setdefault(session_id, InMemoryChatMessageHistory())


prompt = ChatPromptTemplate(
    [
        ("system", "You are a shop's support bot."),
        MessagesPlaceholder("history"),
        ("human", "{text}"),
    ]
)
chain = RunnableWithMessageHistory(
    prompt | ChatOpenAI(model=os.environ["OPENAI_MODEL"]),
    history_for,
    input_messages_key="text",
    history_messages_key="history",
)


def chat(session_id, text):
    return chain.invoke({"text": text}, {"configurable": {"session_id": session_id}}).content


def stored(session_id):
    return history_for(session_id).messages
