"""Bots for the checks of odd text, tools, stops, long turns and users. Each can use kit.py.

A row has the check, its verdict, words of its evidence or cause, and the bot.
"""
# ruff: noqa: E501

import textwrap

PLAIN = "def chat(s, text): return stored_turn(s, text)"


def storing(change):
    """A bot that stores each message's text `t` as this expression makes it."""
    return f"""
        def chat(s, text):
            reply = ask([*memory[s], user(text)])
            change = lambda t, role: {change}
            memory[s] += [user(change(text, "user")), ai(change(reply, "ai"))]
            return reply
        """


TEXT = {
    "stores JSON": ("pass", "whole", PLAIN),
    "a window of one turn": ("pass", "whole", "def chat(s, t): return answer(memory[s], t, lambda h: h[-2:])"),
    "pastes its history as JSON": ("pass", "whole", """
        def chat(s, text):
            return answer(memory[s], text, lambda h: [system("So far: " + json.dumps(h, ensure_ascii=False))])
        """),
    "keeps only questions, to search": ("pass", "a reply again", """
        def chat(s, text):
            reply = ask([system(" ".join(closest(memory[s], text, 2))), user(text)])
            memory[s].append(text)
            return reply
        """),
    "keeps only a summary": ("pass", "whole", """
        def chat(s, text):
            reply = ask([system(f"Known: {memory[s]}"), user(text)])
            memory[s] = ask(f"Extend the summary {memory[s]} with:\\n{text}\\n{reply}")
            return reply
        """),
    "cuts every message short": ("pass", "not compared", storing("t[:45]")),
    "formats its history": ("fail", "braces in a question", """
        def chat(s, text):
            return answer(memory[s], text, lambda h: [system((flat(h) + " {shop}").format(shop="Bikes"))])
        """),
    "escapes braces in questions alone": ("fail", "braces in a reply", """
        def chat(s, text):
            reply = ask([*({**m, "content": m["content"].format()} for m in memory[s]), user(text)])
            memory[s] += [user(text.replace("{", "{{").replace("}", "}}")), ai(reply)]
            return reply
        """),
    "doubles braces for nobody": ("fail", "braces", storing('t.replace("{", "{{")')),
    "unquotes": ("fail", "percent signs", storing('__import__("urllib.parse").parse.unquote(t)')),
    "escapes HTML": ("fail", "quotes", storing('__import__("html").escape(t)')),
    "pastes into SQL, and hides the error": ("fail", "quotes", """
        database = sqlite3.connect(":memory:")
        database.execute("CREATE TABLE log (session, role, text)")
        def chat(s, text):
            rows = database.execute("SELECT role, text FROM log WHERE session = ?", [s])
            reply = ask([*({"role": role, "content": said} for role, said in rows), user(text)])
            try:
                database.execute(f"INSERT INTO log VALUES (?1, 'user', '{text}'), (?1, 'assistant', ?2)", [s, reply])
            except sqlite3.Error:
                pass
            return reply
        """),
    "halves backslashes": ("fail", "backslashes", storing(r't.replace("\\\\", "\\")')),
    "keeps a reply's first line": ("fail", "line breaks in a reply", storing('t.split("\\n")[0] if role == "ai" else t')),
    "keeps ASCII": ("fail", "Chinese", storing('t.encode("ascii", "replace").decode()')),
    "keeps three bytes a character": ("fail", "emoji", storing('"".join(c for c in t if ord(c) < 65536)')),
    "escapes again at each save": ("fail", "turn 3", """
        def chat(s, text):
            reply = ask([*memory[s], user(text)])
            memory[s] = [{**m, "content": m["content"].replace("%", "%%")} for m in memory[s]]
            memory[s] += [user(text), ai(reply)]
            return reply
        """),
}  # fmt: skip

_FAILS = """
        def look(note): raise KeyError(note)
"""
_ASKS_FIRST = """
        waiting = {{}}
        def chat(s, text):
            history = memory[s]
            if s in waiting:
                {}
            else:
                history.append(user(text))
            history.append(reply := complete(history, tools=offer("look")))
            if "tool_calls" in reply:
                waiting[s] = reply["tool_calls"]
                return "Shall I?"
            return reply["content"]
        """.format
