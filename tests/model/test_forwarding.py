import json
import os
import socket
import ssl
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from langchain_openai import ChatOpenAI

from amnesia_check.errors import LabError
from amnesia_check.model import Endpoint, Message, ModelError, Prompt, Tool, ToolCall, forwarding
from amnesia_check.model.forwarding import chosen_model
from amnesia_check.serving import serve_in_background

KEY = "sk-test-0123456789"
HELLO = Prompt((Message("user", "Hello"),))


def completion(**message):
    return 200, json.dumps({"choices": [{"message": message}]})


@pytest.fixture
def upstream(monkeypatch):
    """A mock of a real model's server: it gives `answers` in turn, and keeps `requests`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append((self.path, self.headers["Authorization"], body))
            if not server.answers:
                finished.wait()
                return
            status, text = server.answers.pop(0)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *args):
            pass

    finished = threading.Event()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.answers, server.requests = [], []
    server.url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("LAB_MODEL", "small")
    monkeypatch.setenv("LAB_BASE_URL", f"{server.url}/v1/")
    monkeypatch.setenv("LAB_API_KEY", KEY)
    stop = serve_in_background(server)
    yield server
    finished.set()
    stop()


@pytest.fixture
def dead_url():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


def ask(endpoint, **options):
    body = {"model": "gpt-x", "messages": [{"role": "user", "content": "我叫 Ana"}]} | options
    return httpx.post(f"{endpoint.url}/chat/completions", json=body, trust_env=False, timeout=60)


def test_without_lab_model_nothing_is_forwarded(upstream, monkeypatch):
    monkeypatch.delenv("LAB_MODEL")
    monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
    model = chosen_model()
    assert model.respond(HELLO).text and upstream.requests == []
    assert (model.description, model.timeout) == ("the lab's offline model", 30)


def test_the_endpoint_forwards_and_still_records(upstream):
    upstream.answers = [completion(content="你好")]
    model = chosen_model()
    with Endpoint(model.respond) as endpoint:
        assert ask(endpoint).json()["choices"][0]["message"]["content"] == "你好"
    [(path, authorization, body)] = upstream.requests
    assert (path, authorization, body["model"]) == (
        "/v1/chat/completions",
        f"Bearer {KEY}",
        "small",
    )
    assert body["messages"] == [{"role": "user", "content": "我叫 Ana"}]
    assert [prompt.text for prompt in endpoint.prompts] == ["我叫 Ana"]
    assert model.description == f"small at 127.0.0.1:{upstream.server_port}"
    assert KEY not in repr(model) + repr(endpoint.prompts)


@pytest.mark.parametrize("responses", [False, True])
def test_a_prompt_arrives_whole_on_the_route_that_it_came_by(upstream, monkeypatch, responses):
    call = ToolCall("call-1", "price", '{"product": "kettle"}')
    tool = Tool("price", "Today's price.", {"type": "object"})
    messages = (Message("assistant", "", (call,)), Message("tool", "39", tool_call_id="call-1"))
    prompt = Prompt(messages, (tool,), tool, {"type": "object"}, 50)
    prompt = replace(prompt, takes_raw_arguments=True, on_responses_api=responses)
    with Endpoint(lambda _: forwarding.Reply("", (call,))) as far:
        monkeypatch.setenv("LAB_BASE_URL", far.url)
        assert chosen_model().respond(prompt).tool_calls == (call,)
    assert far.prompts == [prompt]


@pytest.mark.parametrize("tools", [(), (Tool("price"),)])
@pytest.mark.parametrize(
    "name",
    ["gpt-5.4-mini", "gpt-5-pro", "gpt-5.5-pro", "gpt-5.6-sol", "gpt-5.3-codex", "gpt-6-sol"],
)
def test_a_model_is_asked_where_langchain_would_ask_it(upstream, monkeypatch, name, tools):
    with Endpoint(lambda _: forwarding.Reply("It co", finish_reason="length")) as far:
        monkeypatch.setenv("LAB_BASE_URL", far.url)
        monkeypatch.setenv("LAB_MODEL", name)
        reply = chosen_model().respond(replace(HELLO, tools=tools))
        offered = [{"type": "function", "function": {"name": tool.name}} for tool in tools]
        ChatOpenAI(model=name, base_url=far.url, api_key=KEY).invoke("Hello", tools=offered)
    ours, langchains = far.prompts
    assert ours.on_responses_api == langchains.on_responses_api
    assert (reply.text, reply.ending) == ("It co", "length")


def test_a_server_without_the_responses_api_gets_a_chat(upstream):
    upstream.answers = [(404, "Not found"), completion(content="Hi")]
    assert chosen_model().respond(replace(HELLO, on_responses_api=True)).text == "Hi"
    assert [path for path, _, _ in upstream.requests] == ["/v1/responses", "/v1/chat/completions"]
    assert upstream.requests[0][2]["store"] is False


@pytest.mark.parametrize(
    "choice", ["auto", "none", "required", {"type": "function", "function": {"name": "price"}}]
)
def test_tool_choice_and_finish_reason_pass_unchanged(upstream, choice):
    cut = {"message": {"content": "It co"}, "finish_reason": "length"}
    upstream.answers = [(200, json.dumps({"choices": [cut]}))]
    tools = [{"type": "function", "function": {"name": name}} for name in ("price", "stock")]
    with Endpoint(chosen_model().respond) as endpoint:
        answer = ask(endpoint, tools=tools, tool_choice=choice, parallel_tool_calls=False).json()
    sent = upstream.requests[0][2]
    assert (sent["tool_choice"], sent["parallel_tool_calls"]) == (choice, False)
    assert answer["choices"][0]["finish_reason"] == "length"


def test_a_real_models_refusal_of_a_long_prompt_stays_one(upstream):
    upstream.answers = [(400, json.dumps({"error": {"code": "context_length_exceeded"}}))]
    with Endpoint(chosen_model().respond) as endpoint:
        assert ask(endpoint).json()["error"]["code"] == "context_length_exceeded"


def test_a_server_that_wants_the_newer_name_for_the_limit_gets_it(upstream):
    upstream.answers = [(400, "Use max_completion_tokens."), completion(content="Hi")]
    assert chosen_model().respond(Prompt(HELLO.messages, max_tokens=9)).text == "Hi"
    body = upstream.requests[-1][2]
    assert body["max_completion_tokens"] == 9 and "max_tokens" not in body


def test_the_shells_proxy_and_openai_key_are_not_used(upstream, monkeypatch, dead_url):
    for name in [name for name in os.environ if name.lower() == "no_proxy"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("http_proxy", dead_url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-users-own")
    monkeypatch.delenv("LAB_API_KEY")
    upstream.answers = [completion(content="Hi")]
    assert chosen_model().respond(HELLO).text == "Hi"
    assert upstream.requests[0][1] is None


@pytest.mark.parametrize(
    ("status", "text", "advice"),
    [
        (401, f"Incorrect API key: {KEY[:9]}***", "Check LAB_API_KEY"),
        (404, "no such model", "Check LAB_MODEL"),
        (429, f"Limit reached for {KEY}", "rate limit"),
        (500, "x" * 290 + KEY, "HTTP status 500"),
        (307, "", "HTTP status 307"),
        (200, "<html>Sign in</html>", "did not answer with a chat completion"),
        (200, '{"choices": []}', "did not answer with a chat completion"),
    ],
)
def test_a_failure_reaches_the_bot_as_advice_without_the_key(upstream, status, text, advice):
    upstream.answers = [(status, text)]
    with Endpoint(chosen_model().respond) as endpoint:
        response = ask(endpoint)
    assert response.is_error and advice in response.json()["error"]["message"]
    assert KEY[:7] not in response.text and len(upstream.requests) == 1


def test_a_dead_server(upstream, monkeypatch, dead_url):
    monkeypatch.setenv("LAB_BASE_URL", dead_url)
    with pytest.raises(ModelError, match="cannot be reached. Check LAB_BASE_URL"):
        chosen_model().respond(HELLO)


def test_a_server_that_never_answers(upstream, monkeypatch):
    monkeypatch.setattr(forwarding, "REPLY_SECONDS", 0.2)
    with pytest.raises(ModelError, match="gave no reply within"):
        chosen_model().respond(HELLO)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("LAB_BASE_URL", ""),
        ("LAB_BASE_URL", KEY),
        ("LAB_BASE_URL", "localhost:8000/v1"),
        ("LAB_BASE_URL", "http://localhost:port/v1"),
        ("LAB_BASE_URL", f"http://me:{KEY}@localhost/v1"),
        ("LAB_API_KEY", f"{KEY}\u200b"),
    ],
)
def test_a_bad_setting_is_named_and_not_repeated(upstream, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(LabError, match=name) as error:
        chosen_model()
    assert KEY not in str(error.value)


def test_a_python_without_certificates_still_has_some(upstream, monkeypatch):
    """python.org's build for macOS finds none in OpenSSL's default places."""
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", lambda _: None)
    post, given = httpx.post, {}
    monkeypatch.setattr(httpx, "post", lambda url, **how: given.update(how) or post(url, **how))
    upstream.answers.append(completion(content="Hi."))
    assert chosen_model().respond(HELLO).text == "Hi."
    assert given["verify"].verify_mode == ssl.CERT_REQUIRED
    assert given["verify"].cert_store_stats()["x509_ca"] > 50
