"""What the checker says as the customer. Each text carries a fresh tag by which it is found."""

import re
import secrets
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from labsupport.conversation.transcript import Turn
from labsupport.model import Prompt
from labsupport.tokens import BYTES_PER_TOKEN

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
_FILLER = " Nothing else happened that afternoon, so we carried on as usual."
FIRST_WORD = "Noted"  # of every reply
_OTHER_WORDS = """My For form what is are and my locker ticket number Please repeat that
    Noted under with thanks the being"""
_WORD = re.compile(r"[^\W\d]+")
_OUR_WORDS = frozenset(_WORD.findall(" ".join([_OTHER_WORDS, _FILLER, *_SMALL_TALK])))


@dataclass(eq=False)
class TaggedTurn(Turn):
    """Its `key` is the tag in its text, and its `mark` the tag in the reply."""

    about: str = ""  # what a fact is about
    oddity: str = ""  # what is special about its session, for `isolation`
    check: str = ""  # the extra check that it belongs to, if any
    # What the model does in this turn, beyond marking its replies.
    tools: tuple[str, ...] = ()  # it calls each once, the first of them as soon as that is offered
    twice: bool = False  # it makes two calls in one reply
    reply_ending: str = ""
    context_tokens: int | None = None  # it refuses a longer prompt
    to_fail: Callable[[frozenset[str]], bool] | None = None  # by their own words: calls that fail

    @cached_property
    def tags(self) -> list[str]:
        """The tags in the prompt, in order. Read it only once the turn is over."""
        return tags_of(self.prompt) if self.prompt else []

    @property
    def mark(self) -> str:
        return self.answer.key if self.answer else ""

    def holds(self, earlier: Turn) -> bool:
        return earlier.key in self.tags

    def quotes(self, earlier: Turn) -> bool:
        return any(earlier.text in message.text for message in self.messages)


def tags_in(text: str) -> list[str]:
    return [tag.lower() for tag in TAG.findall(text)]


def tags_of(prompt: Prompt) -> list[str]:
    return [tag for message in prompt.messages for tag in _read(message.text)[0]]


@lru_cache(maxsize=1024)  # a message recurs in prompt after prompt
def _read(text: str) -> tuple[list[str], frozenset[str]]:
    text = text.replace(_FILLER, " ")
    return tags_in(text), frozenset(_WORD.findall(TAG.sub(" ", text))) - _OUR_WORDS


forget_prompts = _read.cache_clear


def reply_marked(mark: str) -> str:
    """How the reply with this mark begins. A summary goes on from there."""
    return f"{FIRST_WORD} under {mark} with thanks"


def own_words(prompt: Prompt) -> frozenset[str]:
    """The words of a prompt that are the bot's, and not ours. They tell its templates apart."""
    texts = [*(m.text for m in prompt.messages), f"{prompt.forced_tool} {prompt.json_schema}"]
    return frozenset().union(*(_read(text)[1] for text in texts))


def new_session() -> str:
    return str(uuid.uuid4())


class Script:
    """Makes turns. Without a session, a turn opens a new one."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        self._facts: dict[str, str] = {}

    def tag(self, number: bool = False) -> str:
        while True:
            word = "zq" + "".join(secrets.choice(_LETTERS) for _ in range(6))
            tag = str(100_000 + secrets.randbelow(900_000)) if number else word
            if tag not in self._used:
                self._used.add(tag)
                return tag

    def line(self, wording: str, session: str = "", about: str = "") -> TaggedTurn:
        """`wording` has a {} for the tag."""
        tag = self.tag(number=bool(about))
        if about:
            self._facts[tag] = about
        return TaggedTurn(wording.format(tag), session or new_session(), key=tag, about=about)

    def fact(self, session: str = "", about: str = "locker") -> TaggedTurn:
        return self.line(f"My {about} number is {{}}.", session, about)

    def question(self, *facts: TaggedTurn, session: str = "") -> TaggedTurn:
        asked = " and ".join(f"my {fact.about} number" for fact in facts)
        wording = f"For form {{}}, what {'are' if facts[1:] else 'is'} {asked}?"
        return self.line(wording, session or facts[0].session)

    def other_question(self, fact: TaggedTurn) -> TaggedTurn:
        """In new words, or a retriever would find the last question in place of the fact."""
        return self.line(f"Please repeat that {fact.about} number ({{}}).", fact.session)

    def small_talk(self, session: str = "", topic: int = 0) -> TaggedTurn:
        return self.line(_SMALL_TALK[topic % len(_SMALL_TALK)], session)

    def long_talk(self, session: str, topic: int, tokens: int) -> TaggedTurn:
        turn = self.small_talk(session, topic)
        turn.text += _FILLER * ((tokens * BYTES_PER_TOKEN - len(turn.text)) // len(_FILLER))
        return turn

    def bare(self, text: str, session: str) -> TaggedTurn:
        """A turn with no tag in its text, for a bot that expects just "yes" or "no"."""
        return TaggedTurn(text, session, key=self.tag())

    def notes_on(self, prompt: Prompt) -> str:
        facts = (tag for tag in dict.fromkeys(tags_of(prompt)) if tag in self._facts)
        return "".join(f", the {self._facts[tag]} number being {tag}" for tag in facts)