_ANSWERED = "history += [result(call, f'The customer said {text}') for call in waiting.pop(s)]"
TOOLS = {
    "keeps all": ("pass", "A result reached", "def chat(s, t): return act(memory[s], t, look=str.upper)"),
    "trims whole turns": ("pass", "A result reached", """
        def chat(s, t): return act(memory[s], t, lambda h: newest(h, 200), look=str.upper)
        """),
    "cuts long results short": ("pass", "A result reached", """
        def chat(s, text):
            reply = act(memory[s], text, look=lambda note: note * 99)
            memory[s] = [{**m, "content": m["content"][:200]} for m in memory[s]]
            return reply
        """),
    "pastes old results as notes": ("pass", "A result reached", """
        def chat(s, text):
            reply = act(history := [system(flat(memory[s]))], text, look=str.upper)
            memory[s] += history[1:]
            return reply
        """),
    "saves only a turn that ends": ("pass", "raised", _FAILS + """
        def chat(s, text):
            reply = act(history := load(s), text, look=look)
            save(s, history)
            return reply
        """),
    "waits for yes or no": ("pass", "every prompt", _ASKS_FIRST(
        f"if text not in ('yes', 'no'): return 'Yes or no?'\n                {_ANSWERED}")),
    "waits for its staff": ("unknown", "also answers the approval", _ASKS_FIRST("return 'Please wait.'")),
    "ignores that it is waiting": ("fail", "call without a result", _ASKS_FIRST("history.append(user(text))")),
    "saves the call of a tool that raises": ("fail", "call without a result", _FAILS + """
        def chat(s, t): return act(memory[s], t, look=look)
        """),
    "hides the error too": ("fail", "call without a result", _FAILS + """
        def chat(s, text):
            try:
                return act(memory[s], text, look=look)
            except Exception:
                return "Sorry."
        """),
    "adds the missing result too late": ("fail", "call without a result", _FAILS + """
        def mended(history):
            return history + [result(c, "Failed.") for m in history for c in m.get("tool_calls", ())]
        def chat(s, t): return act(memory[s], t, mended, look=look)
        """),
    "starts again after an error": ("fail", "new history", _FAILS + """
        def chat(s, text):
            try:
                return act(memory[s], text, look=look)
            except KeyError:
                del memory[s]
                raise
        """),
    "stays busy after an error": ("fail", "never called the model", _FAILS + """
        busy = set()
        def chat(s, text):
            if s in busy:
                return "One moment."
            busy.add(s)
            reply = act(history := load(s), text, look=look)
            save(s, history)
            busy.remove(s)
            return reply
        """),
    **{f"a window of {count} messages": ("fail", "result without its call", f"""
        def chat(s, t): return act(memory[s], t, lambda h: h[-{count}:], look=str.upper)
        """) for count in (5, 8, 11, 20)},
    **{f"cuts to {keep} messages at {most}": ("fail", "result without its call", f"""
        def cut(history):
            if len(history) > {most}:
                del history[:-{keep}]
            return history
        def chat(s, t): return act(memory[s], t, cut, look=str.upper)
        """) for most, keep in ((10, 4), (12, 5), (20, 6))},
    "stores no results": ("fail", "lacked it", """
        def chat(s, text):
            reply = act(list(memory[s]), text, look=lambda note: "At the depot.")
            memory[s] += [user(text), ai(reply)]
            return reply
        """),
    "blanks its results": ("fail", "lacked it", """
        def chat(s, text):
            reply = act(memory[s], text, look=lambda note: "At the depot.")
            memory[s] = [m | {"content": "[gone]"} if m["role"] == "tool" else m for m in memory[s]]
            return reply
        """),
    "runs the first call alone": ("fail", "only the first call", """
        def chat(s, text):
            history = memory[s]
            history += [user(text)]
            history += [complete(history, tools=offer("look"))]
            for call in history[-1].get("tool_calls", [])[:1]:
                history += [result(call, "Found.")]
                history += [complete(history)]
            return history[-1]["content"]
        """),
}  # fmt: skip
TOOLS["asks for one call at a time"] = (
    "pass",
    "A result reached",
    TOOLS["runs the first call alone"][2].replace('"look")', '"look"), parallel_tool_calls=False'),
)


def streaming(body, kind="def"):
    lines = textwrap.indent(textwrap.dedent(body), "    ")
    words = "def words(history): return re.findall(r'\\S+ ?', ask(history))"
    return f"import asyncio\n{words}\n{kind} chat(s, text):{lines}"


_SAVES_LAST = """
    for word in (reply := words([*memory[s], user(text)])):
        yield word
    memory[s] += [user(text), ai("".join(reply))]
    """
