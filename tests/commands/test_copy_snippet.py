"""`labsupport copy`, on the real snippets and on some that are awkward to rewrite."""

import ast
import json
import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import redis

from labsupport import content
from labsupport.cli import main
from labsupport.commands.copy_snippet import ENTRY_POINTS

NAMES = sorted(file.stem for file in (Path(__file__).parents[2] / "snippets").glob("*.py"))
FOLDER = "src/shop/memory"
BOT = '''"""A bot.

    from bot import chat
    import store

    print(chat())

Needs: pip install redis "lock>=3"
"""

import json, store as shelf  # store, 订单
from store import (  # from store import
    ORDER,
)

TEXT = "订单 import store"; import store


def chat():
    from late import LATE

    return json.dumps([ORDER, shelf.ORDER, store.ORDER, LATE])
'''


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "my project 实验"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def small(release):
    """Small snippets stand in for the real ones: bot and other both import store."""
    for name, text in {
        "bot": BOT,
        "store": '"""A store.\n\nNeeds: pip install redis psycopg[binary]\n"""\nORDER = 4417\n',
        "late": "import bot\nLATE = 1\n",
        "other": '"""Another bot.\n\n    with session(): ...\n"""\nimport store\n',
    }.items():
        (release / "snippets" / f"{name}.py").write_text(text, "utf-8")


@pytest.fixture
def copy(project, capsys):
    """Runs the command, and returns what it printed."""

    def run(*arguments, code=0):
        assert main(["copy", *map(str, arguments)]) == code, capsys.readouterr()
        return "".join(capsys.readouterr())

    return run


