"""Bots in many styles, and the verdicts that they must get. Each can use all of kit.py."""

SHORT_TURNS = ["recall", "isolation", "restart", "replicas", "concurrency", "retention"]
SHORT_TURNS += ["duplication", "structure"]
IN_ONE_PROCESS = ["recall", "isolation", "retention", "duplication", "structure"]
HISTORY = ["recall", "retention", "duplication", "structure"]

LOCKED = """
def chat(s, text):
    with shared_lock(s):
        return stored_turn(s, text)
"""

CORRECT = {
    "a file and a shared lock": (SHORT_TURNS, LOCKED),
    "appends whole turns, so reads stale": (SHORT_TURNS, """
        def chat(s, text):
            reply = ask([*load(s), user(text)])
            append(s, user(text), ai(reply))
            return reply
        """),
    "retries when the history has moved on": (["concurrency"], """
        def chat(s, text):
            while True:
                before = load(s)
                reply = ask([*before, user(text)])
                with shared_lock(s):
                    if load(s) == before:
                        append(s, user(text), ai(reply))
                        return reply
        """),
    "saves on a thread after replying": (["recall", "restart", "replicas", "structure"], """
        import threading, time
        def save_slowly(*turn):
            time.sleep(0.03)
            append(*turn)
        def chat(s, text):
            reply = ask([*load(s), user(text)])
            threading.Thread(target=save_slowly, args=(s, user(text), ai(reply))).start()
            return reply
        """),
    "saves question and reply on a thread, one by one": (["concurrency"], """
        import threading, time
        def save_slowly(s, *messages):
            for message in messages:
                time.sleep(0.05)
                memory[s].append(message)
        def chat(s, text):
            reply = ask([*memory[s], user(text)])
            threading.Thread(target=save_slowly, args=(s, user(text), ai(reply))).start()
            return reply
        """),
    "a reply put together from two fields": (HISTORY, """
        fields = dict.fromkeys(["answer", "tip"], {"type": "string"})
        schema = {"type": "object", "properties": fields}
        form = {"type": "json_schema", "json_schema": {"schema": schema}}
        def chat(s, text):
            parts = json.loads(ask([*memory[s], user(text)], response_format=form))
            memory[s] += [user(text), ai(reply := "\\n".join(parts.values()))]
            return reply
        """),
    "saves in a task after replying": (["recall", "restart"], """
        import asyncio
        async def save_slowly(*turn):
            await asyncio.sleep(0.2)
            append(*turn)
        async def chat(s, text):
            reply = ask([*load(s), user(text)])
            asyncio.ensure_future(save_slowly(s, user(text), ai(reply)))
            return reply
        """),
    "saves through a queue": (["recall", "restart"], """
        import queue, threading, time
        turns = queue.Queue()
        def writer():
            while turn := turns.get():
                time.sleep(0.2)
                append(*turn)
        threading.Thread(target=writer, daemon=True).start()
        def chat(s, text):
            reply = ask([*load(s), user(text)])
            turns.put((s, user(text), ai(reply)))
            return reply
        """),
    "one string": (IN_ONE_PROCESS, """
        def chat(s, text):
            reply = ask(f"Question: {text}\\n{flat(memory[s])}\\nNow answer this: {text}")
            memory[s] += [user(text), ai(reply)]
            return reply
        """),
    "history as JSON": (HISTORY, """
        def chat(s, text):
            return answer(memory[s], text, lambda history: [system(json.dumps(history))])
        """),
    "a summary, asked for in French": (IN_ONE_PROCESS, """
        notes = defaultdict(str)
        def chat(s, text):
            if len(memory[s]) > 6:
                notes[s] = ask([system(notes[s]), *memory[s], user("Fais le point.")])
                del memory[s][:-2]
            return answer(memory[s], text, lambda history: [system(notes[s]), *history])
        """),
    "only a summary, made after each reply": (HISTORY, """
        notes = defaultdict(str)
        def chat(s, text):
            reply = ask([system(notes[s]), user(text)])
            notes[s] = ask(f"Merge.\\n{notes[s]}\\n{flat([user(text), ai(reply)])}")
            return reply
        """),
    "facts extracted as a JSON list": (HISTORY, """
        facts = {"type": "array", "items": {"type": "string"}}
        schema = {"type": "object", "properties": {"facts": {"anyOf": [facts, {"type": "null"}]}}}
        form = {"type": "json_schema", "json_schema": {"schema": schema}}
        def chat(s, text):
            reply = ask([system("; ".join(memory[s])), user(text)])
            memory[s] += json.loads(ask(text, response_format=form))["facts"]
            return reply
        """),
    "notes, asked for in no usual words": (HISTORY, """
        def chat(s, text):
            memory[s].append(ask(f"What here is worth keeping? {text}"))
            return ask([system(f"Known: {memory[s][:-1]}"), user(text)])
        """),
    "retrieved turns beside a window, labelled alike": (IN_ONE_PROCESS, """
        def chat(s, text):
            history = memory[s]
            turns = [flat(history[at : at + 2]) for at in range(0, len(history), 2)]
            notes = "\\n".join(closest(turns, text, 4))
            reply = ask(f"{flat(history[-8:])}\\nRelated:\\n{notes}\\nuser: {text}")
            history += [user(text), ai(reply)]
            return reply
        """),
    "only retrieved questions": (IN_ONE_PROCESS, """
        def chat(s, text):
            memory[s].append(text)
            return ask([system("\\n".join(closest(memory[s], text, 4))), user(text)])
        """),
    "a pinned first question and a window": (HISTORY, """
        def chat(s, text):
            return answer(memory[s], text, lambda history: history[:-4][:1] + history[-4:])
        """),
    "a router first and a title last": (IN_ONE_PROCESS, """
        def chat(s, text):
            ask([system("Billing or delivery?"), user(text)])
            reply = answer(memory[s], text)
            ask(f"Give this a title: {text}")
            return reply.upper()
        """),
    "rules before and after the history": (HISTORY, """
        rules = system("Be brief, and never promise a refund.")
        def chat(s, text):
            return answer(memory[s], text, lambda history: [rules, *history, rules])
        """),
    "refuses ids that are no UUID": (["isolation"], """
        import uuid
        def chat(s, text):
            return answer(memory[uuid.UUID(s)], text)
        """),
    "streams": (["recall"], """
        def chat(s, text):
            yield from answer(memory[s], text)
            ask("Unrelated.")
        """),
    "streams, async": (["recall"], """
        async def chat(s, text):
            for letter in answer(memory[s], text):
                yield letter
            ask("Unrelated.")
        """),
    "takes the text first": (["recall"], """
        def chat(message, session_id):
            return answer(memory[session_id], message)
        """),
}  # fmt: skip


