"""The little English and Chinese that the offline model knows."""

import re

HAN = "\u4e00-\u9fff"
_WORD = re.compile(rf"[{HAN}]+|[^\W_{HAN}]+")
# The full stop of "St. James Road" or "order no. 4417" ends no sentence.
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?i:(?<!\b(?:st|dr|mr|ms|nr)\.)(?<!\b(?:mrs|apt)\.)(?!(?<= no\.) \d)"
    r"|(?= (?:i|my|the|it|wh\w+|how|can|please)\b))\s+|(?<=[。！？])|\n+"
)
_FILLER = frozenset(
    """a about again also am an and any are as at be been but by called can could d did do does
    earlier for from had has have he hello her hi his how i if in is it its just know ll m many me
    mine much my named now of on or our please re recall remember remind s said say she so still t
    tell that the their them there they this to told us ve was we were what whats when where which
    who whose why will with would you your""".split()  # noqa: SIM905
)
_HAN_FILLER = re.compile("什么|多少|记得|告诉|请问|你好|[我你您的是吗呢了还哪谁啊在]")
_OPENER = (
    r"(?:wh(?:ats?|ere|ich|o|y)|when(?! (?:i|we|it|the|my)\b)|how"
    r"|(?:do|did|can|could|will|would) (?:you|u)|did i"
    r"|(?:please |pls )?(?:(?:remind|tell) me|repeat|recall|(?:say|read) (?:back|my)))\b"
)
_QUESTION = re.compile(rf"[?？]\W{{0,9}}$|什么|多少|[吗哪谁]|^\W*{_OPENER}", re.IGNORECASE)
_QUESTION_BEGINS = re.compile(
    rf"[,;:–-] (?:and |but |so )?(?={_OPENER}|(?:is|are|has|have|will|does|can|any) |\w+\?)"
    r"|(?<=\w) (?=(?:can|could) (?:you|u) )|，",
    re.IGNORECASE,
)


def sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(text) if part.strip()]


def is_question(sentence: str) -> bool:
    return _QUESTION.search(sentence) is not None


def is_not_english(text: str) -> bool:
    """Words, and none of English's small ones: a bare name, or another language."""
    words = re.findall(r"[^\W\d]+", text.lower())
    return bool(words) and _FILLER.isdisjoint(words)


def clauses(text: str) -> list[str]:
    """Sentences, with "It is 4417, can you check?" cut into its statement and its question."""
    found: list[str] = []
    for sentence in sentences(text):
        parts = _QUESTION_BEGINS.split(sentence, maxsplit=1)
        states = re.search(r"(?i)\d|\b(is|am|are|was|i|i'm)\b|[是叫]", parts[0])
        is_mixed = states and not is_question(parts[0]) and is_question(parts[-1])
        found += parts if is_mixed else [sentence]
    return found


def keywords(text: str) -> set[str]:
    """The words that carry meaning, crudely stemmed. Chinese counts in pairs of characters."""
    found: set[str] = set()
    for word in _WORD.findall(_HAN_FILLER.sub(" ", text.lower())):
        if "\u4e00" <= word[0] <= "\u9fff":
            found.update(word[at : at + 2] for at in range(max(1, len(word) - 1)))
        elif word not in _FILLER:
            found.add(re.sub(r"(?<=\w{3})(ing|ed|es|(?<!s)s|e)$", "", word[:60]))
    return found
