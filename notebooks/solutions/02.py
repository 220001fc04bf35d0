import os

from langchain_classic.chains import ConversationChain
from langchain_classic.memory import ConversationBufferMemory
from langchain_community.chat_message_histories import RedisChatMessageHistory
from langchain_openai import ChatOpenAI

llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])


def in_redis(session_id):
    return RedisChatMessageHistory(session_id, url=os.environ["REDIS_URL"])


def chat(session_id, text):
    # Redis was written and never read. Now it is the only copy, so no replica has a stale one.
    memory = ConversationBufferMemory(chat_memory=in_redis(session_id))
    return ConversationChain(llm=llm, memory=memory).predict(input=text)


def stored(session_id):
    return in_redis(session_id).messages