def keyed_by(key):
    return f"def chat(s, text): return answer(memory[{key}], text)"


def showing(expression):
    return f"def chat(s, text): return answer(memory[s], text, lambda h: {expression})"


# The check that fails, words of its evidence, other checks that must still pass, the bot.
BROKEN = {
    "no memory": ("recall", "no earlier turn", ["isolation"], showing("[]")),
    "memory in the router only": ("recall", "did not hold the number", [], """
        def chat(s, text):
            route = answer(memory[s], text, lambda h: [system("Which desk?"), *h])
            memory[s][-1] = ai(reply := ask([system(f"Desk: {route}"), user(text)]))
            return reply
        """),
    "knows the answer and tells the model nothing": ("recall", "no earlier turn", [], """
        def chat(s, text):
            memory[s].append(text)
            return ask(text) + " ".join(memory[s])
        """),
    "raises on turn 2": ("recall", "KeyError: '...'; bot.py, line 5", [], """
        def chat(s, text):
            if memory[s]:
                raise KeyError(s)
            return answer(memory[s], text)
        """),
    "one history": ("isolation", "unrelated ids", HISTORY, keyed_by("0")),
    "lower-cased ids": ("isolation", "in case", [], keyed_by("s.lower()")),
    "cleaned ids": ("isolation", "punctuation", [], keyed_by(r"re.sub(r'\W', '_', s)")),
    "ids cut at 36": ("isolation", "long prefix", [], keyed_by("s[:36]")),
    "ids cut at 255": ("isolation", "long prefix", [], keyed_by("s[:255]")),
    "ids matched by prefix": ("isolation", "long prefix", [], showing(
        "[m for key in list(memory) if key.startswith(s) for m in memory[key]]"
    )),
    "ids cut down to ASCII": ("isolation", "non-ASCII", [], keyed_by(
        "s.encode('ascii', 'ignore')"
    )),
    "ids found by a prefix with a separator": ("isolation", "a separator and more", [], showing(
        "[m for key in list(memory) if f'{key}:'.startswith(f'{s}:') for m in memory[key]]"
    )),
    "ids that are paths": ("isolation", "a path to", [], keyed_by("os.path.normpath(s)")),
    "a search without a filter": ("isolation", "unrelated ids", [], """
        def chat(s, text):
            memory[0].append(text)
            return answer(memory[s], text, lambda h: [system(str(closest(memory[0], text, 3))), *h])
        """),
    "a leak into a side call": ("isolation", "unrelated ids", [], """
        def chat(s, text):
            answer(memory["titles"], text)
            return answer(memory[s], text)
        """),
    "a global current session": ("isolation", "turns that overlapped", [], """
        def chat(s, text):
            global current
            current = memory[s]
            reply = ask([*current, user(text)])
            current += [user(text), ai(reply)]
            return reply
        """),
    "saves at exit": ("restart", "killed", ["recall"], """
        import atexit
        atexit.register(lambda: [save(s, history) for s, history in memory.items()])
        def chat(s, text):
            return answer(memory.setdefault(s, load(s)), text)
        """),
    "keys by hash()": ("restart", "killed", ["recall"], """
        def chat(s, text): return stored_turn(str(hash(s)), text)
        """),
    "a cache in front of the store": ("replicas", "lacked turn 2 (said to B)", ["restart"], """
        def chat(s, text):
            reply = answer(memory.setdefault(s, load(s)), text)
            append(s, user(text), ai(reply))
            return reply
        """),
    "read, change, write": ("concurrency", "in one process", ["replicas"], "chat = stored_turn"),
    "the same behind a router": ("concurrency", "lacked a question", [], """
        def chat(s, text):
            if load(s):
                ask(f"Rephrase: {text}")
            return stored_turn(s, text)
        """),
    "the same, and slow": ("concurrency", "lacked a question", [], """
        import time
        def chat(s, text):
            time.sleep(1.1 if "number is" in text else 0)
            return stored_turn(s, text)
        """),
    "a lock in one process": ("concurrency", "across two processes", [], """
        import threading
        lock = threading.Lock()
        def chat(s, text):
            with lock:
                return stored_turn(s, text)
        """),
    "question and reply saved apart": ("concurrency", "parted", HISTORY, """
        def chat(s, text):
            memory[s].append(user(text))
            memory[s].append(ai(reply := ask(memory[s])))
            return reply
        """),
    "a connection tied to one thread": ("concurrency", "ProgrammingError", ["isolation"], """
        database = sqlite3.connect(":memory:")
        def chat(s, text):
            database.execute("SELECT 1")
            return answer(memory[s], text)
        """),
    "a window": ("retention", "5 of the 31", ["duplication", "structure"], showing("h[-10:]")),
    "a window whose prompt speaks of summaries": ("retention", "2 of the 31", ["structure"], """
        import uuid
        def chat(s, text):
            rules = system(f"Summarise when asked. Request {uuid.uuid4()}.")
            return answer(memory[s], text, lambda h: [rules, *h[-4:]])
        """),
    "a summary that forgets the last one": ("retention", "lacked it", [], """
        def chat(s, text):
            if len(memory[s]) > 8:
                memory[s] = [system(ask(f"Summarise:\\n{flat(memory[s][1:])}"))]
            return answer(memory[s], text)
        """),
    "the oldest rows": ("retention", "newest turns", ["recall", "structure"], showing("h[:20]")),
    "the oldest rows, and every number": ("retention", "newest turns", [], showing(
        "h[:20] + [m for m in h[20:] if 'number is' in m['content']]"
    )),
    "rules saved with every turn": ("duplication", "system message", ["structure"], """
        def chat(s, text):
            memory[s].append(system("You work for a shop."))
            return answer(memory[s], text)
        """),
    "rules with the time, saved with every turn": ("duplication", "system message", [], """
        import time
        def chat(s, text):
            memory[s].append(system(f"You are the assistant of a shop. It is {time.time()}."))
            return answer(memory[s], text)
        """),
    "saved twice": ("duplication", "turn 2", HISTORY[:2] + ["structure"], """
        def chat(s, text):
            reply = answer(memory[s], text)
            memory[s] += memory[s][-2:]
            return reply
        """),
    "the new question twice": ("duplication", "turn 1", [], showing("[*h, user(text)]")),
    "the new question twice in a string": ("duplication", "more than once", [], """
        def chat(s, text):
            memory[s].append(user(text))
            memory[s].append(ai(reply := ask(f"{flat(memory[s])}\\nQuestion: {text}")))
            return reply
        """),
    "history as text and as messages": ("duplication", "more than once", ["structure"], showing(
        "[system(flat(h)), *h]"
    )),
    "doubles with every turn": ("duplication", "turn 2", ["structure"], """
        def chat(s, text):
            reply = answer(memory[s], text)
            memory[s] *= 2
            return reply
        """),
    "a repr": ("structure", "Python repr", ["duplication"], showing("[system(str(h))]")),
    "no replies": ("structure", "not the bot's reply", [], showing("h[::2]")),
    "no replies in a string": ("structure", "not the bot's", [], showing("[system(flat(h[::2]))]")),
    "newest first": ("structure", "out of order", [], showing("h[::-1]")),
    "newest first in a string": ("structure", "order", [], showing("[system(flat(h[:-9:-1]))]")),
    "row numbers sorted as text": ("structure", "turn 7", [], showing(
        "[h[at] for at in sorted(range(len(h)), key=str)]"
    )),
    "roles lost": ("structure", "wrong speaker", [], showing("[user(m['content']) for m in h]")),
    "a cut after a tool call": ("structure", "tool result without its call", [], """
        call = {"id": "1", "function": {"name": "stock", "arguments": "{}"}}
        def chat(s, text):
            memory[s] += [ai("") | {"tool_calls": [call]}, {"role": "tool", "tool_call_id": "1"}]
            return answer(memory[s], text, lambda h: h[-9:])
        """),
}  # fmt: skip
