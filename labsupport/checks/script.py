"""What the checker says as the customer. Each text carries a fresh tag by which it is found."""

import re
import secrets
from dataclasses import dataclass

# A fact's tag is a number. Any other is a word, so that a bot that pins numbers pins only facts.
TAG = re.compile(r"(?<!\d)\d{6}(?!\d)|[Zz][Qq][A-Za-z]{6}")
_LETTERS = "bcfhjkmnprtvwx"  # no word is made of these, and no stemmer shortens them
# Three topics in rotation, with no word in common. A retriever then prefers older turns to the
# previous one, which is how its notes are told from history.
_SMALL_TALK = (
    "The blue kettle from shelf {} boils water quickly and looks good in any kitchen.",
    "Those walking boots, style {}, stayed dry through heavy rain on steep muddy hills yesterday.",
    "A reading lamp like model {} gives warm light for long winter evenings at home.",
)
_OTHER_WORDS = """My For form what is are and my locker ticket number
    Noted under with thanks the being"""
_WORD = re.compile(r"[^\W\d]+")
_OUR_WORDS = frozenset(_WORD.findall(" ".join([_OTHER_WORDS, *_SMALL_TALK])))


@dataclass(frozen=True)
class Line:
    text: str
    tag: str
    about: str = ""  # what a fact is about


def tags_in(text: str) -> list[str]:
    return [tag.lower() for tag in TAG.findall(text)]


def own_words(prompt: str) -> frozenset[str]:
    """The words of a prompt that are the bot's, and not ours. They tell its templates apart."""
    return frozenset(_WORD.findall(TAG.sub(" ", prompt))) - _OUR_WORDS


class Script:
    def __init__(self) -> None:
        self._used: set[str] = set()

    def tag(self, number: bool = False) -> str:
        while True:
            word = "zq" + "".join(secrets.choice(_LETTERS) for _ in range(6))
            tag = str(100_000 + secrets.randbelow(900_000)) if number else word
            if tag not in self._used:
                self._used.add(tag)
                return tag

    def fact(self, about: str = "locker") -> Line:
        tag = self.tag(number=True)
        return Line(f"My {about} number is {tag}.", tag, about)

    def question(self, *facts: Line) -> Line:
        tag = self.tag()
        asked = " and ".join(f"my {fact.about} number" for fact in facts)
        return Line(f"For form {tag}, what {'are' if facts[1:] else 'is'} {asked}?", tag)

    def small_talk(self, turn: int = 0) -> Line:
        tag = self.tag()
        return Line(_SMALL_TALK[turn % len(_SMALL_TALK)].format(tag), tag)
