# Unchanged: this bot is sound. The afternoon's question came from another session, and a bot that
# answered it would be showing one visitor another's history. To know a customer across sessions,
# tie them to a login (lesson 07) and keep the customer's facts (lesson 10).
import os

from langchain_classic.chains import ConversationChain
from langchain_classic.memory import ConversationBufferWindowMemory
from langchain_community.chat_message_histories import SQLChatMessageHistory
from langchain_openai import ChatOpenAI
from sqlalchemy import create_engine

from memory_tracer import MemoryTracer

engine = create_engine(os.environ["DATABASE_URL"])
llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
tracer = MemoryTracer()


def history_of(session_id):
    return SQLChatMessageHistory(session_id, connection=engine)


@tracer.trace
def chat(session_id, text):
    memory = ConversationBufferWindowMemory(k=200, chat_memory=history_of(session_id))
    return ConversationChain(llm=llm, memory=memory).predict(input=text)


def stored(session_id):
    return history_of(session_id).messages


def details(session_id):
    return tracer.report(session_id)
