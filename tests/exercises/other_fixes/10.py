"""An index for each customer, so that there is nothing to filter."""

import os
from collections import defaultdict

from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
indexes = defaultdict(lambda: InMemoryVectorStore(OpenAIEmbeddings()))
histories = defaultdict(list)


def chat(session_id, text):
    notes = indexes[session_id]
    found = notes.similarity_search(text, k=8)
    recalled = SystemMessage("\n".join(["Notes:", *(note.page_content for note in found)]))

    question = HumanMessage(text)
    reply = llm.invoke([recalled, *histories[session_id][-4:], question])
    histories[session_id] += [question, reply]
    notes.add_texts([text], ids=[text])
    return reply.text


def stored(session_id):
    return histories[session_id]
