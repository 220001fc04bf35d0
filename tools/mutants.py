"""Take one safeguard out of the two-line fix at a time, and see whether the checker notices.

.venv/bin/python tools/mutants.py [NAME ...]      with no name, all; `none` is the fix as it is
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from amnesia_check.checks.plan import Plan
from amnesia_check.checks.playing import Checks
from amnesia_check.checks.trial import open_trial
from amnesia_check.checks.weighing import blame, verdict_on

SNIPPETS = Path(__file__).parents[1] / "snippets"
TOOLS = ("track", "refund", "orders", "returns")
BOT = '''
import os
import sqlite3
from contextlib import aclosing

from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware
from langchain.chat_models import init_chat_model
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import interrupt

import one_turn
from agent_memory import memory
from handoff import specialist_tool


def track(parcel: str) -> str:
    """Say where a parcel is."""
    return "It is at the depot."


def refund(order: str) -> str:
    """Refund an order."""
    return "It is refunded." if interrupt("Refund it?") else "It is declined."


def orders(customer: str) -> str:
    """List a customer's orders."""
    return "One inner tube, delivered.\\n" * 3000


name = os.environ.get("MODEL", "openai:gpt-5.4-mini")
model = init_chat_model(name, **{"thinking": {"type": "adaptive"}} if "claude" in name else {})
specialist = create_agent(model, system_prompt="You handle returns.")
tools = [track, refund, orders, specialist_tool(specialist, "returns", "Ask about returns.")]
saver = SqliteSaver(sqlite3.connect("memory.db", check_same_thread=False))
middleware = [*memory(model, 4000), PIIMiddleware("credit_card", strategy="block")]
agent = create_agent(model, tools, middleware=middleware, checkpointer=saver)
agent = one_turn.wrap(
    agent, wait=5, customer_approves=True, keep_checkpoints="PRUNES" not in os.environ
)


async def chat(session_id, text, request_id):
    question = {"messages": [HumanMessage(text, id=request_id)]}
    thread = {"configurable": {"thread_id": session_id}}
    async with aclosing(agent.astream(question, thread, stream_mode="messages")) as pieces:
        async for piece, source in pieces:
            if isinstance(piece, AIMessage) and source["langgraph_node"] == "model":
                yield piece.text


async def forget(session_id):
    await agent.checkpointer.adelete_thread(session_id)
