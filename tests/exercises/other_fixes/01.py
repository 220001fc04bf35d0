from langchain_openai import ChatOpenAI

llm = ChatOpenAI(model="gpt-4o-mini")
transcripts = {}


def chat(session_id, text):
    messages = [*transcripts.get(session_id, []), ("human", text)]
    reply = llm.invoke(messages)
    transcripts[session_id] = [*messages, reply]
    return reply.content
