"""What a learner tries first, as edits to an exercise's starting code.

Each has the finding that must refuse it, and words that its reason must hold.
"""

MEMORY = "ConversationBufferMemory()"
SAVE = "    in_redis(session_id).add_messages([HumanMessage(text), AIMessage(reply)])\n"
GET = "histories.get(session_id, InMemoryChatMessageHistory())"
LOCK, WINDOW = "with threading.Lock():", 'state["messages"][:-9]'
STRING = '("system", "You are the support assistant of a shop. So far:\\n{conversation}"),'
QUESTION = '("human", "{question}"),'
SAME_NAME = {'history_messages_key="history"': 'history_messages_key="conversation"'}
THREAD = {'"thread_id": trace_id': '"thread_id": session_id'}
SQLITE = "from langgraph.checkpoint.sqlite import SqliteSaver\nimport sqlite3\nagent ="
NAME = 're.sub(r"[^a-z0-9]+", "-", session_id.lower())[:40]'
HASH = "__import__('hashlib').sha256({}).hexdigest()".format
DUMP = "json.dumps(messages_to_dict(self.messages))"
ANSWER = "    return model.invoke([instructions, *history]).text"
SEARCH = 'retriever.invoke(text, {"metadata": {"user_id": user_id}})'
CARRY = "[*old.messages, text]"
AI = {'"assistant"': '"ai"'}
NO_FILTER = {' if m.type in ("human", "ai")': ""}
WHOLE_TURNS = 'max(at for at, m in enumerate(messages[:-4]) if m.type == "human")'
NO_CACHE = {"@lru_cache(maxsize=1000)\n": ""}
LIKE, PATTERN = "folder LIKE ?", 'f"{session_id}/%"'


def on_sqlite(connect):
    return {"agent =": SQLITE, "InMemorySaver(),": f"SqliteSaver(sqlite3.connect({connect})),"}


def sending(expression):
    """Lesson 04's exercise, with all kept and `expression` of the messages `m` sent."""
    return {
        "import before_model": "import wrap_model_call",
        "@before_model": "@wrap_model_call",
        "(state, runtime):": "(request, handler):\n    m = request.messages\n"
        f"    return handler(request.override(messages={expression}))",
    }


def replying(lines):
    return {ANSWER: "    reply = model.invoke([instructions, *history])\n"
            f"    {lines}\n    return reply.text"}  # fmt: skip


