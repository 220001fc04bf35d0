"""The offline model: a pure function from a prompt to a reply.

It matches words. Asked about something, it answers from the best earlier statement in the prompt.
Otherwise it acknowledges without repeating, since an echo would hide an eviction.
"""

import re
import zlib
from collections.abc import Iterator

from labsupport import tokens
from labsupport.model.prompt import Message, Prompt, Reply, Tool, role_of, unflatten
from labsupport.model.schemas import forced_reply, minimal_value, tool_call
from labsupport.model.words import HAN, is_question, keywords, sentences

ACKNOWLEDGEMENTS = ("Thanks, noted.", "Got it.", "Understood.", "I have made a note of that.")
NOT_TOLD = "I'm sorry, you haven't told me that."
RECALLED = "You told me that "
SUMMARY = "The customer said: "
SUMMARY_TOKENS = 100  # unless the request sets max_tokens

_ASKS_FOR_SUMMARY = re.compile(
    r"\bsummari[sz]e\b|\b(new|create a|write a|extend the|update the) summary\b"
    r"|\bcontext extraction\b|总结",
    re.IGNORECASE,
)
_MESSAGE_REPR = re.compile(r"(Human|AI|System|Tool)Message\(content=(['\"])(.*?)(?<!\\)\2[^)]*\)")
_PERSONAL = re.compile(r"\b(I|[Mm]y|me|[Ww]e|[Oo]ur)\b|我")
_NOTE = re.compile(r"\d|^[^:]{1,40}: \S|\b(customer|user)'s \w+( \w+)? is\b")
_GIVES_NAME = re.compile(r"(?i:\b(I'm|I am|call me|this is)) [A-Z]|^(?i:i'?m|i am) \w+\W*$|我叫")
_WANTS_DIGITS = re.compile(r"\b(number|price|budget|how (much|many))\b|多少", re.IGNORECASE)
_ABOUT_THE_PAST = re.compile(r"\b(was|were|did|last)\b", re.IGNORECASE)
_VAGUE = keywords("name number")
_TOOL_VERBS = keywords("get look up lookup check find fetch search current")
_SECOND_PERSON = {
    "i am": "you are", "i was": "you were", "i'm": "you're", "im": "you're", "i": "you",
    "my": "your", "me": "you", "mine": "yours", "myself": "yourself",
}  # fmt: skip
_FIRST_PERSON = re.compile(rf"\b({'|'.join(_SECOND_PERSON)})\b", re.IGNORECASE)


def respond(prompt: Prompt) -> Reply:
    return forced_reply(prompt) or _free_reply(prompt)


def _free_reply(prompt: Prompt) -> Reply:
    messages = _read(prompt)
    if messages and messages[-1].role == "tool":
        return Reply(f"I looked it up: {messages[-1].text}")
    latest = next((m for m in reversed(messages) if m.role == "user"), Message("user", ""))
    if _wants_summary(prompt, messages, latest):
        return Reply(_summary(messages, prompt.max_tokens or SUMMARY_TOKENS))
    chinese = re.search(f"[{HAN}]", latest.text)
    if questions := [part for part in sentences(latest.text) if is_question(part)]:
        if call := _call_a_tool(prompt, questions[-1], messages):
            return call
        # "What are my name and my budget?" asks two things.
        topics = [topic for q in questions[-3:] for topic in re.split(r"\band\b|和", q)[:4]]
        facts = dict.fromkeys(filter(None, (_best_match(topic, messages) for topic in topics)))
        if facts:
            return Reply(" ".join(map(_retell, facts)))
        return Reply("抱歉，你还没有告诉我。" if chinese else NOT_TOLD)
    if chinese:
        return Reply("好的，记下了。")
    choice = zlib.crc32(latest.text.encode("utf-8", "replace")) % len(ACKNOWLEDGEMENTS)
    return Reply(ACKNOWLEDGEMENTS[choice])


def _read(prompt: Prompt) -> list[Message]:
    """The messages of a prompt, whether listed, flattened, or pasted as Python reprs."""
    messages = []
    for message in prompt.messages:
        text = message.text
        if "END OF EXAMPLE" in text:  # the worked example in LangChain's summary prompt
            text = text.partition("EXAMPLE")[0] + text.rpartition("END OF EXAMPLE")[2]
        if "Message(content=" in text:
            text = _MESSAGE_REPR.sub(lambda m: f"\n{role_of(m[1])}: {m[3]}\nsystem: ", text)
        messages.append(message if text is message.text else Message(message.role, text))
    return unflatten(messages)


def _wants_summary(prompt: Prompt, messages: list[Message], latest: Message) -> bool:
    instructions = [m.text for m in messages[:1] if m.role == "system"]
    ending = prompt.messages[-1].text[-40:] if prompt.messages else ""
    return any(map(_ASKS_FOR_SUMMARY.search, [*instructions, latest.text, ending]))


