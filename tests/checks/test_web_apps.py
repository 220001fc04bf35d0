"""ASGI apps, the options that a real app needs, and the manual's two adapters."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from labsupport import LabError, diagnose
from labsupport.cli import main

APP = """
import asyncio
from contextlib import asynccontextmanager
from fastapi import BackgroundTasks, Body, FastAPI, Header, Request
from fastapi.responses import StreamingResponse
from urllib.parse import parse_qs

@asynccontextmanager
async def lifespan(app):
    if os.environ.get("BROKEN"):
        raise OSError("no settings")
    yield {"histories": memory}

app = FastAPI(lifespan=lifespan)

@app.post("/chat")
def as_json(request: Request, id: str = Body(), message: str = Body()):
    return {"reply": answer(request.state.histories[id], message)}

@app.get("/talk/{session:path}")
def in_the_url(session: str, q: str, tasks: BackgroundTasks, x_user: str = Header()):
    reply = ask([*memory[x_user, session], user(q)])
    tasks.add_task(memory[x_user, session].extend, [user(q), ai(reply)])
    return reply

@app.post("/form")
async def as_a_form(request: Request):
    fields = parse_qs((await request.body()).decode())
    return answer(memory[fields["id"][0]], fields["message"][0])

@app.post("/stream/{when}")
async def streamed(when: str, id: str = Body(), message: str = Body()):
    from openai import AsyncOpenAI
    async def events():
        history, shown = [*memory[id], user(message)], ""
        if when == "first":
            memory[id] = history
        async for part in await AsyncOpenAI().chat.completions.create(
            model="any", messages=history, stream=True
        ):
            shown += (piece := part.choices and part.choices[0].delta.content or "")
            yield f"data: {json.dumps(piece)}\\n\\n"
        memory[id] = [*history, ai(shown)]
    return StreamingResponse(events())