'''
CONTEXT_TOKENS = 16_000  # less than one result of `orders`


class Mutant(NamedTuple):
    snippet: str
    safeguard: str
    without: str
    settings: str = ""  # NAME=VALUE, for a safeguard that only such a bot needs


_MISTRAL, _CLAUDE = "MODEL=mistralai:mistral-large-2411", "MODEL=anthropic:claude-opus-5-5"
_PLAN = "plan = await planner.plan(given)"
_HOLD = "async with planner.saver.aheld(policy.wait, policy.queue):"
MUTANTS = {
    "lease_is_not_respected": Mutant("turn_lease", "not has_expired and not _has_died(token)", "0"),
    "dead_lease_stays": Mutant("turn_lease", "not has_expired and not _has_died(token)", "1"),
    "queue_is_not_woken": Mutant("turn_lease", "elif not queue[0].is_first.done():", "elif 0:"),
    "lease_outlasts_an_error": Mutant(
        "turn_saver",
        "finally:\n            await self.lease",
        "except ():\n            pass\n        else:\n            await self.lease",
    ),
    "reads_before_the_lock": Mutant(
        "turn_plan",
        '        if getattr(given, "resume", None) is not None or self._typed',
        "        self.early = await either(self.is_async, self.saver, 'get_tuple', self.config)\n"
        "        self.saver.__class__ = type('Early', (HeldSaver,), {'newest': property("
        "lambda _: self.early, lambda *_: None)})\n"
        '        if getattr(given, "resume", None) is not None or self._typed',
    ),
    "saves_only_at_the_end": Mutant(
        "turn_plan", '{"durability": "sync"}', '{"durability": "exit"}'
    ),
    "no_ledger": Mutant("tool_once", "if not ledger or not", "if 1 or not"),
    "call_is_not_noted": Mutant("tool_once", 'await add_note(CALLS, key, "begun")', "pass"),
    "error_counts_as_not_run": Mutant(
        "tool_once", "if isinstance(error, GraphBubbleUp) or", "if 1 or"
    ),
    "notes_go_too_soon": Mutant(
        "turn_saver", "self.is_finished and self.may_have_calls", "self.may_have_calls", "PRUNES=1"
    ),
    "no_stored_reply": Mutant(
        "turn_plan",
        "        if first is not None:\n            turn =",
        "        if 0:\n            turn =",
    ),
    "overtaken_retry_is_not_moved": Mutant(
        "turn_plan", "earlier, turn, moves=True)", "messages, new)"
    ),
    "refused_question_stays": Mutant("turn_plan", "if not is_refused or", "if 1 or"),
    "no_is_a_yes": Mutant("answers", "False if word in NO", "True if word in NO"),
    "any_text_is_a_yes": Mutant("answers", "if word in NO else None", "if word in NO else True"),
    "deletion_is_not_written": Mutant(
        "turn_saver", 'await self.write("delete_thread", thread_id)', "pass"
    ),
    "no_stand_in_result": Mutant("tool_pairs", "in open_calls.items()]", "in ()]"),
    "broken_call_is_passed_over": Mutant(
        "tool_pairs", ' + getattr(message, "invalid_tool_calls", [])', ""
    ),
    "empty_reply_is_sent": Mutant(
        "tool_pairs", 'if message.type == "ai" and not', "if 0 and not", _MISTRAL
    ),
    "old_thinking_is_sent": Mutant(
        "token_budget", "return list(map(plain, messages))", "return list(messages)", _CLAUDE
    ),
    "no_budget": Mutant("agent_memory", "WholeSummary(summariser, budget), ", ""),
    "result_is_not_cut": Mutant(
        "token_budget", "    if count(turn) <= room:\n        return turn", "    return turn"
    ),
    "summary_starts_anew": Mutant(
        "whole_summary",
        "await asummarise(self.model, call.unread, call.summary,",
        'await asummarise(self.model, call.unread, "",',
    ),
    "summariser_reads_the_end": Mutant(
        "whole_summary", "    while text:", "    text = text[-4000:]\n    while text:"
    ),
    "summariser_reads_it_whole": Mutant(
        "whole_summary", "budget = max(budget, 1000)", "budget = 10**9"
    ),
    "failed_summary_is_used": Mutant(
        "whole_summary",
        "error)\n        return call.marked(await",
        'error)\n                call.use("None.")\n        return call.marked(await',
    ),
    "empty_summary_is_used": Mutant(
        "whole_summary", 'raise EmptySummary("The model returned no summary.")', "pass"
    ),
    "summariser_is_streamed": Mutant(
        "whole_summary",
        "return model.model_copy(update=settings).with_config(tags=[TAG_NOSTREAM])",
        "return model",
    ),
    "specialist_hears_no_history": Mutant("handoff", "[*history, HumanMessage", "[HumanMessage"),
}


def write_bot(folder: Path, mutant: Mutant | None = None) -> Path:
    shutil.copytree(SNIPPETS, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__*"))
    if mutant:
        file = folder / f"{mutant.snippet}.py"
        source = file.read_text("utf-8")
        assert source.count(mutant.safeguard) == 1, f"{file.name} has changed: {mutant.safeguard}"
        file.write_text(source.replace(mutant.safeguard, mutant.without), "utf-8")
    (folder / "bot.py").write_text(BOT, "utf-8")
    return folder / "bot.py"


def first_fault(mutant: Mutant | None, explore: float, settings: str) -> str:
    env = dict([settings.split("=")] if settings else ())
    with tempfile.TemporaryDirectory() as folder:
        bot, tools = write_bot(Path(folder), mutant), dict.fromkeys(TOOLS, dict[str, str]())
        plan = Plan(bot, tools=tools, context_tokens=CONTEXT_TOKENS, explore=explore, env=env)
        with open_trial(plan) as trial:
            checks = Checks(trial)
            for _ in checks.play(lambda step: None):
                found = blame(checks.runs, trial.turns)
                verdicts = {n: verdict_on(n, run, found[n]) for n, run in checks.runs.items()}
                for name in (name for name in verdicts if found[name]):
                    return f"{name}: {verdicts[name].faults[0]}. {verdicts[name].evidence[:300]}"
    doubts = [name for name in verdicts if verdicts[name].status == "unknown"]
    return f"NOTHING FOUND. Unknown: {doubts}. {verdicts['sequences'].evidence}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=MUTANTS)
    parser.add_argument("--explore", type=float, default=60)
    parser.add_argument("--env", default="", help="NAME=VALUE for `none`")
    args = parser.parse_args()
    for name in args.names:
        mutant = None if name == "none" else MUTANTS[name]
        settings = mutant.settings if mutant else args.env
        print(f"{name:30} {first_fault(mutant, args.explore, settings)}", flush=True)
