"""Snippets as people use them: copied, with the packages that they name and no others."""

import json
import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import httpx
import pytest

from amnesia_check.checks.table import EVERY_CHECK
from labsupport.snippet_files import read_all

ROOT = Path(__file__).parents[2]
SNIPPETS = read_all(ROOT)
FOLDER = "src/shop/memory"
BOTS = ["session_bot", "redis_bot", "graph_bot"]
SINGLE_FILES = [*BOTS, "session_lock", "token_budget", "memory_check"]
PARTS = ["one_turn", "agent_memory", "tool_pairs", "approvals", "whole_summary", "handoff"]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """alone(*packages) is the Python of an environment that has only these, until the next call.

    One environment serves all, so that a package which stays keeps its bytecode.
    """
    environment = tmp_path_factory.mktemp("env")
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "-p", sys.executable, environment], check=True)

    def make(*packages):
        install = [*uv, "pip", "install", "--exact", "-p", python, "-c", "constraints.txt"]
        install += packages
        subprocess.run(install, check=True, cwd=ROOT)
        return python

    return make


@pytest.fixture
def copied(alone, tmp_path):
    """copied(name) is a project, a Python with what the command said to install, and its output."""

    def make(name):
        command = [sys.executable, "-m", "labsupport", "copy", name, FOLDER]
        output = subprocess.check_output(command, cwd=tmp_path, encoding="utf-8")
        for folder in (".", "src", "src/shop"):
            (tmp_path / folder / "database.py").write_text("raise SystemExit('Not this one.')")
        return tmp_path, alone(*shlex.split(re.search("pip install (.*)", output)[1])), output

    return make


@pytest.mark.parametrize("name", SNIPPETS)
def test_a_snippet_names_its_packages_is_in_the_index_and_needs_no_lab(name):
    assert "\nNeeds: " in SNIPPETS[name].docstring
    assert f"]({name}.py)" in (ROOT / "snippets/README.md").read_text("utf-8")
    assert "labsupport" not in SNIPPETS[name].imports


@pytest.mark.installs
def test_a_package_of_one_test_is_gone_in_the_next(alone):
    def can_import(python):
        return not subprocess.run([python, "-c", "import filelock"], capture_output=True).returncode

    assert can_import(alone("filelock"))
    assert not can_import(alone("idna"))


@pytest.mark.installs
@pytest.mark.parametrize("name", SINGLE_FILES)
def test_a_single_file_runs_its_call_when_pasted_alone(
    name, alone, model, real_redis, tmp_path, monkeypatch
):
    snippet = SNIPPETS[name]
    assert f"{name} import " in snippet.call or f"import {name}\n" in snippet.call
    python = alone(*snippet.packages)
    (tmp_path / f"{name}.py").write_text(snippet.source, "utf-8")
    monkeypatch.setenv("REDIS_URL", real_redis)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run = subprocess.run([python, "-c", snippet.call], cwd=tmp_path, capture_output=True)
    assert (run.returncode, run.stderr) == (0, b"")
    if name in BOTS:
        assert "4417" in model.prompts[1].text and b"4417" in run.stdout


@pytest.mark.installs
@pytest.mark.parametrize("name", PARTS)
def test_a_part_of_the_fix_runs_the_call_that_its_command_prints(name, copied, model, monkeypatch):
    folder, python, output = copied(name)
    call = textwrap.dedent(re.search(r"(?s)works:\n(.*)\nThe docstring", output)[1])
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run = subprocess.run([python, "-c", call], cwd=folder / "src", capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "") and "4417" in model.prompts[-1].text
    if name == "approvals":
        paid_once = ["Refund order 4417?", "Paid back order 4417.", "It is refunded."]
        assert run.stdout.splitlines() == paid_once


