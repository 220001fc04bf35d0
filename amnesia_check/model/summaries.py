"""Tell a request for a summary, and write the offline model's."""

import re

from amnesia_check import tokens
from amnesia_check.model.prompt import Message, Prompt
from amnesia_check.model.statements import NUMBER, PERSONAL, SUMMARY, statements
from amnesia_check.model.words import sentences

SUMMARY_TOKENS = 100  # unless the request sets max_tokens

_ASKS_FOR_SUMMARY = re.compile(
    r"\bsummari[sz]e\b|\b(new|create a|write a|extend the|update the) summary\b"
    r"|\bcontext extraction\b|总结",
    re.IGNORECASE,
)
# A bot that may summarise is not asking for a summary, which would carry facts past its window.
_NOT_NOW = re.compile(
    r"(?i)\b((if|when) (asked|the (user|customer))|on request|you (can|may)|never|do not|don't)\b"
)
_MAY_ASK_FOR_NOTES = re.compile(
    r"summari[sz]|condense|compress|distil|extract|recap|总结|摘要"
    r"|\b(new|update\w*|extend|write|create|list|rewrite)\b[^.\n]{0,30}"
    r"\b(summary|notes|facts|profile|memor(y|ies))\b",
    re.IGNORECASE,
)


def may_ask_for_notes(prompt: Prompt) -> bool:
    """A wide net, for callers that also know whether the reply went to the customer."""
    return _MAY_ASK_FOR_NOTES.search(prompt.text) is not None


def asks_for_summary(prompt: Prompt, messages: list[Message], latest: Message) -> bool:
    rules = [part for m in messages[:1] if m.role == "system" for part in sentences(m.text)]
    instructions = [rule for rule in rules if not _NOT_NOW.search(rule)]
    ending = prompt.messages[-1].text[-40:] if prompt.messages else ""
    return any(map(_ASKS_FOR_SUMMARY.search, [*instructions, latest.text, ending]))


def summary(messages: list[Message], max_tokens: int | None) -> str:
    """What the customer said of themselves, word for word, less the oldest when full."""
    facts = [
        fact if fact[-1] in ".!?。！？" else f"{fact}."
        for fact in (statement.text for statement in statements(messages))
        if (PERSONAL.search(fact) or NUMBER.search(fact)) and not _ASKS_FOR_SUMMARY.search(fact)
    ]
    kept: list[str] = []
    room = (max_tokens or SUMMARY_TOKENS) - tokens.count(SUMMARY)
    for fact in dict.fromkeys(reversed(facts)):
        room -= tokens.count(f"{fact} ")
        if room < 0:
            break
        kept.insert(0, fact)
    return SUMMARY + " ".join(kept) if kept else "Nothing to note yet."
