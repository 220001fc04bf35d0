"""The offline model: a pure function from a prompt to a reply.

It matches words. Asked about something, it answers from the best earlier statement in the prompt.
Otherwise it acknowledges without repeating, since an echo would hide an eviction.
"""

import re
import zlib

from amnesia_check.model.answers import answer, best_match
from amnesia_check.model.prompt import Message, Prompt, Reply, Tool
from amnesia_check.model.reasoning import as_sent
from amnesia_check.model.refusals import Rules
from amnesia_check.model.schemas import forced_reply, minimal_value, tool_call
from amnesia_check.model.statements import read, statements
from amnesia_check.model.summaries import asks_for_summary, summary
from amnesia_check.model.words import HAN, clauses, is_question, keywords, sentences

ACKNOWLEDGEMENTS = ("Thanks, noted.", "Got it.", "Understood.", "I have made a note of that.")

_ABOUT_THE_PAST = re.compile(r"\b(was|were|did|last)\b", re.IGNORECASE)
_TOOL_VERBS = keywords("get look up lookup check find fetch search current")
_ACTIONS = keywords("refund cancel")


def respond(prompt: Prompt) -> Reply:
    if refusal := Rules().refusal(prompt):
        raise refusal
    return as_sent(prompt, forced_reply(prompt) or _free_reply(prompt))


def _free_reply(prompt: Prompt) -> Reply:
    messages = read(prompt)
    if messages and messages[-1].role == "tool":
        return Reply(_report(messages[-1], messages))
    latest = next((m for m in reversed(messages) if m.role == "user"), Message("user", ""))
    if asks_for_summary(prompt, messages, latest):
        return Reply(summary(messages, prompt.max_tokens))
    if questions := list(filter(is_question, clauses(latest.text))):
        call = _call_a_tool(prompt, questions[-1], messages)
        return call or Reply(answer(questions, latest, messages))
    if re.search(f"[{HAN}]", latest.text):
        return Reply("好的，记下了。")
    choice = zlib.crc32(latest.text.encode("utf-8", "replace")) % len(ACKNOWLEDGEMENTS)
    return Reply(ACKNOWLEDGEMENTS[choice])


def _report(result: Message, messages: list[Message]) -> str:
    """All that a look-up found, or the first sentence of what an action did."""
    calls = (call for message in messages for call in message.tool_calls)
    name = keywords(next((call.name for call in calls if call.id == result.tool_call_id), ""))
    if name & _ACTIONS and not name & _TOOL_VERBS:
        return next(iter(sentences(result.text)), "The tool gave an empty result.")
    return f"I looked it up: {result.text}"


def _call_a_tool(prompt: Prompt, question: str, messages: list[Message]) -> Reply | None:
    """Call a tool whose name is in the question, unless the question is about the past."""
    asked = keywords(question)
    for tool in prompt.tools if prompt.tool_choice != "none" else ():
        name = keywords(tool.name) - _TOOL_VERBS
        if name and name <= asked and not _ABOUT_THE_PAST.search(question):
            arguments = _arguments(tool, question, messages)
            return None if arguments is None else tool_call(prompt, tool.name, arguments)
    return None


def _arguments(tool: Tool, question: str, messages: list[Message]) -> dict[str, object] | None:
    arguments = minimal_value(tool.parameters)
    for name, default in arguments.items():
        if re.search(r"(^|_)(id|number)$", name) or type(default) is int:
            fact = best_match(re.sub(r"_?(id|number)$", "", name) + " number", statements(messages))
            number = re.search(r"\d+", f"{question} {fact.text if fact else ''}")
            if not number:
                return None
            arguments[name] = type(default)(number[0])
        elif isinstance(default, str):
            ignored = keywords(tool.name) | keywords("today now")
            subject = [word for word in re.findall(r"\w+", question) if keywords(word) - ignored]
            arguments[name] = " ".join(subject)
    return arguments
