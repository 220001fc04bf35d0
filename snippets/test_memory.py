"""Four tests that a forgetful bot fails. They read its prompts, and never trust its replies.

    BOT=my_bot pytest test_memory.py    # BOT is your module with chat(session_id, text)

The bot runs in processes of its own, against a stand-in model. Its REDIS_URL is TEST_REDIS_URL
or a throw-away server, and its DATABASE_URL is TEST_DATABASE_URL or a new SQLite file.

On a server that you name, it adds sessions called test-... and deletes nothing. Unlike `labsupport
diagnose`, it serves only OpenAI's Chat Completions and Responses APIs, and does not stop a bot that
has an address of its own.

Needs: pip install pytest "fakeredis[lua]"
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import pytest


def test_recall(replicas, session):
    replicas[0].say(session, "我的订单号是 4471")
    assert "我的订单号是 4471" in replicas[0].say(session, "Where is my order?")


def test_isolation(replicas, session):
    replicas[0].say(f"{session}:ana", "My order is 5582")
    assert "My order is 5582" not in replicas[0].say(f"{session}:Ana", "Where is my order?")


def test_restart(start_replica, session):
    first = start_replica()
    first.say(session, "My order is 6693")
    first.process.kill()
    assert "My order is 6693" in start_replica().say(session, "Where is my order?")


def test_overlap(replicas, session):
    for replica in replicas:
        replica.say(session, "Hello")  # so that neither is still starting up
    Model.meeting, Model.replies = threading.Barrier(2), []
    replicas[0].send(session, "Overlap: make it blue")
    replicas[1].send(session, "Overlap: make it large")
    for replica in replicas:
        replica.wait()
    Model.meeting.abort()
    said = "|".join(["make it blue", "make it large", *Model.replies])
    replicas[0].say(session, "What did I ask for?")
    seen = max((re.findall(said, prompt) for prompt in Model.prompts), key=len)
    assert len(seen) == len(set(seen)), "A question or a reply is doubled."
    assert len(seen) == 4, "A question or a reply is lost."
    assert set(seen[::2]) == {"make it blue", "make it large"}, "A reply is not after its question."


class Model(BaseHTTPRequestHandler):
    """Plays OpenAI's chat APIs, and keeps each prompt. Each reply is new, and repeats nothing."""

    prompts, replies, unknown_routes = [], [], []
    meeting = threading.Barrier(2)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api = {"/v1/chat/completions": completion, "/v1/responses": response}.get(self.path)
        if not api:
            self.unknown_routes.append(self.path)
            return self.send_error(404)
        prompt = [request.get(field) for field in ("instructions", "input", "messages")]
        self.prompts.append(json.dumps(prompt, ensure_ascii=False))
        if "Overlap" in self.prompts[-1]:
            # No reply until both turns have loaded the history, unless a lock keeps one out.
            with suppress(threading.BrokenBarrierError):
                self.meeting.wait(timeout=3)
        self.replies.append(text := f"Noted as {uuid4().hex[:8]}")
        whole, events = api(text)
        stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
        streams = request.get("stream")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        self.wfile.write((stream if streams else json.dumps(whole)).encode())


def completion(text):
    """A reply of the Chat Completions API: whole, and as the events of a stream."""
    message = {"role": "assistant", "content": text}
    choice = {"index": 0, "message": message, "delta": message, "finish_reason": "stop"}
    whole = {"id": str(uuid4()), "model": "stand-in", "choices": [choice]}
    return whole, [whole]


def response(text):
    """The same for the Responses API, to which LangChain sends the newest models."""
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": f"msg_{uuid4().hex}", "role": "assistant", "content": [part]}
    whole = {"id": f"resp_{uuid4().hex}", "model": "stand-in", "status": "completed"}
    whole |= {"object": "response", "created_at": 0, "output": [item]}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    return whole, [
        {"type": "response.created", "response": whole | {"output": []}},
        {"type": "response.output_item.added", "item": item | {"content": []}, **place},
        {"type": "response.content_part.added", "part": part | {"text": ""}, **place},
        {"type": "response.output_text.delta", "delta": text, **place},
        {"type": "response.completed", "response": whole},
    ]


