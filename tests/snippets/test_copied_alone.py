"""Snippets as people use them: copied, with the packages that they name and no others."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parents[2]
SNIPPETS = ROOT / "snippets"

FORGETFUL_BOT = """
import json, os, pathlib, urllib.request

def chat(session_id, text):
    file = pathlib.Path({file})
    def append(*messages):
        with file.open("a") as lines:
            lines.write("".join(json.dumps(message) + "\\n" for message in messages))
    append()
    history = list(map(json.loads, file.read_text().splitlines()))
    {before}
    body = json.dumps({{"messages": {prompt}}}).encode()
    answer = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    reply = json.load(answer)["choices"][0]["message"]["content"]
    {save}
"""
SOUND = {
    "file": "session_id.encode().hex()",
    "before": "",
    "prompt": "[*history, text]",
    "save": "append(text, reply)",
}


def needs(name):
    header = ast.get_docstring(ast.parse((SNIPPETS / f"{name}.py").read_text("utf-8")))
    return shlex.split(re.search(r"^Needs: pip install (.*)", header, re.MULTILINE)[1])


def imports(file):
    nodes = list(ast.walk(ast.parse(file.read_text("utf-8"))))
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return {name.partition(".")[0] for name in names}


def copy(name, folder):
    if (SNIPPETS / f"{name}.py").exists() and not (folder / f"{name}.py").exists():
        for neighbour in imports(Path(shutil.copy(SNIPPETS / f"{name}.py", folder))):
            copy(neighbour, folder)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """alone(name) is the snippet's new folder, and the Python of its new environment."""
    made = {}

    def make(name):
        if name not in made:
            folder, environment = tmp_path_factory.mktemp(name), tmp_path_factory.mktemp("env")
            python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
            copy(name, folder)
            uv = [sys.executable, "-m", "uv", "--quiet"]
            subprocess.run([*uv, "venv", "-p", sys.executable, environment], check=True)
            install = [*uv, "pip", "install", "-p", python, "-c", "constraints.txt", *needs(name)]
            subprocess.run(install, check=True, cwd=ROOT)
            made[name] = folder, python
        return made[name]

    return make


@pytest.mark.parametrize("file", sorted(SNIPPETS.glob("*.py")), ids=lambda file: file.name)
def test_a_snippet_names_its_packages_is_in_the_index_and_needs_no_lab(file):
    assert "\nNeeds: " in ast.get_docstring(ast.parse(file.read_text("utf-8")))
    assert f"]({file.name})" in (SNIPPETS / "README.md").read_text("utf-8")
    assert "labsupport" not in imports(file)


@pytest.mark.installs
@pytest.mark.parametrize(
    "name, store",
    [
        ("agent", "sqlite"),
        ("agent", "postgres"),
        ("history_bot", "redis"),
        ("history_bot", "sql"),
        ("hybrid_bot", "sqlite"),
    ],
)
def test_a_bot_copied_alone_passes_every_check(name, store, alone, request, monkeypatch):
    options = []
    if store == "postgres":
        options = ["--database-url", request.getfixturevalue("real_postgres")]
    elif store == "redis":
        options = ["--redis-url", request.getfixturevalue("real_redis")]
    monkeypatch.setenv("HISTORY_STORE", "redis" if store == "redis" else "sql")
    folder, python = alone(name)
    diagnose = [sys.executable, "-m", "labsupport", "diagnose", f"{name}.py", "--json"]
    run = subprocess.run(
        [*diagnose, "--python", python, "--timeout", "180", *options],
        cwd=folder,
        capture_output=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    statuses = [check["status"] for check in json.loads(run.stdout)["checks"]]
    assert len(statuses) >= 8 and set(statuses) == {"pass"}


@pytest.mark.installs
def test_the_service_starts_with_one_command_and_ties_sessions_to_the_caller(
    alone, model, monkeypatch
):
    monkeypatch.setenv("SERVICE_SECRET", "for this test")
    from service import token_for

    folder, python = alone("service")
    command = [python, "-m", "uvicorn", "service:app", "--port", "0", "--no-access-log"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, encoding="utf-8") as server:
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


def failures_of_the_test_file(folder, bot):
    copy("test_memory", folder)
    command = [sys.executable, "-m", "pytest", "test_memory.py", "-q", "-rf", "--tb=line"]
    settings = {"BOT": bot, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    run = subprocess.run(command, cwd=folder, env=os.environ | settings, capture_output=True)
    assert b" passed" in run.stdout and b" error" not in run.stdout, run.stdout
    return set(re.findall(r"FAILED test_memory.py::test_(\w+)", run.stdout.decode()))


def test_the_test_file_passes_a_sound_bot(tmp_path):
    copy("history_bot", tmp_path)
    assert failures_of_the_test_file(tmp_path, "history_bot") == set()


@pytest.mark.parametrize(
    "changes, failures",
    [
        ({}, set()),
        (
            {"save": "file.write_text('\\n'.join(map(json.dumps, [*history, text, reply])))"},
            {"overlap"},
        ),
        ({"save": "append(text, reply, reply)"}, {"overlap"}),
        ({"save": "append(text)"}, {"overlap"}),
        ({"before": "append(text)", "save": "append(reply)"}, {"overlap"}),
        ({"file": "str(os.getpid())"}, {"isolation", "restart", "overlap"}),
        ({"prompt": "[text]"}, {"recall", "restart", "overlap"}),
    ],
)
def test_the_test_file_fails_a_forgetful_bot(changes, failures, tmp_path):
    (tmp_path / "bot.py").write_text(FORGETFUL_BOT.format(**SOUND | changes), "utf-8")
    assert failures_of_the_test_file(tmp_path, "bot") == failures
