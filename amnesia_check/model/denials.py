"""When the offline model may say that it has not been told: only if no wording could hide the fact.

"My dog is Bella" answers "what is my pet called?", and no list of words covers every such pair.
So a denial needs a prompt that tells nothing, or that has no number where one is asked for.
"""

import re

from amnesia_check.model.prompt import Message
from amnesia_check.model.statements import NUMBER
from amnesia_check.model.words import is_question, keywords, sentences

NUMBER_IN_WORDS = re.compile(
    r"(?i:\b(zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w{3,5}teen"
    r"|(twen|thir|fou?r|fif|six|seven|eigh|nine)ty|hundred|thousand|grand|one\W+(one|oh))\b)"
    r"|\b[A-Z]{2}[A-Z-]+\b|[零二三四五六七八九十百千]"
)
_WANTS_CODE = re.compile(
    r"(?i)\b((order|phone|locker|ticket|account) (number|id)|postcode)\b(?!,)|订单号"
)
# A code need not have a digit, so a sentence that speaks of one, or ends on one word, may hold it.
_NAMES_A_CODE = re.compile(
    r"(?i)\b(n[ubm]{2,4}e?r?s?|nr|ids?|ref(erence)?|\w*code|zip|(order|my (?!name)\w+) is)\b|号"
)
_ENDS_ON_A_VALUE = re.compile(
    r"(?i)(\b(order|phone|locker|ticket|account|it is|it's)|:) (?!number|id\b)\w+ ?([,.!?]|$)"
)
_ENGLISH = re.compile(r"(?i)\b(the|my|i|it|is|to|you|please|and|we|that|not|for|ha(s|ve))\b")
_OTHER_NUMBER = re.compile(
    r"(?i)\b(order|phone|postcode|budget|item|shelf|model|style|size|locker)( number)?( is)? \d+\b"
    r"|\b\d{1,2} (minute|hour|day|week|month)s?\b"
)
_INSTRUCTION = re.compile(r"^You [a-z' ,]+\.$|^(The|If the) .*\bAI\b")
_HEADING = re.compile(r"(?m)^[A-Z][a-z ]+:$")
_DIGIT = re.compile(r"\d")
_COURTESY = re.compile(r"(?i)\b(hi|hello|hey|ok|okay|yes|no|thanks|thank you|sorry|please|wait)\b")
_ASKING = keywords("repeat read back give gave u pls plz")
_FROM_THE_QUESTION_WORD = re.compile(r"(?i)\b(wh(ats?|ere|ich|o|y|en)|how)\b.*")


def plainly_lacks(asks: list[str], question: str, rest: list[Message]) -> bool:
    """Whether `rest`, which is all of the prompt but its last question, answers none of `asks`."""
    # A fact may run into its question, as in "im ana whats my name".
    lead, is_cut = _FROM_THE_QUESTION_WORD.subn("", question)
    texts = [Message("user", text) for text in [lead * is_cut, *NUMBER.findall(question)]]
    for message in rest:
        parts = sentences(message.text)
        if message.role == "system":  # what follows a heading is a note, however it begins
            opening, *notes = _HEADING.split(message.text)
            parts = [part for part in sentences(opening) if not _INSTRUCTION.search(part)]
            parts += sentences("\n".join(notes))
        parts += [call.arguments for call in message.tool_calls]
        texts += [Message(message.role, part) for part in parts]
    texts = [each for each in texts if re.search(r"\w", _COURTESY.sub("", each.text))]
    if not texts:
        return True
    return all(
        _wants_a_code(ask) and not any(_may_give_a_code(each, ask) for each in texts)
        for ask in asks
    )


def _wants_a_code(ask: str) -> bool:
    wanted = _WANTS_CODE.search(ask)
    return bool(wanted and keywords(_COURTESY.sub("", ask[: wanted.start()])) <= _ASKING)


def _may_give_a_code(sentence: Message, ask: str) -> bool:
    # "Item 21" is no order number, but "order 21" may be.
    text = _OTHER_NUMBER.sub(
        lambda found: found[0] if keywords(found[1] or "") & keywords(ask) else "the", sentence.text
    )
    if any(value.search(text) for value in (_DIGIT, NUMBER_IN_WORDS, _ENDS_ON_A_VALUE)):
        return True
    is_foreign = sentence.role != "assistant" and not _ENGLISH.search(text)
    return is_foreign or (not is_question(text) and bool(_NAMES_A_CODE.search(text)))
