import os
import sqlite3
from datetime import date

from langchain_classic.chains import ConversationChain
from langchain_classic.memory import ConversationBufferMemory
from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import convert_to_messages
from langchain_openai import ChatOpenAI

from memory_tracer import MemoryTracer

db = sqlite3.connect("support.db", check_same_thread=False, isolation_level=None)
db.execute("CREATE TABLE IF NOT EXISTS chat (id INTEGER PRIMARY KEY, folder, role, text)")


class Archive(BaseChatMessageHistory):
    """A folder for each session and day, such as ben/2025-03-14."""

    def __init__(self, session_id):
        self.session_id = session_id
        # LIKE takes _ and % in an id for wildcards, and in SQLite it ignores case. Cut the date
        # off, and compare the rest exactly.
        query = "SELECT role, text FROM chat WHERE substr(folder, 1, length(folder) - 11) = ?"
        rows = db.execute(f"{query} ORDER BY id", [session_id]).fetchall()
        self.messages = convert_to_messages(rows)

    def add_messages(self, messages):
        rows = [(f"{self.session_id}/{date.today()}", m.type, m.text) for m in messages]
        db.executemany("INSERT INTO chat (folder, role, text) VALUES (?, ?, ?)", rows)
        self.messages += messages

    def clear(self):
        raise NotImplementedError("The archive is kept for the auditors.")


llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
tracer = MemoryTracer()


# Not cached: an Archive reads once, and would miss what another replica writes afterwards.
def chain_for(session_id):
    memory = ConversationBufferMemory(chat_memory=Archive(session_id))
    return ConversationChain(llm=llm, memory=memory)


@tracer.trace
def chat(session_id, text):
    return chain_for(session_id).predict(input=text)


def stored(session_id):
    return Archive(session_id).messages


def details(session_id):
    return tracer.report(session_id)