@pytest.mark.installs
@pytest.mark.parametrize(
    "name, store, lacks",
    [
        ("agent", "sqlite", ["users"]),
        ("agent", "postgres", ["users"]),
        ("history_bot", "redis", ["summary", "users", "forget"]),
        ("history_bot", "sql", ["summary", "users", "forget"]),
        ("hybrid_bot", "sqlite", ["forget"]),
    ],
)
def test_a_bot_copied_alone_passes_every_check_that_applies(
    name, store, lacks, copied, request, monkeypatch
):
    """None has a tool or a `chat` that streams. `lacks` names what else it does not have."""
    options = []
    if store == "postgres":
        options = ["--database-url", request.getfixturevalue("real_postgres")]
    elif store == "redis":
        options = ["--redis-url", request.getfixturevalue("real_redis")]
    monkeypatch.setenv("HISTORY_STORE", "redis" if store == "redis" else "sql")
    folder, python, _ = copied(name)
    # A bot's process writes no bytecode, so without this each start would compile every library.
    warming = os.environ | {"OPENAI_API_KEY": "unused", "PYTHONDONTWRITEBYTECODE": ""}
    command = [python, "-c", f"from shop.memory import {name}; import openai.resources.chat"]
    subprocess.run(command, cwd=folder / "src", env=warming, check=True)
    diagnose = [sys.executable, "-m", "labsupport", "diagnose", f"{FOLDER}/{name}.py", "--json"]
    options += ["--context-tokens", "4000", "--env", "TOKEN_BUDGET=2000"]  # for shorter turns
    run = subprocess.run(
        [*diagnose, "--python", python, "--timeout", "180", *options],
        cwd=folder,
        capture_output=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    statuses = {check["name"]: check["status"] for check in json.loads(run.stdout)["checks"]}
    skipped = dict.fromkeys(["tools", "effects", "stop", *lacks], "skip")
    assert statuses == dict.fromkeys(EVERY_CHECK, "pass") | skipped


@pytest.mark.installs
def test_the_agent_encrypts_with_a_key_and_the_package_that_the_index_names(
    alone, model, monkeypatch, tmp_path
):
    monkeypatch.setenv("LANGGRAPH_AES_KEY", "sixteen letters.")
    turns = "import agent; agent.chat('ana', 'My card is blue.'); agent.chat('ana', 'Which?')"
    python = alone(*SNIPPETS["agent"].packages, "pycryptodome")
    subprocess.run([python, "-B", "-c", turns], cwd=ROOT / "snippets", check=True)
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("lab.db*") if file.is_file())
    assert "card is blue" in model.prompts[1].text
    assert b"+aes" in stored and b"card is blue" not in stored


@pytest.mark.installs
def test_the_service_starts_with_one_command_and_ties_sessions_to_the_caller(
    copied, model, monkeypatch
):
    monkeypatch.setenv("SERVICE_SECRET", "for this test")
    folder, python, output = copied("service")
    options = {"cwd": folder / "src", "encoding": "utf-8"}

    def token_for(customer):
        module = re.search(r"\$\(python -m (\S+) ana\)", output)[1]
        return subprocess.check_output([python, "-m", module, customer], **options).strip()

    app = re.search(r"(?m)^    uvicorn (\S+)", output)[1]
    command = [python, "-m", "uvicorn", app, "--port", "0", "--no-access-log"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, **options) as server:
        try:
            started = next(line for line in server.stderr if "running on" in line)
            url = re.search(r"http://127.0.0.1:\d+", started)[0]

            def call(token, method, path="/conversations/1", text="My order is 4471"):
                headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": "1"}
                body = {"text": text} if method == "POST" else None
                return httpx.request(method, url + path, headers=headers, json=body, timeout=180)

            ana, ben = token_for("ana"), token_for("ben")
            assert call(ana, "POST").json() == call(ana, "POST").json()
            assert call(ana, "POST", text="Other text").status_code == 409
            assert call(ana, "POST", "/conversations/2", "word " * 9000).status_code == 413
            assert call(ben.replace("ben.", "ana."), "GET").status_code == 401
            assert call(ben, "GET").json() == []
            assert call(ben, "POST", text="Hello").status_code == 200
            assert "4471" not in model.prompts[-1].text
            assert call(ben, "DELETE", "/me").status_code == 204
            assert [len(call(token, "GET").json()) for token in (ana, ben)] == [2, 0]
        finally:
            server.kill()