"""
BODY = '{"id": "{session}", "message": "{text}"}'
ONLY = ["recall", "isolation", "structure", "text", "stop", "users"]


@pytest.mark.parametrize(
    ("request_line", "headers", "others"),
    [
        (f"POST /chat {BODY}", [], {"stop": "skip", "users": "skip"}),
        ("GET /talk/{session}?q={text}", ["X-User: {user}"], {"stop": "skip"}),
        ("POST /form id={session}&message={text}", [], {"stop": "skip", "users": "skip"}),
        (f"POST /stream/first {BODY}", [], {"users": "skip"}),
        (f"POST /stream/last {BODY}", [], {"stop": "fail", "users": "skip"}),
    ],
)
def test_an_app_is_asked_as_its_client_would_ask(write_bot, request_line, headers, others):
    report = diagnose(write_bot(APP), request=request_line, header=headers, only=ONLY)
    assert {c.name: c.status for c in report.checks if c.status != "pass"} == others, report
    assert "were not tried" not in repr(report)
    assert report.bot == "bot.py:app"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "app is an ASGI app. Say how to ask it.*POST routes: /chat, /form"),
        (["--request", f"POST /gone {BODY}"], "POST /gone was answered with 404"),
        (["--request", 'POST /chat {"text": "{text}"}'], "answered with 422.*Field required"),
        (["--request", f"POST /chat {BODY}", "--env", "BROKEN=1"], "OSError: no settings"),
        (["--request", "/chat {text}"], "--request takes a method, a path and a body"),
        (["--request", "POST /chat {id: {text}}"], "its body is not JSON"),
        (["--request", "POST /chat"], "has no {text}"),
        (["--header", "X: 1"], "--header goes with --request"),
        (["--env", "sk-secret"], "^labsupport: --env takes NAME=VALUE.$"),
        (["--context", "{shop: 1}"], "--context is not JSON"),
        (["--context", '{"user_id": "ana"}'], "leave out user_id"),
    ],
)
def test_a_bad_request_is_refused_by_its_cause(write_bot, capsys, options, message):
    assert main(["diagnose", str(write_bot(APP)), "--only", "recall", *options]) == 2
    assert re.search(message, capsys.readouterr().err)


def test_a_setting_can_name_a_scratch_store(write_bot):
    bot = write_bot("""
        assert os.environ["DB_URI"] == os.environ["DATABASE_URL"] + "?a={b}"
        assert os.environ["CACHE"] == os.environ["REDIS_URL"]
        def chat(s, text): return answer(memory[s], text)
        """)
    env = ["DB_URI={database_url}?a={b}", "CACHE={redis_url}"]
    assert diagnose(bot, only="recall", env=env).passed


@pytest.mark.parametrize("line", ['open("rules.txt")', 'sqlite3.connect("./data/shop.db")'])
def test_a_file_beside_the_bot_leads_to_cwd(write_bot, line):
    bot = write_bot(f"{line}.close()\ndef chat(s, text): return answer(memory[s], text)")
    (bot.parent / "rules.txt").touch()
    (bot.parent / "data").mkdir()
    with pytest.raises(LabError, match=f"give --cwd {re.escape(str(bot.parent))}"):
        diagnose(bot, only="recall")
    assert diagnose(bot, only="recall", cwd=bot.parent).passed


SCRIPTS = {
    "streamlit": """
        import streamlit as st
        history = {}
        if text := st.chat_input():
            st.chat_message("assistant").write(answer(history, text))
        """,
    "chainlit": """
        import chainlit as cl
        @cl.on_chat_start
        async def start():
            cl.user_session.set("history", [])
            await cl.Message("Hello.").send()
        @cl.on_message
        async def reply(message: cl.Message):
            shown = cl.Message("")
            await shown.stream_token(answer({}, message.content))
            await shown.send()
        """,
}
HISTORIES = {
    "streamlit": 'st.session_state.setdefault("history", [])',
    "chainlit": 'cl.user_session.get("history")',
}
STOPPING = {
    "streamlit": {
        "raise KeyError('SHOP_NAME')": "SHOP_NAME",
        "import streamlit as st\nst.error('Sign in first.')\nst.stop()": "Sign in first",
    },
    "chainlit": {"import chainlit as cl\n@cl.on_message\nasync def f(m): {}['SHOP']": "SHOP"},
}
RESUMING = {
    "": ["restart", "replicas"],
    """@cl.on_chat_resume
        async def resume(thread):
            roles = {"user_message": user, "assistant_message": ai}
            said = [roles[step["type"]](step["output"]) for step in thread["steps"][1:]]
            cl.user_session.set("history", said)
        """: [],
}


@pytest.mark.parametrize("library", SCRIPTS)
def test_a_script_is_pointed_to_its_adapter(write_bot, library):
    with pytest.raises(LabError, match=f"(?i)is a {library} script.*docs/apps.md"):
        diagnose(write_bot(SCRIPTS[library]))


@pytest.mark.installs
@pytest.mark.parametrize("library", SCRIPTS)
def test_the_manuals_adapter_tells_a_right_script_from_wrong_ones(write_bot, tmp_path, library):
    uv, python = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "env" / "bin" / "python"
    subprocess.run(
        [*uv, "venv", "--no-project", "-p", sys.executable, tmp_path / "env"], check=True
    )
    subprocess.run([*uv, "pip", "install", "-p", python, library], check=True)
    manual = (Path(__file__).parents[2] / "docs" / "apps.md").read_text(encoding="utf-8")
    [code] = [each for each in re.findall(r"(?s)```python\n(.*?)```", manual) if library in each]
    adapter = write_bot("", "adapter.py")
    adapter.write_text(code, "utf-8")
    for history, failed in [
        (HISTORIES[library], []),
        ("[]", ["recall"]),
        ("memory[0]", ["isolation"]),
    ]:
        write_bot(SCRIPTS[library].format(history), "app.py")
        report = diagnose(adapter, python=python, only=["recall", "isolation"], timeout=180)
        assert report.failed == failed, report
    for script, error in STOPPING[library].items():
        write_bot(script, "app.py")
        with pytest.raises(LabError, match=error):
            diagnose(adapter, python=python, only="recall", timeout=180)
    for resume, failed in RESUMING.items() if library == "chainlit" else ():
        write_bot(SCRIPTS[library].format(HISTORIES[library]) + resume, "app.py")
        report = diagnose(adapter, python=python, only=["restart", "replicas"], timeout=180)
        assert report.failed == failed, report


THREADS = """
import uuid
from fastapi import Body, FastAPI, HTTPException
app = FastAPI()
def refund(note): return "Refunded."

