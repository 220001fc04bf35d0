import os
from collections import defaultdict

from langchain_chroma import Chroma
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
notes = Chroma("notes", OpenAIEmbeddings(), persist_directory="chroma")
histories = defaultdict(list)


def chat(session_id, text):
    user_id = session_id  # in this shop, a customer keeps one id for good
    # The filter is part of the query, so it is given on each turn.
    found = notes.similarity_search(text, k=8, filter={"user_id": user_id})
    recalled = SystemMessage("\n".join(["Notes:", *(note.page_content for note in found)]))

    question = HumanMessage(text)
    reply = llm.invoke([recalled, *histories[session_id][-4:], question])
    histories[session_id] += [question, reply]
    notes.add_texts([text], [{"user_id": user_id}], ids=[repr((user_id, text))])
    return reply.text


def stored(session_id):
    return histories[session_id]
