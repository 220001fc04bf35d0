"""Wrong fixes that were written from each exercise's task alone, with no sight of its grader.

Each has a name, a sentence on what goes wrong, and edits to the solution's source. The edits apply
in order, and each old text occurs exactly once.
"""

BLIND_FIXES = {
    "01": {
        "lru_cache as the store": (
            "A customer is forgotten once 128 others have written since their last turn.",
            {"import os\n": "import os\nfrom functools import lru_cache\n",
             "def history_for(": "@lru_cache\ndef history_for(",
             "histories.setdefault(session_id, InMemoryChatMessageHistory())":
                 "InMemoryChatMessageHistory()"},
        ),
        "one default for everybody": (
            "Every new session is given the same object, so all customers share one history.",
            {"def history_for(session_id):":
                 "def history_for(session_id, new=InMemoryChatMessageHistory()):",
             "setdefault(session_id, InMemoryChatMessageHistory())": "setdefault(session_id, new)"},
        ),
        "starts afresh when full": (
            "The whole conversation is thrown away after its twentieth turn.",
            {"    return histories.setdefault(session_id, InMemoryChatMessageHistory())":
                 "    if session_id not in histories or len(histories[session_id].messages) >= 40:"
                 "\n        histories[session_id] = InMemoryChatMessageHistory()\n"
                 "    return histories[session_id]"},
        ),
    },
    "02": {
        "reads Redis once": (
            "A replica that has met the customer never sees what the other one saves afterwards.",
            {"def in_redis(": "memories = {}\n\n\ndef in_redis(",
             "    memory = ConversationBufferMemory(chat_memory=in_redis(session_id))\n":
                 "    if session_id not in memories:\n"
                 "        memories[session_id] = ConversationBufferMemory()\n"
                 "        past = in_redis(session_id).messages\n"
                 "        memories[session_id].chat_memory.add_messages(past)\n"
                 "    memory = memories[session_id]\n",
             "    return ConversationChain(llm=llm, memory=memory).predict(input=text)":
                 "    reply = ConversationChain(llm=llm, memory=memory).predict(input=text)\n"
                 "    in_redis(session_id).add_messages(memory.chat_memory.messages[-2:])\n"
                 "    return reply"},
        ),
        "catches up by text": (
            "After a deploy, a message that repeats an earlier one, such as a second yes, is gone.",
            {"def in_redis(": "memories = {}\n\n\ndef in_redis(",
             "    memory = ConversationBufferMemory(chat_memory=in_redis(session_id))\n":
                 "    memory = memories.setdefault(session_id, ConversationBufferMemory())\n"
                 "    known = memory.chat_memory\n"
                 "    for message in in_redis(session_id).messages:\n"
                 "        if message.text not in [m.text for m in known.messages]:\n"
                 "            known.add_message(message)\n",
             "    return ConversationChain(llm=llm, memory=memory).predict(input=text)":
                 "    reply = ConversationChain(llm=llm, memory=memory).predict(input=text)\n"
                 "    in_redis(session_id).add_messages(known.messages[-2:])\n"
                 "    return reply"},
        ),
        "expires in two minutes": (
            "A deploy that takes more than two minutes still wipes every conversation.",
            {'url=os.environ["REDIS_URL"])': 'url=os.environ["REDIS_URL"], ttl=120)'},
        ),
    },
    "03": {
        "lock named by hash()": (
            "Each process hashes the id differently, so two replicas take different locks.",
            {"hashlib.sha256(session_id.encode()).hexdigest()": "hash(session_id)"},
        ),
        "goes ahead after five seconds": (
            "When a turn takes over five seconds, the next runs unlocked and one of them is lost.",
            {"import FileLock": "import FileLock, Timeout",
             "    with lock_for(session_id):\n":
                 "    lock = lock_for(session_id)\n"
                 "    try:\n        lock.acquire(timeout=5)\n"
                 "    except Timeout:\n        pass  # never leave a customer waiting\n"
                 "    try:\n",
             '    return state["messages"]':
                 '    finally:\n        lock.release()\n    return state["messages"]'},
        ),
        "a folder as the lock": (
            "A replica killed in a turn leaves the folder, and the session never answers again.",
            {"import sqlite3\n":
                 "import sqlite3\nimport time\nfrom contextlib import contextmanager\n",
             "def lock_for(": "@contextmanager\ndef lock_for(",
             "    return FileLock(f": "    name = (f",
             '.lock")\n':
                 '.lock")\n    while True:\n        try:\n            os.mkdir(name)\n'
                 "            break\n        except FileExistsError:\n"
                 "            time.sleep(0.05)\n"
                 "    try:\n        yield\n    finally:\n        os.rmdir(name)\n"},
        ),
    },
    "04": {
        "pins the word locker": (
            "An opening that says 'Locker 12', or gives an order number, is dropped as before.",
            {"request.messages[:2], request.messages[2:]":
                 '[m for m in request.messages[:-9] if "locker" in m.text][:2], request.messages'},
        ),
        "pins whatever has a digit": (
            "Small talk with numbers in it is all pinned, and the prompt grows past 400 tokens.",
            {"    opening, rest = request.messages[:2], request.messages[2:]\n":
                 "    rest = request.messages\n"
                 "    opening = [m for m in rest[:-9] if any(c.isdigit() for c in m.text)]\n"},
        ),
        "clips every message": (
            "A number that comes after the first 120 characters of the opening is never sent.",
            {"    return handler(request.override(messages=opening + rest[-9:]))":
                 "    kept = opening + rest[-9:]\n"
                 '    short = [m.model_copy(update={"content": m.text[:120]}) for m in kept]\n'
                 "    return handler(request.override(messages=short))"},
        ),
    },
    "05": {
        "a placeholder of twenty": (
            "From the twelfth turn on, the opening is stored and no longer sent.",
            {"MessagesPlaceholder(HISTORY)": "MessagesPlaceholder(HISTORY, n_messages=20)"},
        ),
        "history pasted into the template": (
            "Once a customer types braces, they are read as a variable and every later turn fails.",
            {"histories = defaultdict(":
                 "\n\ndef prompt(given):\n"
                 "    past = [(m.type, m.text) for m in given[HISTORY]]\n"
                 '    system = ("system", "You are the support assistant of a shop.")\n'
                 '    return ChatPromptTemplate([system, *past, ("human", "{question}")])\n\n\n'
                 "histories = defaultdict("},
        ),
        "the texts joined in the system message": (
            "Who said what is lost, and the customer's words become the shop's instructions.",
            {'of a shop."),': 'of a shop. So far:\\n{past}"),',
             "        MessagesPlaceholder(HISTORY),  # required, and takes a list of messages\n":
                 "",
             "    prompt | ":
                 '    (lambda given: {**given, "past": "\\n".join(m.text for m in given[HISTORY])})'
                 "\n    | prompt | "},
        ),
    },
    "06": {
        "cuts the trace id at its hyphen": (
            "Ids with a hyphen, such as web-71c4 and web-17c9, all share one thread.",
            {'"thread_id": session_id': '"thread_id": trace_id.split("-")[0]'},
        ),
        "a thread for each day": (
            "Every conversation is forgotten at midnight, even in mid-sentence.",
            {"import sqlite3\n": "import sqlite3\nfrom datetime import date\n",
             '"thread_id": session_id': '"thread_id": f"{session_id}-{date.today()}"'},
        ),
        "remembers the first trace id": (
            "The map from session to thread dies with the process, so a restart starts afresh.",
            {"def config_for(": "threads = {}\n\n\ndef config_for(",
             '"thread_id": session_id': '"thread_id": threads.setdefault(session_id, trace_id)'},
        ),
    },
    "07": {
        "quoted and cut to fit": (
            "Two long ids that differ only after 200 quoted characters share a file.",
            {"import hashlib\nimport os\n": "import os\nfrom urllib.parse import quote\n",
             "hashlib.sha256(session_id.encode()).hexdigest()": 'quote(session_id, safe="")[:200]'},
        ),
        "a hash of the ASCII part": (
            "Ids that differ only in letters outside ASCII, such as two Chinese names, collide.",
            {"session_id.encode()": 'session_id.encode("ascii", "replace")'},
        ),
        "escapes without escaping the escape": (
            "The ids 'a/b' and 'a%2Fb' share a file, and a very long id cannot be stored at all.",
            {"hashlib.sha256(session_id.encode()).hexdigest()":
                 '"".join(c if c.isalnum() or c == "%" else f"%{ord(c):02X}" for c in session_id)'},
        ),
    },
    "08": {
        "adds only what is new": (
            "A message or reply that repeats an earlier one is never stored.",
            {"[*self.messages, *messages]":
                 "self.messages\n        seen = {m.text for m in history}\n"
                 "        history += [m for m in messages if m.text not in seen]"},
        ),
        "keeps the document small": (
            "The opening is deleted from the store in the twenty-sixth turn.",
            {"[*self.messages, *messages]": "[*self.messages, *messages][-50:]"},
        ),
        "a list on the class": (
            "All sessions extend one list, so a customer's second turn holds the others' words.",
            {"    def __init__(": "    kept = []\n\n    def __init__(",
             "        history = [*self.messages, *messages]\n":
                 "        self.kept.extend(messages)\n        history = self.kept\n"},
        ),
    },
    "09": {
        "stores the reply as the customer's": (
            "The model reads its own promises as things that the customer said.",
            {"[question, reply])": "[question, HumanMessage(reply.text)])"},
        ),
        "keeps only the latest reply": (
            "A promise made two turns ago is gone again.",
            {"    history.extend(":
                 '    history[:] = [m for m in history if m.type == "human"]\n    history.extend('},
        ),
        "stores the start of the reply": (
            "A promise that comes after the first 200 characters of a reply is not kept.",
            {"import HumanMessage,": "import AIMessage, HumanMessage,",
             "[question, reply])": "[question, AIMessage(reply.text[:200])])"},
        ),
    },
    "10": {
        "filters after the search": (
            "When a hundred notes of others are nearer, the customer's own fact is not found.",
            {'notes.similarity_search(text, k=8, filter={"user_id": user_id})':
                 "notes.similarity_search(text, k=100)\n"
                 '    found = [note for note in found if note.metadata["user_id"] == user_id][:8]'},
        ),
        "the name in the note's text": (
            "A search for 'ana: ' also finds the notes of 'diana: '.",
            {'filter={"user_id": user_id})': 'where_document={"$contains": f"{user_id}: "})',
             "add_texts([text],": 'add_texts([f"{user_id}: {text}"],'},
        ),
        "a note's id is its text": (
            "A second customer who says the same sentence takes the note away from the first.",
            {"import os\n": "import hashlib\nimport os\n",
             '[{"user_id": user_id}])':
                 '[{"user_id": user_id}], ids=[hashlib.sha256(text.encode()).hexdigest()])'},
        ),
    },
    "11": {
        "a set of moved sessions": (
            "Each restart and each further replica carries the old history in once more.",
            {"def chat(": "moved = set()\n\n\ndef chat(",
             "[] if agent.get_state(thread).values else old.messages":
                 "[] if session_id in moved else old.messages\n    moved.add(session_id)"},
        ),
        "ids made from the text": (
            "A message that repeats an earlier one replaces it, and is missing at the end.",
            {"[] if agent.get_state(thread).values else old.messages":
                 "[*old.messages, HumanMessage(text)]\n"
                 "    for message in carried:\n"
                 '        message.id = f"{message.type}:{message.text}"',
             "[*carried, text]": "carried"},
        ),
        "carries the texts over": (
            "The old replies come in as plain strings, so they become the customer's words.",
            {"values else old.messages": "values else [m.text for m in old.messages]"},
        ),
    },
    "13": {
        "answers the first call only": (
            "A turn that dies with two calls open leaves the thread refused for good.",
            {'getattr(message, "tool_calls", [])': 'getattr(message, "tool_calls", [])[:1]'},
        ),
        "hides all earlier tool traffic": (
            "What the carrier did answer in earlier turns is no longer sent to the model.",
            {'    for message in state["messages"]:\n':
                 '    now = max(i for i, m in enumerate(state["messages"]) if m.type == "human")\n'
                 '    for i, message in enumerate(state["messages"]):\n'
                 '        calls = getattr(message, "tool_calls", [])\n'
                 '        if i < now and (calls or message.type == "tool"):\n'
                 "            continue\n"},
        ),
        "repairs the first gap only": (
            "The second turn that dies in one conversation breaks it for good.",
            {"    prompt = []\n": "    prompt, repaired = [], False\n",
             "not in answered:\n":
                 "not in answered and not repaired:\n                repaired = True\n"},
        ),
    },
    "14": {
        "looks for yes in the text": (
            "'It only came yesterday, so wait' pays the refund.",
            {'text in ("yes", "no"):': '("yes" in text.lower() or text == "no"):',
             'if text == "yes" else': 'if "yes" in text.lower() else'},
        ),
        "whatever starts with no": (
            "'Now my postcode is 1200' is taken for a no, and never reaches the model.",
            {'text in ("yes", "no"):': '(text == "yes" or text.lower().startswith("no")):'},
        ),
        "goes by the first word": (
            "'Yes, but not that order' pays, and the rest of the message is lost.",
            {'    if state.interrupts and text in ("yes", "no"):':
                 '    word = text.lower().partition(" ")[0].strip(",.!")\n'
                 '    if state.interrupts and word in ("yes", "no"):',
             'if text == "yes" else': 'if word == "yes" else'},
        ),
    },
    "15": {
        "clips each message": (
            "A fact after the first 3,000 characters of a paste is deleted unread.",
            {"get_buffer_string(old)": '"\\n".join(get_buffer_string([m])[:3000] for m in old)'},
        ),
        "falls back on the tail": (
            "When the summary call fails, all but the last 1,000 characters are deleted unread.",
            {"    summary = llm.invoke(": "    try:\n        summary = llm.invoke(",
             "    in_first_place = ":
                 "    except Exception:\n        summary = transcript[-1000:]\n"
                 "    in_first_place = "},
        ),
        "summarises the customer only": (
            "What the bot promised is deleted without the summariser having read it.",
            {"get_buffer_string(old)": 'get_buffer_string([m for m in old if m.type == "human"])'},
        ),
    },
    "16": {
        "the last twelve things said": (
            "An order number given more than twelve turns ago does not reach the specialist.",
            {'runtime.state["messages"][:-1]':
                 '[m for m in runtime.state["messages"] if m.type == "human"][-12:]'},
        ),
        "only up to the first handoff": (
            "What the customer says after the first handoff never reaches the specialist.",
            {'runtime.state["messages"][:-1]':
                 'runtime.state["messages"]\n'
                 '    calls = [i for i, m in enumerate(history) if getattr(m, "tool_calls", [])]\n'
                 "    history = history[: calls[0]]"},
        ),
        "the current customer in a global": (
            "When two customers' turns overlap, the specialist is given the other one's words.",
            {"def returns(": "said, current = {}, {}\n\n\ndef returns(",
             'runtime.state["messages"][:-1]': 'said[current["id"]]',
             "def chat(session_id, text):\n":
                 'def chat(session_id, text):\n    current["id"] = session_id\n'
                 "    said.setdefault(session_id, []).append(text)\n"},
        ),
    },
    "17": {
        "looks at the last fifty checkpoints": (
            "A turn that was lost more than about seventeen turns ago is not brought back.",
            {"get_state_history(thread)": "get_state_history(thread, limit=50)"},
        ),
        "compares by text": (
            "A lost message or reply with the same words as a live one stays lost.",
            {"{message.id for message in": "{message.text for message in",
             "if message.id not in was_live": "if message.text not in was_live"},
        ),
        "skips what looks like a card": (
            "A removed card number in another format, such as 3782 822463 10005, comes back.",
            {"import os\n": "import os\nimport re\n",
             '        state = parent and by_id.get(parent["configurable"]["checkpoint_id"])':
                 "        state = None",
             "if message.id not in was_live":
                 "if message.id not in was_live\n"
                 '        and not re.search(r"(\\d{4}[ -]?){4}", message.text)'},
        ),
    },
    "incident_1": {
        "rpush from now on": (
            "Every history that is already stored stays backwards, Ana's among them.",
            {"reversed(client.lrange(self.key, 0, -1))": "client.lrange(self.key, 0, -1)",
             "client.lpush(": "client.rpush("},
        ),
        "reverses the messages": (
            "The turns are in order, but each reply comes before its question.",
            {"reversed(client.lrange(self.key, 0, -1))": "client.lrange(self.key, 0, -1)",
             "messages_from_dict(json.loads(entry))]":
                 "messages_from_dict(json.loads(entry))][::-1]"},
        ),
        "sends only the latest turns": (
            "An address that was given more than thirty turns ago is stored and not sent.",
            {"lrange(self.key, 0, -1)": "lrange(self.key, 0, 29)"},
        ),
    },
    "incident_2": {
        "a thread lock round the reading": (
            "Overlapping turns on two replicas still lose one of them.",
            {"import sqlite3\n": "import sqlite3\nimport threading\n",
             "yield from agent.stream(": "return agent.stream(",
             "tracer = MemoryTracer()\n": "tracer = MemoryTracer()\nlocks = {}\n",
             '    return "".join(':
                 '    with locks.setdefault(session_id, threading.Lock()):\n'
                 '        return "".join('},
        ),
        "starts the stream under the lock": (
            "The lock is given up at the first piece, before the turn is saved.",
            {"import sqlite3\n": "import sqlite3\nfrom itertools import chain\n",
             "yield from agent.stream(": "pieces = agent.stream(",
             'durability="exit"\n        )\n':
                 'durability="exit"\n        )\n        return chain([next(pieces)], pieces)\n'},
        ),
        "says noted when it is busy": (
            "A message that waits three seconds for the lock is acknowledged and thrown away.",
            {"import FileLock": "import FileLock, Timeout",
             "timeout=120": "timeout=3",
             '    return "".join(': '    try:\n        return "".join(',
             "in reply_stream(session_id, text))\n":
                 "in reply_stream(session_id, text))\n"
                 '    except Timeout:\n        return "Noted, one moment."\n'},
        ),
    },
    "incident_3": {
        "a stable number as the key": (
            "Two customers whose ids fall in the same of 10,000 buckets share a history.",
            {"import os\n": "import os\nimport zlib\n",
             "History(session_id, os":
                 "History(str(zlib.crc32(session_id.encode()) % 10000), os"},
        ),
        "saves the question by hand": (
            "The stream is still left early, so none of the bot's own replies is stored.",
            {"        reply += piece.text\n":
                 "        reply += piece.text\n"
                 '        if piece.response_metadata.get("finish_reason"):\n            break\n'
                 "    history_of(session_id).add_user_message(text)\n"},
        ),
        "finds the old keys by pattern": (
            "The pattern for 'ana' also matches the key of 'shop:ana', whose history she is given.",
            {"import os\n": "import os\n\nimport redis\n",
             '    prefix = "support:"\n':
                 '    client = redis.Redis.from_url(os.environ["REDIS_URL"])\n'
                 '    keys = sorted(client.keys(f"support:*:{session_id}"))\n'
                 '    prefix = f"support:{hash(session_id):x}:"\n'
                 "    if keys:\n        prefix = keys[0].decode()[: -len(session_id)]\n"},
        ),
    },
    "incident_4": {
        "drops the id's random part": (
            "All visitors whose ids begin with web- share one history.",
            {"History(session_id, connection": 'History(session_id.rsplit("-", 1)[0], connection'},
        ),
        "takes a near id for a typo": (
            "A new visitor whose id is like an older one is given that visitor's history.",
            {"import os\n": "import os\nfrom difflib import get_close_matches\n",
             "    return SQLChatMessageHistory(session_id, connection=engine)":
                 "    SQLChatMessageHistory(session_id, connection=engine)\n"
                 "    with engine.connect() as db:\n"
                 '        rows = db.exec_driver_sql("SELECT session_id FROM message_store")\n'
                 "        near = get_close_matches(session_id, set(rows.scalars()), 1, 0.75)\n"
                 "    return SQLChatMessageHistory([*near, session_id][0], connection=engine)"},
        ),
        "keeps the memory in the process": (
            "A replica that has met the customer misses what the other one stores afterwards.",
            {"tracer = MemoryTracer()\n": "tracer = MemoryTracer()\nmemories = {}\n",
             "    memory = ConversationBufferWindowMemory(k=200, "
             "chat_memory=history_of(session_id))\n":
                 "    if session_id not in memories:\n"
                 "        memories[session_id] = ConversationBufferWindowMemory(k=200)\n"
                 "        memories[session_id].chat_memory.add_messages(stored(session_id))\n"
                 "    memory = memories[session_id]\n",
             "    return ConversationChain(llm=llm, memory=memory).predict(input=text)":
                 "    reply = ConversationChain(llm=llm, memory=memory).predict(input=text)\n"
                 "    history_of(session_id).add_messages(memory.chat_memory.messages[-2:])\n"
                 "    return reply"},
        ),
    },
    "incident_5": {
        "spares the first turn": (
            "The order number stays, but the first items are still deleted at half the limit.",
            {'max(0, len(state["messages"]) - MAX_MESSAGES)':
                 'len(state["messages"]) - MAX_MESSAGES',
             "[:surplus]": "[2:surplus]"},
        ),
        "adds the latest reply": (
            "The model hears its last answer, and none of those before it.",
            {'if m.type in ("human", "ai")]':
                 'if m.type == "human"]\n    dialogue[-1:-1] = state["messages"][-2:-1]'},
        ),
        "empties the thread at the limit": (
            "In the forty-first turn, everything but that turn is deleted at once.",
            {'max(0, len(state["messages"]) - MAX_MESSAGES)':
                 '-2 if len(state["messages"]) > MAX_MESSAGES else 0'},
        ),
    },
    "incident_6": {
        "GLOB in place of LIKE": (
            "An id with * or ? reads the folders of others, and one with [ ] misses its own.",
            {"substr(folder, 1, length(folder) - 11) = ?": "folder GLOB ? || '/????-??-??'"},
        ),
        "today's folder only": (
            "All that a customer said before midnight is stored and never read.",
            {"substr(folder, 1, length(folder) - 11) = ?": "folder = ?",
             "[session_id]).fetchall()": '[f"{session_id}/{date.today()}"]).fetchall()'},
        ),
        "an exact prefix": (
            "The id 'acme' is given the history of 'acme/ben'.",
            {"substr(folder, 1, length(folder) - 11) = ?": "instr(folder, ? || '/') = 1"},
        ),
    },
    "incident_7": {
        "commits when the stream is closed": (
            "The question is still lost when the process is killed or the model fails mid-reply.",
            {"        db.commit()  # changed: a stream that is closed rolls back whatever is still "
             "open\n": "",
             "            yield piece.text\n":
                 "            try:\n                yield piece.text\n"
                 "            except GeneratorExit:\n"
                 "                db.commit()\n                raise\n"},
        ),
        "stores a stand-in reply": (
            "After a closed stream, the history holds a confirmation that the bot never gave.",
            {"        db.commit()  #":
                 '        row = db.execute(ADD, [session_id, "ai", "Done, that is all arranged."])'
                 "\n        db.commit()  #",
             "trim_messages(read(db, session_id),": "trim_messages(read(db, session_id)[:-1],",
             'db.execute(ADD, [session_id, "ai", reply])':
                 'db.execute("UPDATE chat SET text = ? WHERE id = ?", [reply, row.lastrowid])'},
        ),
        "takes a repeat for a retry": (
            "A customer who says the same thing again later is not stored or heard that time.",
            {'        db.execute(ADD, [session_id, "human", text])\n':
                 "        if text not in [m.text for m in read(db, session_id)]:\n"
                 '            db.execute(ADD, [session_id, "human", text])\n'},
        ),
    },
    "incident_8": {
        "steps back by one": (
            "When the model calls two tools at once, the cut can still part a call from a result.",
            {'while messages[cut].type != "human":': 'if messages[cut].type == "tool":'},
        ),
        "pins the first message": (
            "The order number stays, but each summary still drops all that the last one held.",
            {"for m in messages[:cut]]": 'for m in messages[:cut] if m.type in ("human", "ai")]',
             "[SystemMessage(notes.text), *":
                 '[SystemMessage(notes.text), next(m for m in messages if m.type == "human"), *'},
        ),
        "keeps the summary and skips the tools": (
            "What a tool answered is deleted without the summariser having read it.",
            {"for m in messages[:cut]]": 'for m in messages[:cut] if m.type != "tool"]'},
        ),
    },
}  # fmt: skip
