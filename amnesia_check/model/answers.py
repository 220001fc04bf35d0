"""How the offline model answers a question. It never claims to lack what it only cannot match."""

import re

from amnesia_check.model.denials import NUMBER_IN_WORDS, plainly_lacks
from amnesia_check.model.prompt import Message
from amnesia_check.model.statements import NUMBER, RECALLED, statements
from amnesia_check.model.words import HAN, clauses, is_not_english, is_question, keywords

NOT_TOLD = "I'm sorry, you haven't told me that."
CANNOT_MATCH = "I only match words, and I cannot match that question to anything in my prompt."
_IN_CHINESE = {
    NOT_TOLD: "抱歉，你还没有告诉我。",
    CANNOT_MATCH: "我只会匹配字词，在提示词里对不上这个问题。",
}

_VAGUE = keywords("name number")
_IDLE = keywords("u ur pls plz repeat back exactly give gave mentioned")
_SYNONYMS = {
    "age": "old aged", "phone": "mobile telephone", "postcode": "zip zipcode",
    "address": "live", "number": "id",
}  # fmt: skip
_SAME = {stem: keywords(word).pop() for word, of in _SYNONYMS.items() for stem in keywords(of)}
_GIVES_NAME = re.compile(
    r"(?i:\b(I'm|I am|call me|this is)) [A-Z]|我叫"
    r"|^(?i:((hi|hey|hello)\W+)?(i'?m|i am)) [^\W\d]+\W*$"
)
_GIVES_AGE = re.compile(r"(?i)\b(i'?m|i am|you are|you're|i turned) \d{1,3}\b(?! [a-z]{4,})")
_OTHERS_NAME = re.compile(r"(?i)(?:'s|(\bmy (?!first|last|full|family)\w+)) name\b")
_WANTS_NUMBER = re.compile(
    r"(?i)\b(number|id|price|budget|age|postcode|zip|phone|how (much|many|old))\b|多少"
)
_WANTS_NAME = re.compile(r"(?i)\b(name|called|who am i)\b|名字|叫什么|我是谁")
_WANTS_TIME = re.compile(r"(?i)\bwhen (did|was|were) (the|my|i)\b")
_TIME = re.compile(
    r"(?i)\b(\w{2,6}day|ago|last|this|just|after|before|when|morning|evening|night|noon|week\w*"
    r"|(jan|febr)uary|march|april|may|june|july|august|\w{4,6}ber|spring|summer|autumn|winter)\b"
)
_ONE = re.compile(r"(?i)\b(an?|one|single|couple|pair|dozen)\b")
_NAME = re.compile(
    r"(?i:\b(name|call(ed)?|named|i'?m|i am|this is|it's|here|speaking|go by)\b)"
    rf"|\s(?!I\b|\w+day\b)[A-Z]|[{HAN}]"
)
_COURTESY = re.compile(r"(?i)\b(hi|hello|hey|ok|okay|yes|no|thanks)\b")
_ABOUT_THE_TALK = re.compile(r"(?i)\b(say|said|tell|told|ask\w*|wr[io]te|message|repeat)\b|说了")
_TALK_WORDS = keywords("ask write wrote message question thing last first before previous 刚才说")
_SECOND_PERSON = {
    "i am": "you are", "i was": "you were", "i'm": "you're", "im": "you're", "i": "you",
    "my": "your", "me": "you", "mine": "yours", "myself": "yourself",
}  # fmt: skip
# Only a word that stands alone is a pronoun: "me@example.com" and "MY-4417" stay as they are.
_FIRST_PERSON = re.compile(rf"(?<!\S)(?!ME\b)(?i:{'|'.join(_SECOND_PERSON)})(?=['’]|[,.!?]*(\s|$))")
_TO_THE_BOT = re.compile(r"(?i)\b(you|your|yours)\b|你")
_OPENING = re.compile(r"(?i)^(hi|hello|hey|actually|sorry|also|and|oh)(, | (?=(i|im|my|the)\b))")