WORKER = """
import asyncio, importlib, inspect, json, os, sys
done, sys.stdout, loop = sys.stdout, sys.stderr, asyncio.SelectorEventLoop()
chat = importlib.import_module(os.environ.get("BOT", "agent")).chat
for line in sys.stdin:
    if inspect.isawaitable(reply := chat(*json.loads(line))):
        loop.run_until_complete(reply)
    print(file=done, flush=True)
"""


class Replica:
    def __init__(self, process):
        self.process = process

    def send(self, session, text):
        self.process.stdin.write(json.dumps([session, text]).encode() + b"\n")

    def wait(self):
        deadline = threading.Timer(180, self.process.kill)
        deadline.start()
        try:
            is_done = self.process.stdout.readline()
        finally:
            deadline.cancel()
        assert is_done or not Model.unknown_routes, f"The stand-in lacks {Model.unknown_routes}."
        assert is_done, "The bot crashed or hung: see its stderr."

    def say(self, session, text):
        """Take a turn, and return all that the model was sent in it."""
        Model.prompts.clear()
        self.send(session, text)
        self.wait()
        assert Model.prompts, "The bot did not call the model at OPENAI_BASE_URL."
        return "\n".join(Model.prompts)


@pytest.fixture
def session():
    return f"test-{uuid4()}"


@pytest.fixture(scope="module")
def replicas(start_replica):
    return [start_replica(), start_replica()]


@pytest.fixture(scope="module")
def start_replica(redis_url, database_url, tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("bot"), os.environ.get("CHAT_MODEL", "")
    with ExitStack() as running:
        port = running.enter_context(serving(ThreadingHTTPServer(("127.0.0.1", 0), Model)))
        environment = os.environ | {
            "OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1",
            "OPENAI_API_BASE": f"http://127.0.0.1:{port}/v1",
            "OPENAI_API_KEY": "none",
            # The snippets would otherwise reach a real provider, or their real file.
            "CHAT_MODEL": model if model.startswith("openai:") else "",
            "CHECKPOINT_FILE": str(folder / "checkpoints.db"),
            "REDIS_URL": redis_url,
            "DATABASE_URL": database_url,
            "LANGSMITH_TRACING_V2": "false",
            "no_proxy": "127.0.0.1",
            "PYTHONPATH": os.pathsep.join([os.getcwd(), *sys.path]),
        }
        worker = [sys.executable, "-c", WORKER]
        yield lambda: Replica(running.enter_context(run(worker, cwd=folder, env=environment)))


@pytest.fixture(scope="module")
def database_url(tmp_path_factory):
    file = tmp_path_factory.mktemp("sqlite") / "test.db"
    return os.environ.get("TEST_DATABASE_URL") or f"sqlite:///{file.as_posix()}"


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    if url := os.environ.get("TEST_REDIS_URL"):
        yield url
    elif shutil.which("redis-server"):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        folder, password = tmp_path_factory.mktemp("redis"), uuid4().hex
        (folder / "redis.conf").write_text(f"bind 127.0.0.1\nport {port}\nrequirepass {password}\n")
        with run(["redis-server", "redis.conf"], cwd=folder) as server:
            assert any(b"Ready to accept" in line for line in server.stdout), "Redis did not start."
            yield f"redis://:{password}@127.0.0.1:{port}/0"
    else:
        from fakeredis import TcpFakeServer

        with serving(TcpFakeServer(("127.0.0.1", 0))) as port:
            yield f"redis://127.0.0.1:{port}/0"


@contextmanager
def run(command, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serving(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server:
        yield server.server_address[1]
        server.shutdown()