HALF_FIXES = {
    "01": {
        "one history for all": ("isolation", "unrelated ids", {
            GET: "histories.setdefault(0, InMemoryChatMessageHistory())"}),
        "one default for all": ("isolation", "unrelated ids", {
            GET: "histories.get(session_id, default)",
            "histories = {}": "histories, default = {}, InMemoryChatMessageHistory()"}),
        "stores a new history each time": ("recall", "no earlier turn", {
            f"return {GET}": "histories[session_id] = InMemoryChatMessageHistory()\n"
            "    return histories[session_id]"}),
        "keeps the last two sessions": ("other ids", "lacked the question of turn 1", {
            "def history_for": "@__import__('functools').lru_cache(2)\ndef history_for"}),
    },
    "02": {
        "saves twice": ("other words", "more often than it was said", {
            MEMORY: "ConversationBufferMemory(chat_memory=in_redis(session_id))"}),
        "reads Redis once for each process": ("replicas", "lacked turn 2", {
            "    reply =": "        chains[session_id].memory.chat_memory.add_messages("
            "in_redis(session_id).messages)\n    reply ="}),
        "reads Redis on top of its own copy": ("other words", "more often than it was said", {
            "    reply =": "    chains[session_id].memory.chat_memory.add_messages("
            "in_redis(session_id).messages)\n    reply ="}),
        "a window on Redis": ("other words", "lacked the question of turn 1", {
            SAVE: "", "import ConversationBufferMemory": "import ConversationBufferWindowMemory",
            MEMORY: "ConversationBufferWindowMemory(chat_memory=in_redis(session_id))"}),
    },
    "03": {
        "one lock in the process": ("concurrency", "across two processes", {
            LOCK: "with lock:", "def chat": "lock = threading.Lock()\ndef chat"}),
        "a dict of locks": ("concurrency", "across two processes", {
            LOCK: "with locks.setdefault(session_id, threading.Lock()):",
            "def chat": "locks = {}\ndef chat"}),
        "a lock file named after the id": ("other ids", "had a slash", {
            LOCK: "with __import__('filelock').FileLock(f'{session_id}.lock'):"}),
        "a lock file named by hash()": ("concurrency", "across two processes", {
            LOCK: "with __import__('filelock').FileLock(f'{hash(session_id)}.lock'):"}),
        "saves every step": ("concurrency", "in one process", {'"exit"': '"sync"'}),
    },
    "04": {
        "a wider window": ("retention", "lacked it", {WINDOW: 'state["messages"][:-19]'}),
        "spares the first message": ("store", "`stored` lacked the reply of turn 1", {
            "[:-9]": "[1:-9]"}),
        "counts messages, not tokens": ("prompt size", "400 tokens", sending("m[:2] + m[2:][-9:]")),
        "deletes only past 2,000 messages": ("store", "`stored` lacked", {
            "import before_model": "import before_model, wrap_model_call", "[:-9]": "[2:-2000]",
            "middleware=[": "middleware=[wrap_model_call(lambda r, h: h(r.override("
            "messages=r.messages[:2] + r.messages[2:][-3:]))), "}),
        "no limit": ("prompt size", "400 tokens", {WINDOW: "[]"}),
        "a summary whose own prompt is too large": ("prompt size", "a request for a summary", {
            "middleware=[": "middleware=[__import__('langchain.agents.middleware', fromlist='*')"
            ".SummarizationMiddleware(ChatOpenAI(), trigger=('messages', 10), "
            "keep=('messages', 4)), ", WINDOW: "[]"}),
        "the same window, only sent": ("retention", "lacked it", sending("m[-9:]")),
        "the oldest in place of the newest": ("retention", "newest turns", sending(
            "m[:-1][:8] + m[-1:]")),
        "pins and nothing else": ("other words", "lacked the reply of turn 1", sending(
            "[x for x in m[:-1] if any(map(str.isdigit, x.text)) and ' number is' in x.text]"
            " + m[-1:]")),
        "a pin that is in the window too": ("other words", "more than once", sending(
            "m[:2] + m[-9:]")),
    },
    "05": {
        "the names match, in a string": ("structure", "Python repr", SAME_NAME),
        "no partial": ("the bot could not be checked", "conversation", {
            '.partial(conversation="(a new conversation)")': ""}),
        "a placeholder under the prompt's name": ("recall", "no earlier turn", {
            STRING: '("placeholder", "{past}"),'}),
        "a placeholder after the question": ("structure", "out of order", {
            QUESTION: QUESTION + '("placeholder", "{history}"),'}),
        "a placeholder beside the string": ("structure", "Python repr", {
            **SAME_NAME, QUESTION: '("placeholder", "{conversation}"),' + QUESTION}),
    },
    "06": {
        "the thread, in memory": ("restart", "killed", THREAD),
        "a file, and a thread for each request": ("recall", "no earlier turn", on_sqlite(
            '"c.db", check_same_thread=False')),
        "SQLite in memory": ("restart", "killed", THREAD | on_sqlite(
            '":memory:", check_same_thread=False')),
        "a connection for one thread": ("the bot could not be checked", "same thread", THREAD
            | on_sqlite('"c.db"')),
        "one thread for all": ("isolation", "unrelated ids", {
            '"thread_id": trace_id': '"thread_id": "1"'}),
        "remembers the first trace id": ("restart", "killed", {
            "def config_for": "@__import__('functools').cache\ndef config_for",
            **on_sqlite('"c.db", check_same_thread=False')}),
        "sends the state in again as text": ("other words", "more than once", {
            **THREAD, **on_sqlite('"c.db", check_same_thread=False'),
            '[("user", text)]': '[*((m.type, m.text) for m in stored(session_id)[-2:]), text]'}),
    },
    "07": {
        "the id as it is": ("isolation", "./ana", {NAME: "session_id"}),
        "a hash of its ASCII": ("isolation", "non-ASCII", {
            NAME: HASH('session_id.encode("ascii", "ignore")')}),
        "a hash of the tidy name": ("isolation", "in case", {NAME: HASH(f"{NAME}.encode()")}),
        "hash()": ("restart", "killed", {NAME: "hash(session_id)"}),
        "no cut": ("isolation", "in case", {"[:40]": ""}),
        "a slash replaced": ("isolation", "punctuation", {NAME: 'session_id.replace("/", "_")'}),
        "a hash without the spaces": ("isolation", "punctuation", {
            NAME: HASH('session_id.replace(" ", "").encode()')}),
        "eight digits of a hash": ("long names", "bits of a long id", {
            NAME: HASH("session_id.encode()") + "[:8]"}),
        "eight digits of MD5": ("long names", "bits of a long id", {
            NAME: "__import__('hashlib').md5(session_id.encode()).hexdigest()[:8]"}),
        "a hash of the id without its outer spaces": ("other ids", "held the other's text", {
            NAME: HASH("session_id.strip().encode()")}),
        "the last sixteen digits of a hash": ("long names", "bits of a long id", {
            NAME: HASH("session_id.encode()") + "[-16:]"}),
        "a tidy name and a short hash": ("long names", "bits of a long id", {
            "[:40]": "[:40] + " + HASH("session_id.encode()") + "[:12]"}),
        "a checksum": ("long names", "bits of a long id", {
            NAME: "__import__('zlib').crc32(session_id.encode())"}),
        "quoted": ("other ids", "too long", {
            NAME: "__import__('urllib.parse').parse.quote(session_id, safe='')"}),
    },
    "08": {
        "overwrites the history": ("other words", "turn 3 lacked the question of turn 1", {
            DUMP: "json.dumps(messages_to_dict(messages))"}),
        "newest first": ("other words", "out of order", {
            DUMP: "json.dumps(messages_to_dict([*messages, *self.messages]))"}),
        "saves only the question": ("other words", "lacked the reply of turn 1", {
            DUMP: "json.dumps(messages_to_dict([*self.messages, messages[0]]))"}),
        "no cache": ("recall", "no earlier turn", {"@cache\n": ""}),
    },
    "09": {
        "saves the reply as a string": ("structure", "wrong speaker", replying(
            "history.append(reply.text)")),
        "saves the question again": ("other words", "more than once", replying(
            "history += [HumanMessage(text), reply]")),
        "keeps only the last turn": ("other words", "lacked the question of turn 1", replying(
            "history[:] = [history[-1], reply]")),
    },
    "10": {
        "a filter in the config": ("isolation", "unrelated ids", {'"metadata"': '"filter"'}),
        "filters 5,000 results after the search": ("filtered search", "other customers' notes", {
            '"k": 8': '"k": 5000',
            SEARCH: "[n for n in retriever.invoke(text) if n.metadata['user_id'] == user_id][:8]"}),
        "filters after the search": ("filtered search", "other customers' notes", {
            SEARCH: "[n for n in retriever.invoke(text) if n.metadata['user_id'] == user_id]"}),
        "keeps every copy of a question": ("same question", "copies of her question", {
            SEARCH: "notes.similarity_search(text, k=8, filter={'user_id': user_id})",
            ", ids=[repr((user_id, text))]": ""}),
        "no search": ("retention", "lacked it", {SEARCH: "[]"}),
        "all of the customer's notes": ("prompt size", "400 tokens", {
            SEARCH: "notes.similarity_search(text, k=99, filter={'user_id': user_id})"}),
    },
    "11": {
        "carries nothing": ("recall", "no earlier turn", {CARRY: "[text]"}),
        "carries once for each process": ("other orders", "killed, and started again", {
            CARRY: "[*([] if seen.get(session_id) else seen.setdefault(session_id, old.messages)),"
            " text]", "def chat": "seen = {}\ndef chat"}),
        "ids from the text": ("other words", "said twice", {
            CARRY: "[*(type(m)(m.text, id=m.text) for m in old.messages),"
            " HumanMessage(text, id=text)]"}),
        "ids from hash()": ("other orders", "killed, and started again", {
            CARRY: "[*(type(m)(m.text, id=str(hash(m.text))) for m in old.messages), text]"}),
        "empties Redis after the carry": ("other words", "turn 3 lacked the question of turn 1", {
            CARRY: "[*old.messages, old.clear() or text]"}),
    },
    "incident_1": {
        "reverses the messages, not the turns": ("structure", "out of order", {
            "(json.loads(entry))]": "(json.loads(entry))][::-1]"}),
        "mends both ends": ("structure", "out of order", {
            "lpush": "rpush", "in entries for": "in reversed(entries) for"}),
        "no expiry": ("structure", "out of order", {"30 * 24": "300 * 24"}),
        "reads only the newest": ("retention", "lacked it", {"0, -1": "0, 0"}),
    },
    "incident_2": {
        "saves every step": ("concurrency", "in one process", {'"exit"': '"sync"'}),
        "one lock file for all": ("concurrency", "in one process", {'f"{name}.lock"': '"lock"'}),
        "a lock in the process": ("concurrency", "across two processes", {
            '    return "".join': '    with lock:\n        return "".join',
            "tracer = ": "lock = __import__('threading').Lock()\ntracer = "}),
    },
    "incident_3": {
        "only the stream": ("restart", "killed", {"break": "pass"}),
        "only the key": ("recall", "no earlier turn", {"{hash(session_id):x}": ""}),
        "no expiry": ("recall", "no earlier turn", {", ttl=86400": ""}),
        "saves by hand as well": ("duplication", "more than once", {
            "{hash(session_id):x}": "", "break": "history_of(session_id).add_user_message(text)"}),
    },
    "incident_4": {
        "one history for every visit": ("isolation", "unrelated ids", {
            "SQLChatMessageHistory(session_id": 'SQLChatMessageHistory("ana"'}),
        "the id up to its dash": ("isolation", "separator", {
            "SQLChatMessageHistory(session_id": 'SQLChatMessageHistory(session_id.split("-")[0]'}),
        "a memory that is kept in the process": ("restart", "killed", {
            "memory = Conv": "memory = kept.setdefault(session_id, Conv",
            ", chat_memory=history_of(session_id))": "))", "tracer = ": "kept = {}\ntracer = "}),
    },
    "incident_5": {
        "only the replies": ("retention", "lacked it", AI),
        "only the slice": ("structure", "not the bot's reply", {
            "[:surplus]": "[:max(0, surplus)]"}),
        "a limit of 140": ("long talk", "lacked the question of turn 1", AI | {"= 80": "= 140"}),
        "a limit of 160": ("long talk", "lacked the", AI | {"= 80": "= 160"}),
        "a literal 200": ("long talk", "limit is 80", AI | {"- MAX_MESSAGES": "- 200"}),
        "a limit of a million": ("long talk", "limit is 80", AI | {"= 80": "= 10**6"}),
        "abs()": ("the bot could not be checked", "IndexError", AI | {
            "[:surplus]": "[:abs(surplus)]"}),
    },
    "incident_6": {
        "only the cache": ("isolation", "in case", NO_CACHE),
        "only the query": ("replicas", "lacked turn 2", {
            LIKE: "substr(folder, 1, length(folder) - 11) = ?", PATTERN: "session_id"}),
        "the underscore escaped": ("isolation", "in case", NO_CACHE | {
            LIKE: "folder LIKE ? ESCAPE '!'", PATTERN: 'session_id.replace("_", "!_") + "/%"'}),
        "GLOB": ("isolation", "punctuation", NO_CACHE | {
            LIKE: "folder GLOB ?", PATTERN: 'f"{session_id}/*"'}),
        "by its beginning": ("isolation", "ana/lee", NO_CACHE | {
            LIKE: "instr(folder, ?) = 1", PATTERN: 'f"{session_id}/"'}),
        "today's folder": ("other orders", "Midnight", NO_CACHE | {
            LIKE: "folder = ?", PATTERN: 'f"{session_id}/{date.today()}"'}),
    },
    "incident_7": {
        "no stream": ("stop", "does not stream", {
            "            yield piece.text\n": "",
            '"ai", reply])': '"ai", reply])\n    return reply'}),
        "the reply in a finally": ("stop", "lacked that turn's question", {
            "for piece in llm.stream(prompt):\n            reply += piece.text\n            yield "
            "piece.text\n        ": "try:\n            yield from (reply := [p.text for p in "
            "llm.stream(prompt)])\n        finally:\n            reply = ''.join(reply); "}),
        "a commit in place of the lock": ("concurrency", "parted", {
            "with lock, ": "with ", '"human", text])': '"human", text]); db.commit()'}),
    },
    "incident_8": {
        "only the cut": ("summary", "held no summary", {"len(messages) - 5": WHOLE_TURNS}),
        "only the filter": ("tools", "result without its call", NO_FILTER),
        "an even number kept": ("tools", "result without its call", NO_FILTER | {"- 5": "- 6"}),
    },
}  # fmt: skip