def make(*files, text=""):
    for file in map(Path, files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8")


def tree(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {file.as_posix(): (file.read_bytes(), file.stat().st_mtime_ns) for file in files}


def first_call(output):
    """The folder that the output names, and the call to try there."""
    found = re.search(r"(?s) it from (.*?), or wherever .*?:\n\n(.*)\n\nThe docstring", output)
    return found[1].replace("this folder", "."), textwrap.dedent(found[2])


def python(*arguments, cwd, **options):
    command = [sys.executable, "-B", *arguments]
    run = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", **options)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def test_every_snippet_imports_beside_the_projects_own_modules(copy, model, real_redis):
    """Each has a package to itself, so that none can borrow a file. Its first call runs too."""
    own = [f"{folder}/{name}.py" for folder in ("src", "src/shop") for name in NAMES]
    make(*own, text="raise SystemExit(f'{__file__} belongs to the project.')")
    assert "src/database.py" in own
    programs = []
    for name in NAMES:
        _, call = first_call(copy(name, f"src/shop/for_{name}"))
        programs += [f"import shop.for_{name}.{name}", *[call] * call.startswith("from ")]
    run_each = "import json, sys\nfor program in json.load(sys.stdin): exec(program, {})"
    settings = os.environ | {"REDIS_URL": real_redis}
    python("-c", run_each, cwd="src", input=json.dumps(programs), env=settings)

    # An import inside a function has not run yet.
    for file in Path("src/shop").glob("for_*/*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                assert not {alias.name for alias in node.names} & set(NAMES), file
            elif isinstance(node, ast.ImportFrom) and node.level:
                assert file.with_stem(node.module or node.names[0].name).exists(), file
            elif isinstance(node, ast.ImportFrom):
                assert node.module not in NAMES, file


def test_no_docstring_of_a_copy_runs_a_flat_file(copy):
    for name in NAMES:
        copy(name, FOLDER)
    flat = rf"(?m)^    .*(?<![\w.])({'|'.join(NAMES)})(\.py\b|:app| import )"
    for file in Path(FOLDER).glob("*.py"):
        docstring = ast.get_docstring(ast.parse(file.read_bytes())) or ""
        assert not re.search(flat, re.sub("#.*", "", docstring)), file


def test_the_command_that_migrates_runs_from_the_package(copy, model, real_redis):
    record = {"type": "human", "data": {"content": "My order number is 4417."}}
    redis.Redis.from_url(real_redis).lpush("message_store:ana", json.dumps(record))
    root, call = first_call(copy("migrate_histories", FOLDER))
    program, *arguments = shlex.split(call.splitlines()[0])
    assert program == "python"
    arguments.remove("redis://localhost:6379/0")  # ours has a password, so it is no argument
    settings = os.environ | {"SOURCE_URL": real_redis}
    assert "Sessions: 1 carried" in python(*arguments, cwd=root, env=settings)


def test_imports_become_relative_and_all_else_stays(small, copy):
    output = copy("bot.py", FOLDER)
    expected = (
        BOT.replace("    from bot ", "    from shop.memory.bot ")
        .replace("    import store", "    from shop.memory import store")
        .replace("json, store as shelf", "json; from . import store as shelf")
        .replace("from store import (", "from .store import (")
        .replace("; import store", "; from . import store")
        .replace("from late", "from .late")
    )
    assert Path(FOLDER, "bot.py").read_bytes() == expected.encode()
    assert sorted(os.listdir(FOLDER)) == ["__init__.py", "bot.py", "late.py", "store.py"]
    assert re.findall("pip install.*", output) == ['pip install redis "lock>=3" "psycopg[binary]"']


@pytest.mark.parametrize(
    "files, cwd, folder, package",
    [
        ([], ".", "memory", "memory"),
        ([], ".", "src/shop/memory/", "shop.memory"),
        ([], ".", "shop/chat/memory", "shop.chat.memory"),
        (["shop/views.py"], ".", "shop/memory", "shop.memory"),
        (["src/shop/views.py"], ".", "src/shop/memory", "shop.memory"),
        (["src/__init__.py"], ".", "src/memory", "src.memory"),
        (["__init__.py"], ".", "shop/memory", "shop.memory"),
        (["backend/app/__init__.py"], ".", "backend/app/chat/memory", "app.chat.memory"),
        (["backend/requirements.txt"], ".", "backend/memory", "memory"),
        (["my-service/main.py"], ".", "my-service/memory", "memory"),
        (["shop/__init__.py", "shop/chat/views.py"], ".", "shop/chat/memory", "shop.chat.memory"),
        (["shop/__init__.py", "shop/chat/__init__.py"], "shop/chat", "memory", "shop.chat.memory"),
        (["shop/__init__.py", "shop/memory/notes.txt"], "shop/memory", ".", "shop.memory"),
        (["a/pyproject.toml", "a/shop/views.py", "b/x"], "b", "../a/shop/memory", "shop.memory"),
    ],
)
def test_the_first_call_works_in_any_layout(small, copy, monkeypatch, files, cwd, folder, package):
    make(*files)
    monkeypatch.chdir(cwd)
    root, call = first_call(copy("bot", folder))
    assert call.startswith(f"from {package}.bot import chat\n")
    assert python("-c", call, cwd=root) == "[4417, 4417, 4417, 1]\n"
    assert first_call(copy("bot", folder)) == (root, call)


def test_a_fragment_is_not_offered_as_a_first_call(small, copy):
    root, call = first_call(copy("other", FOLDER))
    assert "Another bot." in python("-c", call, cwd=root)


def test_a_rerun_and_a_second_snippet_touch_nothing_that_is_there(small, copy):
    make(f"{FOLDER}/__init__.py", text="MINE = True\n")
    copy("bot", FOLDER)
    assert Path(FOLDER, "__init__.py").read_text() == "MINE = True\n"
    store = Path(FOLDER, "store.py")
    store.write_bytes(b"\xef\xbb\xbf" + store.read_bytes().replace(b"\n", b"\r\n"))
    make("src/__init__.py")  # The package is now called src.shop.memory.
    before = tree(".")

    assert "already has" in copy("bot", FOLDER)
    assert tree(".") == before
    assert f"Wrote to {Path(FOLDER)}: other.py\n" in copy("other", FOLDER)
    assert before.items() < tree(".").items()


@pytest.mark.parametrize("mine", [b"ORDER = 1\n", b"", "# café".encode("utf-16")])
def test_a_changed_file_stops_the_whole_copy_unless_it_is_to_be_kept(small, copy, mine):
    Path(FOLDER).mkdir(parents=True)
    Path(FOLDER, "store.py").write_bytes(mine)
    before = tree(".")
    assert "has its own store.py, so nothing was written" in copy("bot", FOLDER, code=2)
    assert tree(".") == before

    assert "Kept your own store.py" in copy("bot", FOLDER, "--keep")
    assert before.items() < tree(".").items() and Path(FOLDER, "bot.py").exists()


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["bots", FOLDER], "There is no snippet 'bots'. There are: bot, fix,"),
        (["../docs/help.md", FOLDER], "There is no snippet"),
        (["bot"], "Name a folder too"),
        (["bot", ""], "Name a folder too"),
        (["bot", "pyproject.toml"], "pyproject.toml is a file"),
        (["bot", "pyproject.toml/memory"], "pyproject.toml is a file"),
        (["bot", "shop/chat-memory"], "cannot import a folder called 'chat-memory'"),
        (["bot", "src/my shop/memory"], "cannot import a folder called 'my shop'"),
        (["bot", "shop/async"], "cannot import a folder called 'async'"),
        (["bot", "."], "is not a package. Name a folder in it"),
        (["bot", "src"], "is not a package. Name a folder in it"),
        (["bot", "email"], "'email' is also the name of a library"),
        (["bot", "shop/views"], "would hide shop"),
        (["bot", "shop"], "would clash with store.py"),
    ],
)
def test_bad_input_gets_a_sentence_and_writes_nothing(small, copy, project, arguments, message):
    make("pyproject.toml", "shop/views.py", "shop/store/__init__.py")
    before = sorted(project.rglob("*"))
    assert message in copy(*arguments, code=2)
    assert sorted(project.rglob("*")) == before