def _statements(message: Message) -> Iterator[Message]:
    """The sentences of a message that could answer a question."""
    if message.role == "tool":
        yield message
        return
    is_summary = SUMMARY in message.text
    before, _, summarised = message.text.partition(SUMMARY)
    for sentence in sentences(before):
        if message.role == "assistant" or sentence.startswith(RECALLED):
            is_statement = sentence.startswith(RECALLED)
        elif message.role == "system" or is_summary:
            is_statement = bool(_PERSONAL.search(sentence) or _NOTE.search(sentence))
        else:
            is_statement = True
        if is_statement and not is_question(sentence):
            yield Message("user", sentence.removeprefix(RECALLED).removeprefix("- "))
    for sentence in sentences(summarised.replace(SUMMARY, "")):
        if not sentence.endswith(":"):
            yield Message("user", sentence)


def _topics(sentence: str) -> set[str]:
    # "my dog's name" is about the dog, and must not answer "what is my name?".
    sentence = re.sub(r"'s name\b", "", sentence.replace("’", "'"))
    topics = keywords(sentence.replace("叫什么名字", "名字").replace("叫什么", "名字"))
    if _GIVES_NAME.search(sentence) or re.search(r"(?i)who am i|am i called|我是谁", sentence):
        topics |= keywords("名字" if "我" in sentence else "name")
    return topics


def _best_match(question: str, messages: list[Message]) -> Message | None:
    """The statement that covers most of the question, and at least half. The newest wins a tie."""
    weights = {word: 0.4 if word in _VAGUE else 1.0 for word in _topics(question)}
    wants_digits = _WANTS_DIGITS.search(question)
    best, best_score, total = None, 0.0, sum(weights.values())
    for message in reversed(messages):
        for statement in reversed(list(_statements(message))):
            if wants_digits and not re.search(r"\d", statement.text):
                continue
            topics = _topics(statement.text)
            score = sum(weight for word, weight in weights.items() if word in topics)
            if score > best_score and score >= total / 2:
                best, best_score = statement, score
                if score == total:
                    return best
    return best


def _retell(fact: Message) -> str:
    text = fact.text if len(fact.text) <= 300 else f"{fact.text[:300]}…"
    if fact.role == "tool":
        return f"I looked that up earlier: {text}"
    if re.search(f"[{HAN}]", text):
        return f"你说过，{text.replace('我', '你')}"
    text = re.sub(r"(?i)^(hi|hello|hey|actually|sorry|also|and|oh)\b\W*", "", text)
    text = _FIRST_PERSON.sub(lambda word: _SECOND_PERSON.get(word[0].lower(), word[0]), text)
    text = re.sub(r"^(The|An?|It|Our|We|Order|Please|This)\b", lambda w: w[0].lower(), text)
    return f"{RECALLED}{text.rstrip('.!')}."


def _call_a_tool(prompt: Prompt, question: str, messages: list[Message]) -> Reply | None:
    """Call a tool whose name is in the question, unless the question is about the past."""
    asked = keywords(question)
    for tool in prompt.tools:
        name = keywords(tool.name) - _TOOL_VERBS
        if name and name <= asked and not _ABOUT_THE_PAST.search(question):
            arguments = _arguments(tool, question, messages)
            return None if arguments is None else tool_call(prompt, tool.name, arguments)
    return None


def _arguments(tool: Tool, question: str, messages: list[Message]) -> dict[str, object] | None:
    arguments = minimal_value(tool.parameters)
    for name, default in arguments.items():
        if re.search(r"(^|_)(id|number)$", name) or type(default) is int:
            fact = _best_match(re.sub(r"_?(id|number)$", "", name) + " number", messages)
            number = re.search(r"\d+", f"{question} {fact.text if fact else ''}")
            if not number:
                return None
            arguments[name] = type(default)(number[0])
        elif isinstance(default, str):
            ignored = keywords(tool.name) | keywords("today now")
            subject = [word for word in re.findall(r"\w+", question) if keywords(word) - ignored]
            arguments[name] = " ".join(subject)
    return arguments


def _summary(messages: list[Message], max_tokens: int) -> str:
    """What the customer said of themselves, word for word, less the oldest when full."""
    stated = (statement.text for message in messages for statement in _statements(message))
    facts = [
        fact if fact[-1] in ".!。！" else f"{fact}."
        for fact in stated
        if (_PERSONAL.search(fact) or re.search(r"\d", fact)) and not _ASKS_FOR_SUMMARY.search(fact)
    ]
    kept: list[str] = []
    room = max_tokens - tokens.count(SUMMARY)
    for fact in dict.fromkeys(reversed(facts)):
        room -= tokens.count(f"{fact} ")
        if room < 0:
            break
        kept.insert(0, fact)
    return SUMMARY + " ".join(kept) if kept else "Nothing to note yet."