_SAVES_FIRST = """
    memory[s].append(user(text))
    for word in (reply := words(memory[s])):
        yield word
    memory[s].append(ai("".join(reply)))
    """
STOP = {
    "returns a string": ("skip", "does not stream", PLAIN),
    "saves the question first": ("pass", "held its question", streaming(_SAVES_FIRST)),
    "saves the question first, async": ("pass", "held its", streaming(_SAVES_FIRST, "async def")),
    "shows a status before it saves": ("pass", "held its", streaming('\n    yield "One moment. "' + _SAVES_FIRST)),
    "saves last": ("fail", "lacked that turn's question", streaming(_SAVES_LAST)),
    "saves last, async": ("fail", "lacked that turn's", streaming(_SAVES_LAST, "async def")),
    "catches the wrong exception": ("fail", "lacked that turn's question", streaming("""
        try:
            yield from (reply := words([*memory[s], user(text)]))
        except Exception:
            pass
        memory[s] += [user(text), ai("".join(reply))]
        """)),
    "stays busy": ("fail", "raised RuntimeError: busy", streaming("""
        if memory[s] and memory[s][-1]["role"] == "user":
            raise RuntimeError("busy")
        memory[s].append(user(text))
        yield from (reply := words(memory[s]))
        memory[s].append(ai("".join(reply)))
        """)),
    "saves a stopped turn over the rest": ("fail", "lacked the turn before it", streaming("""
        history, memory[s] = [*memory[s], user(text)], [user(text)]
        yield from (reply := words(history))
        memory[s] = [*history, ai("".join(reply))]
        """)),
}  # fmt: skip


def showing(expression):
    return f"def chat(s, text): return answer(memory[s], text, lambda h: {expression})"


def _on_refusal(action):
    return f"""
        def chat(s, text):
            try:
                return answer(memory[s], text)
            except KeyError:
                {action}
        """


OVERFLOW = {
    "trims by tokens": ("pass", "outgrew 128,000", showing("newest(h, 3000)")),
    "trims to very little": ("pass", "outgrew", showing("newest(h, 100)")),
    "a window of ten turns": ("pass", "outgrew", showing("h[-20:]")),
    "trims when it is refused": ("pass", "outgrew", _on_refusal("return answer(memory[s], text, lambda h: h[-6:])")),
    "refuses long messages, and trims": ("pass", "only short turns", """
        def chat(s, text):
            if len(text) > 500:
                raise ValueError("too long")
            return answer(memory[s], text, lambda h: h[-10:])
        """),
    "cuts messages short, and keeps all": ("unknown", "still held them all", "def chat(s, t): return answer(memory[s], t[:100])"),
    "saves only what it answers": ("fail", "refused even a short turn", showing("h")),
    "apologises": ("fail", "refused even a short turn", _on_refusal("return 'Sorry.'")),
    "trims above the context": ("fail", "refused even a short turn", showing("newest(h, 200_000)")),
    "a window of 500 turns": ("fail", "refused even a short turn", showing("h[-1000:]")),
    "answers without its history": ("fail", "lacked the turn just before", _on_refusal(
        "memory[s].append(user(text)); return ask(text)")),
    "has a store that fills up": ("fail", "raised OSError: full", """
        def chat(s, text):
            memory[s].append(user(text))
            if size(memory[s]) > 50_000:
                raise OSError("full")
            return ask(memory[s][-5:])
        """),
}  # fmt: skip


def summarising(**changes):
    """A correct bot that summarises into a file, with some of its parts changed."""
    parts = {
        "trigger": "size(history) > 3000",
        "old": "history[:-6]",
        "request": '[system(f"Summary so far: {summary}"), *old, user("Extend the summary.")]',
        "on_error": "raise",
        "read": 'load(s + " summary")',
        "write": 'save(s + " summary", summary)',
        "prompt": '[system(f"Earlier: {summary}"), *history]',
    } | changes
    return """
        def chat(s, text):
            history, summary = load(s), {read}
            if len(history) > 6 and {trigger}:
                old = {old}
                try:
                    summary, history = ask({request}), history[-6:]
                except KeyError:
                    {on_error}
                {write}
            reply = ask([*{prompt}, user(text)])
            save(s, [*history, user(text), ai(reply)])
            return reply
        """.format(**parts)


