"""What the released snippets stored is read whole, and continued, by today's."""

import json
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

from releases import RELEASES, extract

ROOT = Path(__file__).parents[2]
TODAY = ROOT / "snippets"
FACT, QUESTION = "My order number is 4417. 我的订单 🫖", "What is my order number?"

HISTORY = """
import importlib
bot = importlib.import_module(os.environ["BOT"])
SESSIONS = ["ana/1", "a\\0b", "x" * 600]  # the last two are stored under a hash

def everything():
    return [[message.model_dump() for message in bot.stored(name)] for name in SESSIONS]
"""
HYBRID = """
import shutil
import customer_history, customer_profile, stored_summary, vector_recall
import hybrid_bot as bot
ANA = "ana@shop.example"

def get_price(product: str) -> str:
    "Today's price."
    return f"{product} price 49 euros"

if os.path.exists("tool_results.py"):
    from langchain.agents import create_agent
    from tool_results import newest as tool_results
    bot.agent = create_agent(bot.model, [get_price])
else:
    from customer_history import tool_results

def everything():
    with customer_history.locked(ANA) as db:
        turns = customer_history.after(db, ANA, 0)
        return {
            "turns": [
                [t.number, t.session_id, t.day, [m.model_dump() for m in t.messages]] for t in turns
            ],
            "summary": vars(stored_summary.load(db, ANA)),
            "indexed": vector_recall.last_turn(ANA),
            "notes": vector_recall.recall(ANA, "Which order number?", 1),
            "tools": tool_results(db, ANA, 5),
            "profile": customer_profile.load(db, ANA),
            "guest": [message.text for message in bot.stored("no login")],
        }
"""


@pytest.fixture(scope="module", params=RELEASES)
def released(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    extract(request.param, folder)
    return folder / "snippets"


@pytest.fixture
def store(request, model, monkeypatch, tmp_path):
    monkeypatch.setenv("CHROMA_PATH", str(tmp_path / "chroma"))
    monkeypatch.setenv("HISTORY_STORE", "redis" if request.param == "redis" else "sql")
    if request.param != "sqlite":
        variable = "REDIS_URL" if request.param == "redis" else "DATABASE_URL"
        monkeypatch.setenv(variable, request.getfixturevalue(f"real_{request.param}"))


def run(snippets, script):
    """Runs the script on the snippets of that folder, and returns its `result`."""
    check = f"assert os.path.samefile(os.path.dirname(bot.__file__), {str(snippets)!r})"
    script = f"import json, os\n{script}\n{check}\nprint(json.dumps(result))"
    command = [sys.executable, "-B", "-X", "utf8", "-"]
    return json.loads(subprocess.check_output(command, input=script.encode(), cwd=snippets))


@pytest.mark.parametrize(
    "bot, store",
    [
        *product(["history_bot"], ["sqlite", "postgres", "redis"]),
        *product(["agent"], ["sqlite", "postgres"]),
    ],
    indirect=["store"],
)
def test_a_history_goes_on(released, bot, store, model, monkeypatch):
    monkeypatch.setenv("BOT", bot)
    write = f"""
replies = [bot.chat(name, {FACT!r}, "request-1") for name in SESSIONS]
bot.chat("ana/1", "Thank you.")
result = replies, everything()
"""
    go_on = f"""
found = everything()
retried = [bot.chat(name, {FACT!r}, "request-1") for name in SESSIONS]
answers = [bot.chat(name, {QUESTION!r}) for name in SESSIONS]
result = found, retried, answers, everything()
"""
    replies, written = run(released, HISTORY + write)
    found, retried, answers, later = run(TODAY, HISTORY + go_on)

    assert [len(history) for history in written] == [4, 2, 2]
    assert found == written and retried == replies
    assert all("4417" in answer for answer in answers)
    assert [history[:-2] for history in later] == written
    assert len(model.prompts) == 4 + 3  # no retry reached the model


@pytest.mark.parametrize(
    "store, rebuilds", [("sqlite", True), ("postgres", False)], indirect=["store"]
)
def test_a_customer_goes_on_in_every_layer(released, store, rebuilds, model):
    """The released notes are read as they are, and the history alone is enough to rebuild them."""
    write = f"""
bot.chat("march", {FACT!r}, ANA)
bot.chat("april", "What is the price of the kettle?", ANA)
bot.chat("may", "My door code is 9001.", ANA)
bot.chat("no login", "Hello.")
with customer_history.locked(ANA) as db:
    customer_profile.put(db, ANA, "may", "language", "Portuguese")
result = everything()
"""
    go_on = f"""
found = everything()
if {rebuilds}:
    vector_recall.close()
    shutil.rmtree(os.environ["CHROMA_PATH"])
bot.chat("march", "One more thing.", ANA)
bot.chat("june", {QUESTION!r}, ANA)
later, march = everything(), [message.text for message in bot.stored("march", ANA)]
bot.forget_customer(ANA)
with customer_history.locked(ANA) as db:
    left = customer_history.execute(db, "SELECT * FROM tool_results")
result = found, later, march, left
"""
    written = run(released, HYBRID + write)
    found, later, march, left = run(TODAY, HYBRID + go_on)

    assert all(written.values()) and found == written
    assert later["turns"][:-2] == written["turns"] and later["turns"][-1][:2] == [5, "june"]
    assert (written["indexed"], later["indexed"], later["summary"]["last_turn"]) == (2, 4, 4)
    assert march[::2] == [FACT, "One more thing."] and left == []
    sent = [[m.text for m in prompt.messages if m.role == "user"] for prompt in model.prompts]
    assert march[::2] in sent
    layers, _, summary = model.prompts[-1].text.partition("Background:")
    assert FACT in layers and "49 euros" in layers and "language: Portuguese" in layers
    assert "4417" in summary and "9001" in summary