def test_a_write_that_fails_leaves_no_file(small, copy, monkeypatch):
    real_open = Path.open

    def refuse(file, mode="r", *args, **kwargs):  # Permissions would not stop root.
        if file.name == "store.py" and "r" not in mode:
            raise PermissionError(13, "Permission denied", str(file))
        return real_open(file, mode, *args, **kwargs)

    monkeypatch.setattr(Path, "open", refuse)
    assert f"Cannot copy to {FOLDER}: [Errno 13] Permission denied" in copy("bot", FOLDER, code=2)
    assert tree(".") == {}


def test_the_list_has_every_snippet_once_and_the_entry_points_first(copy):
    listed = re.findall(r"(?m)^  (\w+) +(.*)", copy())
    first = " ".join(ENTRY_POINTS.values()).split()
    assert [name for name, _ in listed] == first + sorted(set(NAMES) - set(first))
    for name, summary in listed:
        source = (content.SOURCE / "snippets" / f"{name}.py").read_text("utf-8")
        assert source.partition("\n")[0].endswith(f'"""{summary}')


def test_the_command_needs_only_the_standard_library(project):
    settings = os.environ | {"PYTHONPATH": str(content.SOURCE)}
    python("-S", "-m", "labsupport", "copy", "agent", FOLDER, cwd=project, env=settings)
    assert Path(FOLDER, "agent.py").exists()


@pytest.mark.parametrize(
    "file, cwd, folder",
    [
        ("shop/app.py", "shop", "."),
        ("shop/tests/test_app.py", "shop/tests", ".."),
        ("shop/langgraph.json", ".", "shop"),
        ("shop/manage.py", ".", "shop"),
    ],
)
def test_a_projects_root_is_never_made_a_package(
    small, copy, project, monkeypatch, file, cwd, folder
):
    make(file, ".git/HEAD")  # one repository may hold several projects
    before = tree(project)
    monkeypatch.chdir(cwd)
    assert "is not a package. Name a folder in it" in copy("bot", folder, code=2)
    assert tree(project) == before


@pytest.mark.parametrize("cwd, folder", [(".", FOLDER), (".", "empty"), ("empty", ".")])
def test_every_file_that_is_written_is_listed(small, copy, project, monkeypatch, cwd, folder):
    Path("empty").mkdir()
    monkeypatch.chdir(cwd)
    listed = copy("bot", folder).splitlines()[0].partition(": ")[2].split(", ")
    assert {Path(folder, name).resolve().as_posix() for name in listed} == set(tree(project))