def go_on(thread, history):
    save(thread, [*history, reply := complete(with_results(history), tools=offer("refund"))])
    return reply["content"] or "Staff will decide."

@app.post("/threads")
def new_thread():
    save(f"{(thread := uuid.uuid4().hex)} exists", [1])
    return {"id": 0, "threadId": thread}

@app.post("/threads/{thread}")
def say(thread: str, text: str = Body(), id: str = Body()):
    with shared_lock(thread):
        if not load(f"{thread} exists"):
            raise HTTPException(404)
        if not load(id):
            save(id, [go_on(thread, [*load(thread), user(text)])])
        return load(id)[0]

@app.post("/threads/{thread}/{verdict}")
def decide(thread: str, verdict: str):
    with shared_lock(thread):
        history = load(thread)
        for call in history[-1].get("tool_calls", ()):
            done = once(thread, call, refund) if verdict in os.environ["RUNS"] else "Declined."
            return go_on(thread, [*history, result(call, done)])

@app.delete("/threads/{thread}")
def delete(thread: str):
    save(thread, [])
"""
ROUTES = {
    "request": 'POST /threads/{session} {"text": "{text}", "id": "{request}"}',
    "new_session": "POST /threads",
    "approve": "POST /threads/{session}/approve",
    "reject": "POST /threads/{session}/reject",
    "forget": "DELETE /threads/{session}",
}


@pytest.mark.parametrize(("runs", "failed"), [("approve", []), ("approve reject", ["effects"])])
def test_an_app_with_its_own_ids_and_a_route_for_each_act(write_bot, runs, failed):
    only = ["isolation", "restart", "replicas", "tools", "effects", "forget"]
    options = {"tool": "refund", "turns": 4, "context_tokens": 2000, "env": f"RUNS={runs}"}
    report = diagnose(write_bot(THREADS), only=only, **options, **ROUTES)
    assert (report.failed, report.unknown, len(report.checks)) == (failed, [], len(only)), report
    assert "skip" not in {check.status for check in report.checks}


def test_a_reply_to_new_session_without_an_id_is_named(write_bot):
    bot = write_bot(THREADS.replace('"id": 0, "threadId"', '"key"'))
    with pytest.raises(LabError, match="--new-session: the reply has no thread_id or id"):
        diagnose(bot, only="recall", **ROUTES)


def test_a_setting_can_take_the_models_address(write_bot):
    bot = write_bot("""
        os.environ["OPENAI_BASE_URL"] = os.environ["LLM"]
        def chat(s, text): return answer(memory[s], text)
        """)
    assert diagnose(bot, only="recall", env="LLM={model_url}").passed


def test_an_app_that_turns_on_each_provider_is_told_of_the_dummy_key(write_bot):
    bot = write_bot("if os.environ['AZURE_OPENAI_API_KEY']: os.environ['AZURE_DEPLOYMENT']")
    with pytest.raises(LabError, match="--env AZURE_OPENAI_API_KEY="):
        diagnose(bot, only="recall")


def test_a_bot_that_wants_postgresql_gets_a_scratch_server(write_bot, real_postgres):
    bot = write_bot("""
        import psycopg
        database = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)
        database.execute("CREATE TABLE IF NOT EXISTS said (n serial, s text, text text)")
        def chat(s, text):
            database.execute("INSERT INTO said (s, text) VALUES (%s, %s)", [s, text])
            rows = database.execute("SELECT text FROM said WHERE s = %s ORDER BY n", [s])
            return ask([user(text) for (text,) in rows])
        """)
    assert diagnose(bot, only="restart").checks[0].status == "pass"
