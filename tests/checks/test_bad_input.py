import psutil
import pytest

from labsupport import LabError, diagnose

REMEMBERS = "def chat(s, text): return answer(memory[s], text)"
NO_VERDICT = {
    "def chat(:": r"Cannot load bot.py: SyntaxError.*\n.*line 2",
    "import nowhere": "Cannot load .*No module named 'nowhere'",
    "import sys; sys.exit(4)": "Cannot load .*SystemExit: 4",
    "import os; print('no key'); os._exit(4)": "exited with code 4",
    "chat = 3": "takes no session id",
    "def talk(): pass": "no function chat",
    "def chat(text): pass": "first turn: TypeError",
    "def chat(s, t): return 1 / 0": r"first turn: ZeroDivisionError.*\n.*line 2",
    "def chat(s, t): return input()": "no standard input",
    "def chat(s, t): return 'I remember everything.'": "never called the lab's model",
    "def chat(s, t): return os._exit(5) if memory[s] else answer(memory[s], t)": "code 5",
}


@pytest.mark.parametrize("source", NO_VERDICT)
def test_a_bot_that_cannot_be_judged_gets_a_message(write_bot, source):
    bot = write_bot(source)
    with pytest.raises(LabError, match=NO_VERDICT[source]) as error:
        diagnose(bot, only=["recall"])
    assert "labsupport" not in str(error.value)
    assert sorted(file.name for file in bot.parent.iterdir()) == ["bot.py", "kit.py"]


@pytest.mark.parametrize(
    "source",
    [
        "import time; time.sleep(600)",
        "def chat(s, t):\n    while True: print('x' * 1000)",
        "import asyncio\nasync def chat(s, t): await asyncio.Event().wait()",
    ],
)
def test_a_hang_is_stopped_and_leaves_no_process(write_bot, source):
    before = set(psutil.Process().children())
    with pytest.raises(LabError, match="Timeout: .* 1 s"):
        diagnose(write_bot(source), timeout=1)
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": ["recal"]}, "no check 'recal'"),
        ({"only": ["recall"], "skip": ["recall"]}, "no check to run"),
        ({"turns": 0}, "--turns"),
        ({"timeout": float("nan")}, "--timeout"),
        ({"python": "no-such-python"}, "--python"),
        ({"cwd": "no-such-folder"}, "--cwd"),
        ({"allow": ["localhost"]}, "HOST:PORT"),
        ({"redis_url": "redis://:secret@localhost:port"}, "^--redis-url takes a URL: [A-Z:/]+.$"),
    ],
)
def test_a_bad_option_is_named(write_bot, options, message):
    with pytest.raises(LabError, match=message):
        diagnose(write_bot(REMEMBERS), **options)


def test_what_is_no_bot_is_named(tmp_path):
    for given, message in [
        (tmp_path / "gone.py", "No such file"),
        ("gone.py:agent", "No such file: gone.py"),
        (tmp_path, "is a folder"),
        ("bot.ipynb", "is a notebook"),
        ("no.such_module:chat", "No module named 'no'"),
        (print, "give its file"),
    ]:
        with pytest.raises(LabError, match=message):
            diagnose(given, only=["recall"])


@pytest.mark.parametrize("name", ["my bots/the bot é.py", "json.py", "redis.py", "bot"])
def test_any_file_name_works_with_a_byte_order_mark_and_crlf(write_bot, name):
    bot = write_bot(f"import json\nassert json.loads\n{REMEMBERS}\n", name)
    bot.write_bytes(b"\xef\xbb\xbf" + bot.read_bytes().replace(b"\n", b"\r\n"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(write_bot("", "unused.py").parent)
        assert diagnose(bot, only=["recall"]).passed


@pytest.mark.parametrize("given", ["shop.bot:chat", "shop/bot.py"])
def test_a_bot_in_a_package_imports_its_neighbours(write_bot, monkeypatch, given):
    write_bot("", "shop/__init__.py")
    write_bot(REMEMBERS, "shop/logic.py")
    monkeypatch.chdir(write_bot("from .logic import chat", "shop/bot.py").parents[1])
    assert diagnose(given, only=["recall"]).passed


def test_a_neighbour_comes_before_a_library_of_its_name(write_bot):
    write_bot(REMEMBERS, "profile.py")
    assert diagnose(write_bot("from profile import chat"), only=["recall"]).passed


@pytest.mark.parametrize("folder", [".", "src", "src/shop"])
def test_a_file_in_a_package_is_imported_as_part_of_it(write_bot, monkeypatch, folder):
    root = write_bot("", "src/unused.py").parents[1]
    write_bot("", "src/shop/__init__.py")
    write_bot(REMEMBERS, "src/shop/logic.py")
    monkeypatch.setenv("PYTHONPATH", str(root))  # for kit.py
    monkeypatch.chdir(root / folder)
    assert diagnose(write_bot("from shop.logic import chat", "src/shop/a.py"), only="recall").passed
    with pytest.raises(LabError, match=r"imported as shop\.b.*No module named 'logic'"):
        diagnose(write_bot("from logic import chat", "src/shop/b.py"), only="recall")
    write_bot("raise KeyError('SHOP_URL')", "src/shop/__init__.py")
    with pytest.raises(LabError, match="KeyError: 'SHOP_URL'"):
        diagnose(write_bot(REMEMBERS, "src/shop/c.py"), only="recall")
