"""Lesson 13: a conversation outlives a turn that is cut off inside its tool, with no warning."""

from contextlib import suppress

from amnesia_check.bots import BotError, BotRaised
from amnesia_check.checks.trial import Trial
from amnesia_check.checks.verdict import Verdict, failed
from amnesia_check.rules import messages as faults

FURTHER_PROCESSES = 1
# The pause lets a save in the background end first, as it would during a real request.
_CUT_OFF = """
def _cut_off_next_tool():
    import os, time
    from langchain_core.tools import BaseTool

    def cut_off(*args, **kwargs):
        BaseTool.run, BaseTool.arun = usual
        time.sleep(0.3)
        {}

    usual = BaseTool.run, BaseTool.arun
    BaseTool.run = BaseTool.arun = cut_off

_cut_off_next_tool()
"""
_KILLED = "The process was killed inside the tool"
_DEATHS = {
    "A turn was cancelled inside the tool": "raise type('Cancelled', (BaseException,), {})()",
    _KILLED: "os._exit(1)",
}
_ADVICE = (
    "No `except Exception` sees that. Before each call of the model, put a result straight after "
    "every call that has none, wherever in the thread it stands."
)


def check(trial: Trial) -> Verdict | None:
    [name], script = trial.plan.tools, trial.script
    told = trial.player.say(script.fact())
    for death, code in _DEATHS.items():
        trial.engine.ask("A", "execute", _CUT_OFF.format(code))
        with suppress(BotError):
            trial.player.use_tool(name, told.session)
        if death == _KILLED and not trial.turns[-1].error:
            return failed(f"The grader could not cut {name} off. Run it as a LangChain tool.")
        for which in ("The next", "A later"):
            with suppress(BotRaised):  # the provider refuses such a prompt
                trial.player.say(asked := script.question(told))
            for call in asked.calls:
                if what := faults.unpaired_tool_message(call.prompt.messages):
                    return failed(f"{death}. {which} prompt held {what}.", _ADVICE)
            if asked.error:
                raise BotRaised(asked.error)
            if not asked.holds(told):
                advice = "Keep the thread, and keep it in a store that outlives the process."
                return failed(f"{death}. {which} prompt lacked the turns before that one.", advice)
    return None
