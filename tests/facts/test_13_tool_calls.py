"""What lesson 13 says about the libraries and its switches, where no cell shows it."""

from dataclasses import replace

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import MessagesState, StateGraph

from amnesia_check.model.refusals import Rules
from lint_bot_cells import bot_cells
from refresh_notebooks import NOTEBOOKS

CELLS = bot_cells(NOTEBOOKS / "13_a_tool_call_with_no_result.ipynb")


@pytest.fixture
def bot(make_bot, tmp_path):
    (tmp_path / "broken.py").write_text(CELLS["broken"], encoding="utf-8")
    return lambda source: replace(make_bot(source), rules=Rules(paired_tools=True))


@pytest.mark.parametrize(
    ("place", "ends_with", "is_refused"),
    [
        ("before the call", "Can you refund order 4417?", False),
        ("in the tool", "(calls refund)", True),
        ("after the result", "Order 4417 is refunded.", False),
    ],
)
def test_only_a_kill_in_the_tool_ends_the_thread(bot, place, ends_with, is_refused):
    with bot(CELLS["switchable"]).run(show=False, DIES=place, BY="a kill") as chat:
        chat.say("Can you refund order 4417?", may_fail=True)
        assert "exited" in chat.turns[0].error
        assert chat.stored()[-1] == ends_with
        chat.say("Hello.", may_fail=True)
    assert bool(chat.turns[-1].answer.refusal) == is_refused


def test_the_fix_revives_a_thread_that_broke_before_it_was_deployed(bot):
    with bot(CELLS["broken"]).run(show=False) as chat:
        for text in ("Can you refund order 4417?", "Hello.", "Hello?"):
            assert chat.say(text, may_fail=True) is None
        bot(CELLS["fixed"])
        chat.restart()
        assert chat.say("Hello again.")
    assert "4417" in chat.prompt


def test_invalid_arguments_become_a_result_by_default(model):
    def refund(order_id: int) -> str:
        """Refund an order."""
        raise TimeoutError

    call = AIMessage("", tool_calls=[{"name": "refund", "args": {"order_id": "x"}, "id": "1"}])
    tools = create_agent(ChatOpenAI(), [refund]).nodes["tools"].bound
    alone = StateGraph(MessagesState).add_node(tools).set_entry_point("tools").compile()
    assert alone.invoke({"messages": [call]})["messages"][-1].status == "error"