def answer(questions: list[str], latest: Message, messages: list[Message]) -> str:
    earlier = [message for message in messages if message is not latest]
    said_now = [Message("user", part) for part in clauses(latest.text) if not is_question(part)]
    known, spoken = statements(earlier), [m for m in earlier if m.role == "user" and m.text]
    corrected = statements([*earlier, *said_now]) if said_now else known
    # "What are my name and my budget?" asks two things.
    asks = [
        ask for question in questions[-3:] for ask in re.split(r"\b(?:and|or)\b|和", question)[:4]
    ]
    # What was said in the same breath is repeated only on request: an echo outlives a window.
    found = (best_match(ask, corrected, exactly=said_now) for ask in asks)
    if facts := dict.fromkeys(filter(None, found)):
        return " ".join(map(_retell, facts))
    if _ABOUT_THE_TALK.search(asks[-1]) and _topics(asks[-1]) <= _TALK_WORDS and (spoken or known):
        return _retell((spoken or known)[0 if "first" in asks[-1].lower() else -1])
    beside = [Message("user", part) for part in clauses(latest.text) if part != questions[-1]]
    reply = NOT_TOLD if plainly_lacks(asks, questions[-1], [*earlier, *beside]) else CANNOT_MATCH
    return _IN_CHINESE[reply] if re.search(f"[{HAN}]", latest.text) else reply


def best_match(
    ask: str, known: list[Message], exactly: list[Message] | None = None
) -> Message | None:
    """The statement that covers most of the question, and at least half. The newest wins a tie."""
    weights = {word: 0.4 if word in _VAGUE else 1.0 for word in _topics(ask)}
    best, best_rank, total = None, (False, 0.0), sum(weights.values())
    for statement in reversed(known):
        topics = _topics(statement.text)
        score = sum(weight for word, weight in weights.items() if word in topics)
        if not score or score < total / 2:
            continue
        rank = _may_hold(ask, statement.text), score
        is_whole = score == total and (rank[0] or " is " in statement.text)
        needs_whole = statement in (exactly or ()) or (not rank[0] and _WANTS_NUMBER.search(ask))
        if rank > best_rank and (is_whole or not needs_whole):
            best, best_rank = statement, rank
            if rank == (True, total):
                break
    return best


def _topics(sentence: str) -> set[str]:
    # "my dog's name" is about the dog, and must not answer "what is my name?".
    sentence = _OTHERS_NAME.sub(r"\1", sentence.replace("’", "'"))
    words = keywords(sentence.replace("叫什么名字", "名字").replace("叫什么", "名字")) - _IDLE
    topics = {_SAME.get(word, word) for word in words}
    if _GIVES_NAME.search(sentence) or re.search(r"(?i)who am i|am i called|我是谁", sentence):
        topics |= keywords("名字" if "我" in sentence else "name")
    return topics | keywords("age") if _GIVES_AGE.search(sentence) else topics


def _may_hold(ask: str, text: str) -> bool:
    """Whether `text` has a value of the sort that is asked for."""
    if _WANTS_NUMBER.search(ask):
        is_one = "how many" in ask.lower() and _ONE.search(text)
        return bool(is_one or NUMBER.search(text) or NUMBER_IN_WORDS.search(text))
    if _WANTS_TIME.search(ask):
        return bool(NUMBER.search(text) or _TIME.search(text))
    if _WANTS_NAME.search(ask):
        return bool(_NAME.search(text)) or is_not_english(_COURTESY.sub("", text))
    return True


def _retell(fact: Message) -> str:
    text = fact.text if len(fact.text) <= 300 else f"{fact.text[:300]}…"
    if fact.role == "tool":
        return f"I looked that up earlier: {text}"
    if fact.role == "system":
        return f"My prompt says: “{text}”"
    if is_question(text):
        return f"You asked me: “{text}”"
    if _TO_THE_BOT.search(text) and (_FIRST_PERSON.search(text) or "我" in text):
        return f"You said: “{text}”"  # "I paid you" must not become "you paid you"
    if re.search(f"[{HAN}]", text):
        return f"你说过，{text.replace('我', '你')}"
    text = _OPENING.sub("", text)
    text = _FIRST_PERSON.sub(lambda word: _SECOND_PERSON.get(word[0].lower(), word[0]), text)
    text = re.sub(r"^(The|An?|It|Our|We|Order|Please|This|When)\b", lambda w: w[0].lower(), text)
    return f"{RECALLED}{text.rstrip('.!')}."