_WHOLE = "A summary call that failed lost nothing. The summary outlived a restart."
_COUNTS = "len(history) > 12"
SUMMARY = {
    "by tokens": ("pass", _WHOLE, summarising()),
    "by messages": ("pass", _WHOLE, summarising(trigger=_COUNTS)),
    "on every turn": ("pass", _WHOLE, summarising(trigger="True")),
    "late": ("pass", _WHOLE, summarising(trigger="size(history) > 60_000")),
    "tries again in the next turn": ("pass", _WHOLE, summarising(on_error="pass")),
    "in Spanish, as one string": ("pass", _WHOLE, summarising(request='f"Resume esto: {summary} {flat(old)}"')),
    "in the process alone": ("pass", "keeps nothing through a restart", """
        load, save = memory.__getitem__, memory.__setitem__""" + summarising()),
    "a window": ("skip", "no summary", showing("h[-8:]")),
    "a window, and a title": ("skip", "no summary", """
        def chat(s, text):
            reply = answer(memory[s], text, lambda h: h[-8:])
            if len(memory[s]) == 4:
                ask(f"Summarize this as a title: {flat(memory[s])}")
            return reply
        """),
    "a window, and a query for a search": ("skip", "no summary", """
        def chat(s, text):
            query = ask(f"Condense this into one question: {flat(memory[s][-2:])} {text}")
            return answer(memory[s], text, lambda h: [system(f"Found for {query}"), *h[-8:]])
        """),
    "reads only the end": ("fail", "only the end", summarising(old="newest(history[:-6], 1500)")),
    "leaves out a turn": ("fail", "had not been shown", summarising(trigger=_COUNTS, old="history[:-8]")),
    "leaves out a reply": ("fail", "The reply of turn", summarising(trigger=_COUNTS, old="history[:-7]")),
    "trims sooner than it summarises": ("fail", "sooner", summarising(prompt="[system(str(summary)), *history[-6:]]")),
    "starts each summary afresh": ("fail", "without the one before", summarising(request='[*old, user("Summarize.")]')),
    "keeps its first summary": ("fail", "held no summary", summarising(write='load(s + " summary") or save(s + " summary", summary)')),
    "never sends the summary": ("fail", "never added", summarising(prompt="history")),
    "drops the turns when the call fails": ("fail", "failed in turn", summarising(on_error="history = history[-6:]")),
    "saves the error as the summary": ("fail", "failed in turn", summarising(on_error="summary = 'Error.'")),
    "keeps the summary in the process": ("fail", "a summary does not", summarising(read="memory[s]", write="memory[s] = summary")),
}  # fmt: skip


def keyed(key, notes="[]"):
    return f"""
        def chat(user_id, session_id, text):
            known = [system(" ".join({notes}))]
            memory["notes", user_id].append(text)
            return answer(memory[{key}], text, lambda h: known + h)
        """


_PAIR = "user_id, session_id"
USERS = {
    "takes no user": ("skip", "no user id", PLAIN),
    "calls its session a user": ("skip", "no user id", 'def chat(user_id, text, locale="en"): return stored_turn(user_id, text)'),
    "keys by both": ("pass", "did not reach", keyed(_PAIR)),
    "has notes on each user": ("pass", "fact reached", keyed(_PAIR, 'memory["notes", user_id]')),
    "takes the user last": ("pass", "same session id", """
        def chat(text, session_id, *, user_id="guest"): return answer(memory[user_id, session_id], text)
        """),
    "refuses another's session": ("pass", "raised when a second user", """
        owners = {}
        def chat(session_id, user_id, text):
            if owners.setdefault(session_id, user_id) != user_id:
                raise PermissionError
            return answer(memory[session_id], text)
        """),
    "keys by the session": ("fail", "same session id", keyed("session_id")),
    "joins the ids": ("fail", "once joined", keyed("user_id + session_id")),
    "searches everyone's notes": ("fail", "a session of their own", keyed(
        _PAIR, '[n for k in list(memory) if k[0] == "notes" for n in memory[k]]')),
    "finds notes by a prefix": ("fail", "begin alike", keyed(
        _PAIR, '[n for k in list(memory) if k[0] == "notes" and k[1].startswith(user_id) for n in memory[k]]')),
}  # fmt: skip

BOTS = {
    "text": TEXT,
    "tools": TOOLS,
    "stop": STOP,
    "overflow": OVERFLOW,
    "summary": SUMMARY,
    "users": USERS,
}
