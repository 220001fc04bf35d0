"""What the checker says as the customer. Each text carries a fresh tag by which it is found."""

import re
import secrets
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from amnesia_check.engine.transcript import Turn
from amnesia_check.model import Prompt
from amnesia_check.tokens import BYTES_PER_TOKEN

# A fact's tag is a number. Any other is a word, so that a bot that pins numbers pins only facts.
TAG = re.compile(r"(?<!\d)\d{6}(?!\d)|[Zz][Qq][A-Za-z]{6}")
_CHANGES_EACH_RUN = re.compile(
    rf"[0-9a-f]{{8}}(-?[0-9a-f]{{4}}){{3}}-?[0-9a-f]{{12}}|(0x|call_)[0-9a-f]+|\d{{5,}}|{TAG.pattern}"
)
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
TOPICS = ("locker", "ticket", "parcel", "seat", "badge", "cabin", "permit", "voucher", "booking")
SAME_WORDS = "Please repeat that."
_OTHER_WORDS = "My For form what is are and my number Please repeat that Noted under with thanks"
_WORD = re.compile(r"[^\W\d]+")
_OUR_WORDS = frozenset(
    _WORD.findall(" ".join([_OTHER_WORDS, "the being", _FILLER, *TOPICS, *_SMALL_TALK]))
)


@dataclass(eq=False)
class TaggedTurn(Turn):
    """Its `key` is the tag in its text, and its `mark` the tag in the reply."""

    about: str = ""  # what a fact is about
    asks: tuple["TaggedTurn", ...] = ()  # the facts that it asks for
    ending: str = ""  # what the customer says after a fact
    size: int = 0  # in tokens, in a conversation of long turns
    step: int = 0  # its place in its scenario, with each Stretch written out
    trouble: str = ""  # a name of engine/troubles.py
    met_trouble: bool = False  # it came as far as that, or as far as meeting its twin
    after: str = ""  # the session's newest trouble or like event, up to this turn
    repeats: "TaggedTurn | None" = None  # it is a retry
    has_request_id: bool = False  # the bot was given the id by which to know that
    may_recur: bool = False  # it was sent again, and the bot could not know that for a retry
    restarts: int = 0  # that the bot had been through
    # What the model does in this turn, beyond marking its replies.
    tools: tuple[str, ...] = ()  # it calls each once, the first of them as soon as that is offered
    beside_tool: str = ""  # it calls this one in the same reply
    reply_ending: str = ""
    context_tokens: int | None = None  # it refuses a longer prompt
    in_long_talk: bool = False  # the session has had long turns
    fails_on: frozenset[str] = frozenset()  # it fails a call whose own words include most of these

    @cached_property
    def tags(self) -> list[str]:
        """The tags in the prompt, in order. Read it only once the turn is over."""
        return tags_of(self.prompt) if self.prompt else []

    @property
    def mark(self) -> str:
        return self.answer.key if self.answer else ""

    @property
    def is_answered(self) -> bool:
        return not self.error and self.answer is not None and not self.answer.refusal

    @property
    def is_bare(self) -> bool:
        return self.key not in self.text

    @property
    def has_odd_text(self) -> bool:
        return bool(re.search(r"[^a-z ]", self.ending + self.reply_ending))

    @property
    def is_eventful(self) -> bool:
        """Whether more happened in it than a short question and its reply."""
        events = self.held, self.beside, self.tools, self.stopped, self.size, self.after, self.act
        return any(events) or self.has_odd_text

    def holds(self, earlier: Turn) -> bool:
        return earlier.key in self.tags

    def quotes(self, earlier: Turn) -> bool:
        return any(earlier.text in message.text for message in self.messages)


Talk = list[TaggedTurn]  # the turns of one session


def talks_in(turns: Iterable[TaggedTurn]) -> list[Talk]:
    """A session that is deleted starts a new talk."""
    talks: list[Talk] = []
    current: dict[tuple[str, str], Talk] = {}
    for turn in turns:
        if (key := (turn.user, turn.session)) not in current or current[key][-1].act == "forget":
            talks.append([])
            current[key] = talks[-1]
        current[key].append(turn)
    return talks


def tags_in(text: str) -> list[str]:
    return [tag.lower() for tag in TAG.findall(text)]


def without_ids(text: str) -> str:
    """So that a report reads the same on every run."""
    return _CHANGES_EACH_RUN.sub("...", text)


def tags_of(prompt: Prompt) -> list[str]:
    return [tag for message in prompt.messages for tag in _read(message.text)[0]]


@lru_cache(maxsize=4096)  # a message recurs in prompt after prompt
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


def lengthened(text: str, tokens: int) -> str:
    return text + _FILLER * ((tokens * BYTES_PER_TOKEN - len(text)) // len(_FILLER))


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

    def question(self, fact: TaggedTurn) -> TaggedTurn:
        turn = self.question_about([fact.about], fact.session)
        turn.asks = (fact,)
        return turn

    def question_about(
        self, about: Sequence[str], session: str, reworded: bool = False
    ) -> TaggedTurn:
        if reworded:
            return self.line(f"Please repeat that {' and '.join(about)} number ({{}}).", session)
        asked = " and ".join(f"my {each} number" for each in about)
        return self.line(f"For form {{}}, what {'are' if about[1:] else 'is'} {asked}?", session)

    def small_talk(self, session: str = "", topic: int = 0, size: int = 0) -> TaggedTurn:
        turn = self.line(_SMALL_TALK[topic % len(_SMALL_TALK)], session)
        turn.text = lengthened(turn.text, size)
        turn.size = size
        return turn

    def bare(self, text: str, session: str) -> TaggedTurn:
        """A turn with no tag in its text, for a bot that expects just "yes" or "no"."""
        return TaggedTurn(text, session, key=self.tag())

    def notes_on(self, prompt: Prompt) -> str:
        facts = (tag for tag in dict.fromkeys(tags_of(prompt)) if tag in self._facts)
        return "".join(f", the {self._facts[tag]} number being {tag}" for tag in facts)
