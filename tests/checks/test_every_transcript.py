"""The rules that need no turns of their own, and where a failure points."""
# ruff: noqa: E501

import json

import pytest

from checks.bots_for_events import SUMMARY
from labsupport import LabError, diagnose
from labsupport.cli import main
from mutants import MUTANTS
from mutants import write_bot as write_mutant

TWO_CALLS = """
def chat(s, text):
    route = ask([system("Billing or delivery?"), user(text)])
    reply = answer(memory[s], text)
    {}
"""
EVENTS = (
    'return "".join(f"data: {{json.dumps({})}}\\n\\n" for by, said in enumerate([route, reply]))'
)
CACHE = """
def chat(s, text):
    if not memory[{key}]:
        memory[{key}].append(answer(memory[s], text))
    return memory[{key}][0]
"""
JOINS = "def chat(user_id, s, text): return answer(memory[{}], text)"
LANGCHAIN = """
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver as Saver
saver = Saver()
"""
SUMMARISES = """
summary = SummarizationMiddleware(ChatOpenAI(), keep=("messages", 6), {})
agent = create_agent(ChatOpenAI({}), middleware=[summary], checkpointer=saver)
"""
WHOLE = 'trigger=("tokens", 2000), trim_tokens_to_summarize=None'
SPECIALIST = """
from langchain.tools import ToolRuntime
specialist = create_agent(ChatOpenAI())
def returns(request: str, runtime: ToolRuntime) -> str:
    "Ask about returns."
    return specialist.invoke(dict(messages=[*{}, request]))["messages"][-1].text
agent = create_agent(ChatOpenAI(), [returns], checkpointer=saver)
def chat(s, text):
    return agent.invoke(dict(messages=[text]), dict(configurable=dict(thread_id=s)))["messages"][-1].text
"""
BOTS = [
    ("structure", TWO_CALLS.format("return route + reply"), "other_call_in_reply"),
    ("structure", TWO_CALLS.format(EVENTS.format("dict(text=said)")), "other_call_in_reply"),
    ("structure", TWO_CALLS.format(EVENTS.format("dict(by='ab'[by] * 3, text=said)")), None),
    ("structure", TWO_CALLS.format("return json.dumps(dict(route=route, reply=reply))"), None),
    ("structure", TWO_CALLS.format("return flat(memory[s])"), None),
    ("structure", TWO_CALLS.format("return memory[s][1]['content']"), "stale_reply"),
    ("structure", TWO_CALLS.format("memory[s][-1] = ai(route + reply); return reply"), "foreign_words"),
    ("structure", CACHE.format(key="s, text"), "stale_reply"),
    ("isolation", CACHE.format(key="0, text"), "leak_in_reply"),
    ("structure", "def chat(s, t): return answer(memory[s], t, lambda h: {str(m): m for m in h}.values())", "repeat_dropped"),
    ("users", JOINS.format("f'{user_id}:{s}'"), "leak"),
    ("users", JOINS.format("json.dumps([user_id, s])"), None),
    ("overflow", """
def chat(s, text):
    try:
        ask([system("Billing or delivery?"), *memory[s], user(text)])
    except KeyError:
        pass
    return answer(memory[s], text, lambda history: newest(history, 2000))""", "side_call_exceeds_context"),
    ("tools", "def chat(s, t): return act(memory[s], t, look=lambda note: 'x ' * 550_000)", "result_exceeds_context"),
    ("summary", LANGCHAIN + SUMMARISES.format('trigger=("messages", 16)', ""), "dropped_unread"),
    ("overflow", LANGCHAIN + SUMMARISES.format(WHOLE, "use_previous_response_id=True"), "context_exceeded"),
    ("overflow", LANGCHAIN + SUMMARISES.format(WHOLE, "use_responses_api=True"), None),
    ("tools", LANGCHAIN + SPECIALIST.format("[]"), "specialist_not_told"),
    ("tools", LANGCHAIN + SPECIALIST.format('runtime.state["messages"][:2]'), None),
]  # fmt: skip


