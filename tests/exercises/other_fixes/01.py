import os

from langchain_openai import ChatOpenAI

llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
transcripts = {}


def chat(session_id, text):
    messages = [*transcripts.get(session_id, []), ("human", text)]
    reply = llm.invoke(messages)
    transcripts[session_id] = [*messages, reply]
    return reply.content
