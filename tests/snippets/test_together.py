"""All the parts in one agent, and the two lines on a deepagents agent."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from uuid import uuid4

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI
from langgraph.types import Command

import one_turn
import stock_saver
import strict_model
from agent_memory import memory
from amnesia_check.model import Endpoint, Reply, ToolCall
from apart import GEMINI, installed_apart
from handoff import specialist_tool

ANA, BUDGET = {"configurable": {"thread_id": "ana"}}, 1500
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


def respond(prompt):
    if not prompt.tools:  # a summary, which keeps the order number only if it was sent that
        return Reply("The order is 4417." if "4417" in prompt.text else "Nothing of note.")
    strict_model.refuse_text_after_a_result(prompt)
    reply = strict_model.respond(prompt)
    if prompt.messages[-1].text == "Use returns":
        return Reply("", (ToolCall(uuid4().hex, "returns", '{"request": "Which order?"}'),))
    return reply


@pytest.mark.parametrize("store", ["sqlite", "pgbouncer"])
def test_200_turns_with_dead_tools_approvals_handoffs_summaries_and_retries(
    store, model, request, monkeypatch
):
    if store == "pgbouncer":
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("pgbouncer"))
    runs = Counter()

    def refund() -> str:
        """Pay back."""
        runs["refund"] += 1
        return "Refunded."

    def parcel() -> str:
        """Send a parcel."""
        runs["parcel"] += 1
        raise TimeoutError("The courier gives no answer.")

    def say(text, number):
        return agent.invoke({"messages": [HumanMessage(text, id=str(number))]}, ANA)

    with Endpoint(respond) as strict:
        llm = ChatOpenAI(base_url=strict.url)
        specialist = create_agent(llm, [parcel], middleware=memory(llm, BUDGET))
        tools = [refund, parcel, specialist_tool(specialist, "returns", "Ask about returns.")]
        middleware = [*memory(llm, BUDGET), HumanInTheLoopMiddleware({"refund": True})]
        agent = create_agent(llm, tools, middleware=middleware, checkpointer=stock_saver.saver())
        agent = one_turn.wrap(agent, keep_checkpoints=store == "pgbouncer")

        special = {3: "Use parcel", 4: "Use returns", 9: "Use refund", 15: "Use parcel"}
        said = ["My order is 4417."]
        said += [special.get(n % 20, f"Turn {n} is about the blue kettle.") for n in range(1, 200)]
        for number, text in enumerate(said):
            if text == "Use parcel":
                with pytest.raises(TimeoutError):
                    say(text, number)
                if number % 20 == 3:  # this customer does not retry
                    continue
            elif text == "Use refund":
                assert say(text, number)["__interrupt__"]
                agent.batch([APPROVE] * 2, ANA)
            assert say(text, number)["messages"][-1].text == f"Reply to {text}"
            if number % 20 == 19:
                calls = len(strict.prompts)
                assert say(said[0], 0)["messages"][-1].text == f"Reply to {said[0]}"
                assert len(strict.prompts) == calls

    stored = agent.get_state(ANA).values["messages"]
    assert [message.text for message in stored if message.type == "human"] == said
    assert runs == {"refund": 10, "parcel": 20}
    answers = [prompt for prompt in strict.prompts if prompt.tools]
    assert sum(prompt.messages[-1].text.startswith("The supervisor") for prompt in answers) == 10
    assert all("4417" in prompt.text and prompt.tokens <= BUDGET for prompt in answers)
    assert said[0] not in answers[-1].text and len(answers) < len(strict.prompts)


TWO_LINES = """
import sqlite3, one_turn
from agent_memory import memory
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver

def track_parcel(order: str) -> str:
    "Find a parcel."
    raise TimeoutError

model, saver = ChatOpenAI(), SqliteSaver(sqlite3.connect("bot.db", check_same_thread=False))
agent = create_agent(model, [track_parcel], middleware=[*memory(model)], checkpointer=saver)
agent = one_turn.wrap(agent)
"""


def test_the_checker_passes_a_stock_agent_with_the_two_lines(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(one_turn.__file__).parent))
    (tmp_path / "bot.py").write_text(TWO_LINES)
    options = ["--tool", "track_parcel", "--context-tokens", "16000", "--timeout", "180", "--json"]
    command = [sys.executable, "-m", "labsupport", "diagnose", "bot.py", *options]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    checks = json.loads(run.stdout)["checks"]
    others = {check["name"]: check["status"] for check in checks if check["status"] != "pass"}
    # Its tool always raises, so there is no effect to count.
    assert others == {"users": "skip", "effects": "unknown", "forget": "skip"}, checks


DEEP = """
import sqlite3, one_turn, strict_model
from agent_memory import memory
from deepagents import create_deep_agent
from amnesia_check.model import Endpoint
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

paid, ana = [], {"configurable": {"thread_id": "ana"}}
def refund() -> str:
    "Pay back."
    paid.append(40)
    raise TimeoutError
def ask(text):
    return {"messages": [HumanMessage(text, id=text)]}

with Endpoint(strict_model.respond) as strict:
    model = ChatOpenAI(base_url=strict.url)
    saver = SqliteSaver(sqlite3.connect("deep.db", check_same_thread=False))
    agent = create_deep_agent(
        model, [refund], middleware=memory(model), interrupt_on={"refund": True}, checkpointer=saver
    )
    agent = one_turn.wrap(agent)
    agent.batch([ask(text) for text in "aabbcc"], ana)
    for then in (Command(resume=True), ask("d")):
        agent.invoke({"messages": ["Use refund"]}, ana)
        try:
            agent.invoke(Command(resume=True), ana)
        except TimeoutError:
            agent.invoke(then, ana)
    texts = [message.text for message in agent.get_state(ana).values["messages"] if message.text]
assert sorted(texts[:6:2]) == [*"abc"] and paid == [40, 40], (texts, paid)
dead = ["Use refund", one_turn.NO_RESULT]
assert texts[6:] == [*dead, "Reply to Use refund", *dead, "d", "Reply to d"], texts
"""


@pytest.mark.installs
def test_a_deepagents_agent(model, request, tmp_path):
    deep = installed_apart(request, "deepagents==0.7.32", "wcmatch==13.0", "bracex==3.2.4")
    path = [*sys.path, str(deep), str(installed_apart(request, *GEMINI))]
    script = f"import sys; sys.path[:] = {path!r}\n{DEEP}"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