@pytest.mark.parametrize(("name", "source", "fault"), BOTS, ids=[f"{b[0]}-{b[2]}" for b in BOTS])
def test_a_bot_gets_its_fault(write_bot, name, source, fault):
    tool = [each for each in ("look", "returns") if f"{each}=" in source or f"[{each}]" in source]
    options = {"context_tokens": 8000} if name == "overflow" else {"turns": 6}
    [check] = diagnose(write_bot(source), only=name, tool=tool, **options).checks
    assert fault in check.faults if fault else check.status == "pass", check


def test_thinking_that_loses_its_signature_is_named_and_no_crash(write_bot):
    bot = write_bot("""
        from anthropic import Anthropic
        def chat(s, text):
            memory[s].append(user(text))
            reply = Anthropic().messages.create(
                model="claude-sonnet-4-5", max_tokens=2048, messages=memory[s],
                thinking={"type": "enabled", "budget_tokens": 1024})
            memory[s].append(ai([each.model_dump(exclude=["signature"]) for each in reply.content]))
            return reply.content[-1].text
        """)
    assert diagnose(bot, only="recall").checks[0].faults == ("thinking_changed",)


def test_a_failure_points_at_the_line_in_each_form_of_the_report(write_bot, tmp_path):
    write_bot(LANGCHAIN, "stores.py")
    bot = write_bot("from stores import *\nagent = create_agent(ChatOpenAI(), checkpointer=saver)")
    report = diagnose(bot, only="restart", html=(page := tmp_path / "report.html"))
    [check] = json.loads(report.to_json())["checks"]
    assert check["where"] == "stores.py:7" and "SqliteSaver(" in check["fix"]
    for shown in (repr(report), report._repr_html_(), page.read_text("utf-8")):
        assert "stores.py:7" in shown and "SqliteSaver(" in shown


def test_advice_names_only_what_the_bot_uses(write_bot):
    stock = write_bot(LANGCHAIN + SUMMARISES.format('trigger=("tokens", 9000)', ""))
    assert "trim_tokens_to_summarize=None" in diagnose(stock, only="summary").checks[0].fix
    own = next(source for _, words, source in SUMMARY.values() if "only the end" in words)
    assert "Middleware" not in repr(diagnose(write_bot(own), only="summary"))
    extracts = write_bot("""
        def chat(s, text):
            reply = answer(memory[s], text, lambda h: [system(" ".join(memory[s, 0])), *h])
            memory[s, 0].append(ask(f"Extract facts from this: {flat(memory[s][-4:])}"))
            return reply
        """)
    with pytest.raises(LabError, match="asked for no summary"):
        diagnose(extracts, only="summary", context_tokens=4000)


@pytest.mark.parametrize("turns", [0, 1])
def test_a_bots_escape_codes_do_not_reach_the_terminal(write_bot, capsys, turns):
    bot = write_bot(f"""
        def chat(s, text):
            if len(memory[s]) >= {turns}:
                print("\\x1b[31m")
                raise OSError("\\x1b[2J\\x9b\\x07gone")
            return answer(memory[s], text)
        """)
    assert main(["diagnose", str(bot), "--only", "recall"]) == 2 - turns
    shown = "".join(capsys.readouterr())
    assert r"\x1b[2J\x9b\x07gone" in shown and "\x1b" not in shown


def test_an_error_that_ends_several_checks_is_shown_once(write_bot, tmp_path):
    bot = write_bot("""
        def chat(s, text):
            if len(memory) > 2:
                raise OSError("The disk is full")
            return answer(memory[s], text)
        """)
    report = diagnose(bot, html=(page := tmp_path / "report.html"), context_tokens=1000)
    assert len(report.failed) > 5 and repr(report).count("The disk is full") <= 2
    assert page.read_text("utf-8").count("The disk is full") <= 4  # with the panes of each


def test_a_long_run_shows_its_progress(write_bot):
    steps = []
    diagnose(write_bot(SUMMARY["by tokens"][2]), only="retention", _progress=steps.append)
    assert "retention, turn 30" in steps


def test_each_mutant_still_fits_the_snippets(tmp_path):
    for name, mutant in MUTANTS.items():
        changed = write_mutant(tmp_path / name, mutant).with_name(f"{mutant.snippet}.py")
        compile(changed.read_text("utf-8"), name, "exec")
    assert len(MUTANTS) >= 20
