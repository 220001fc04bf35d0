import os
import sqlite3
from contextlib import closing
from hashlib import sha256

from filelock import FileLock
from langchain_core.messages import convert_to_messages, trim_messages
from langchain_openai import ChatOpenAI

llm = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
ADD = "INSERT INTO chat (session, role, text) VALUES (?, ?, ?)"


def connect():
    db = sqlite3.connect("support.db", timeout=60)
    db.execute("CREATE TABLE IF NOT EXISTS chat (id INTEGER PRIMARY KEY, session, role, text)")
    return closing(db)


def read(db, session_id):
    rows = db.execute("SELECT role, text FROM chat WHERE session = ? ORDER BY id", [session_id])
    return convert_to_messages(rows.fetchall())


def chat(session_id, text):
    lock = FileLock(sha256(session_id.encode()).hexdigest() + ".lock")
    with lock, connect() as db, db:
        db.execute(ADD, [session_id, "human", text])
        db.commit()  # changed: a stream that is closed rolls back whatever is still open
        prompt = trim_messages(read(db, session_id), max_tokens=6000, token_counter=llm)
        reply = ""
        for piece in llm.stream(prompt):
            reply += piece.text
            yield piece.text
        db.execute(ADD, [session_id, "ai", reply])


def stored(session_id):
    with connect() as db:
        return read(db, session_id)
