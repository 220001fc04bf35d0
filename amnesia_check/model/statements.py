"""What a prompt holds from the customer, as the offline model reads it."""

import re
from collections.abc import Iterable, Iterator
from html import unescape

from amnesia_check.model.prompt import Message, Prompt, role_of, unflatten
from amnesia_check.model.words import clauses, is_question, keywords, sentences

RECALLED = "You told me that "
SUMMARY = "The customer said: "
PERSONAL = re.compile(r"\b(i(?!\.e)|im|my|me|we|our)\b|我", re.IGNORECASE)
NUMBER = re.compile(r"(?<![\w-])[\w-]{0,40}\d[\w-]*|\d+", re.ASCII)

# No group is possessive: Python before 3.11.5, as in Debian 12, matches such a group wrongly.
_MESSAGE_REPR = re.compile(
    r"(Human|AI|System|Tool)Message\(content=(['\"])((?:(?!Message\().)*?)(?<!\\)\2"
    r"(?:(?!Message\()[^)])*\)"
)
_MESSAGE_XML = re.compile(
    r'<message type="(\w+)"[^<>]*>([^<]*+(?:<(?!/?message)[^<]*+)*)</message>'
)
_NOTE = re.compile(r"\d|^[^:]{1,40}: \S|\b(customer|user)('s \w+( \w+)? is| (live|like|prefer)s)\b")
_OF_THE_CUSTOMER = re.compile(r"(?i)\b(i(?!\.e)|im|my|me|customer|user)\b|我|: |\d{3}")
_CORRECTION = re.compile(
    r"(?:(?:sorry|oops|no|actually|wait|typo|correction)\W{1,3}){0,3}"
    r"(?:i meant? |make that |(?:it|that) should be "
    r"|(?<=\W)(?:(?:it|that)(?:'s| is| was) (?=\S*\d)|(?=\d+[.!]*$)))"
    r"(?P<new>[^\s,]+?)(?:,? not (?P<old>\S+?))?[.!]*",
    re.IGNORECASE,
)
_LAST_NAME = re.compile(r"\b(?:is|am|I'm|in|at|called|named) ([A-Z]\w+)[.!]*$")


def read(prompt: Prompt) -> list[Message]:
    """The messages of a prompt, whether listed, flattened, or pasted as XML or Python reprs."""
    messages = []
    for message in prompt.messages:
        text = message.text
        if pasted := _MESSAGE_XML.findall(text):  # as SummarizationMiddleware sends a history
            messages.append(Message("system", _MESSAGE_XML.sub("", text)))
            messages += [Message(role_of(who), unescape(said)) for who, said in pasted]
            continue
        if "END OF EXAMPLE" in text:  # the worked example in LangChain's summary prompt
            text = text.partition("EXAMPLE")[0] + text.rpartition("END OF EXAMPLE")[2]
        if "Message(content=" in text:
            text = _MESSAGE_REPR.sub(lambda m: f"\n{role_of(m[1])}: {m[3]}\nsystem: ", text)
        messages.append(message if text is message.text else Message(message.role, text))
    messages = unflatten(messages)
    if messages and messages[-1].role == "tool" != prompt.messages[-1].role:
        messages.append(Message("system", ""))  # a pasted result is not waiting for an answer
    return messages


def statements(messages: Iterable[Message]) -> list[Message]:
    """The sentences that could answer a question, oldest first, with corrections applied."""
    found: list[Message] = []
    for statement in (each for message in messages for each in _statements_in(message)):
        correction = _CORRECTION.fullmatch(statement.text.replace("’", "'"))
        if not (correction and _correct(found, correction["new"], correction["old"])):
            found.append(statement)
    return found


def _statements_in(message: Message) -> Iterator[Message]:
    if message.role == "tool":
        yield message
        return
    before, is_summary, summarised = message.text.partition(SUMMARY)
    for sentence in clauses(before):
        if message.role == "assistant" or sentence.startswith(RECALLED):
            is_statement = sentence.startswith(RECALLED)
        elif message.role == "system" or is_summary:
            is_statement = bool(PERSONAL.search(sentence) or _NOTE.search(sentence))
        else:
            is_statement = True
        # "Where is order 4417?" tells something too.
        if is_statement and (not is_question(sentence) or NUMBER.search(sentence)):
            # "We are open 9 to 5" can answer a question, but the customer did not say it.
            is_rule = message.role == "system" and not _OF_THE_CUSTOMER.search(sentence)
            text = sentence.removeprefix(RECALLED).removeprefix("- ")
            yield Message("system" if is_rule else "user", text)
    for sentence in sentences(summarised.replace(SUMMARY, "")):
        if not sentence.endswith(":"):
            yield Message("user", sentence)


def _correct(earlier: list[Message], new: str, old: str | None) -> bool:
    """Put `new` in place of the value that it corrects, if it is plain which value that is."""
    is_number = NUMBER.fullmatch(new)
    for target in reversed(earlier if old or is_number else earlier[-1:]):
        if old:
            values = _whole(old).findall(target.text)
        elif is_number:
            slack = target is earlier[-1]  # a digit more or less, in what was just said
            values = [n for n in NUMBER.findall(target.text) if abs(len(n) - len(new)) <= slack]
        else:
            values = _LAST_NAME.findall(target.text) * new.istitle()
        if len(values) > 1:
            break
        if values and target.role == "user":
            # The bot may have repeated the statement, and that copy is corrected too.
            for at, each in enumerate(earlier):
                if values[0] in each.text and keywords(each.text) == keywords(target.text):
                    earlier[at] = Message(each.role, new.join(_whole(values[0]).split(each.text)))
            return True
    return False


def _whole(value: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w-]){re.escape(value)}(?![\w-])")
